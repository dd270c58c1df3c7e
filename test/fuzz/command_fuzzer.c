// The words of a command, each with its terminator.
#include "src/launch/command_files.h"
#include "test/fuzz/fuzzer.h"

FUZZ() {
  AUTO_BUFFER struct buffer text = {0}, paths = {0};
  char *words[16] = {0};
  if (!buffer_append(&text, in.at, in.left) || !buffer_append(&text, "", 1)) return;
  for (size_t at = 0, count = 0; at < text.size && count + 1 < COUNT_OF(words); count++) {
    words[count] = (char *)text.data + at;
    at += strlen(words[count]) + 1;
  }
  command_files_find(words, &paths);
}
