#include "src/launch/command_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "test/unit/unit.h"

// Paths and their contents. Only what starts with #! is read.
static const char *const files[][2] = {{"bin/env", ""},
                                       {"bin/make", ""},
                                       {"bin/python", ""},
                                       {"bin/sh", ""},
                                       {"bin/timeout", ""},
                                       {"python/python", ""},
                                       {"direct", "#!bin/python -u\n"},
                                       {"by_env", "#! bin/env python \n"},
                                       {"split", "#!bin/env -S A=1 python -u"},
                                       {"nested", "#!./by_env\n"},
                                       {"circle", "#!./circle\n"}};

static void check(char *const *command, const char *expected) {
  AUTO_BUFFER struct buffer paths = {0};
  command_files_find(command, &paths);
  for (size_t i = 0; i < paths.size; i++) paths.data[i] = paths.data[i] ?: ' ';
  assert_true(buffer_append(&paths, "", 1));
  assert_string_equal((char *)paths.data, expected);
}

#define CHECK(expected, ...) check((char *[]){__VA_ARGS__, NULL}, expected)

TEST(only_what_exec_would_load_is_found) {
  char folder[] = "/tmp/tperf-test-XXXXXX";
  assert_true(mkdtemp(folder) && !chdir(folder) && !mkdir("bin", 0700) && !mkdir("python", 0700));
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    AUTO_CLOSE int fd = creat(files[i][0], 0700);
    assert_true(file_write_all(fd, files[i][1], strlen(files[i][1])));
  }
  setenv("PATH", ":none:bin", true);  // The folder named python comes first, and is no program.

  CHECK("./bin/python ", "python", "make");
  CHECK("./bin/make ", "make", "-C", "python");
  CHECK("", "missing", "python");
  CHECK("./bin/python ", "./direct");
  CHECK("./bin/env ./bin/python ", "./nested");
  CHECK("./bin/env ./bin/python ", "./split");
  CHECK("", "./circle");
  CHECK("./bin/timeout ./bin/env ./bin/python ", "timeout", "-s", "INT", "5", "env", "A=1",
        "python");
  CHECK("./bin/env ./bin/make ", "env", "-u", "python", "make", "python");
  CHECK("./bin/env ./python/python ", "env", "PATH=python", "python");
  CHECK("./bin/env ./python/./python ", "env", "-C", "python", "./python");
  CHECK("./bin/sh ./bin/make ./bin/python ", "sh", "-o", "x", "-ec",
        "make 'a; python' | A=1 exec \"python\"");
  CHECK("./bin/sh ./python/./python ", "sh", "-c", "cd python && ./python");
  CHECK("./bin/sh ", "sh", "python");
  CHECK("./bin/sh ", "sh", "-c", "python '");

  for (size_t i = 0; i < COUNT_OF(files); i++) unlink(files[i][0]);
  assert_false(rmdir("bin") || rmdir("python") || rmdir(folder));
}
