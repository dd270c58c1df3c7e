#include "src/report/annotation/symbol_source.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <poll.h>

#include "src/base/log.h"
#include "src/base/one_file.h"
#include "src/base/text.h"

enum { MAX_FETCHES = 2 };  // A debug file, and the one that dwz split from it.

struct symbol_source symbol_source_of(const struct profile *profile, uint32_t module,
                                      const char *folders, uint64_t timeout_ms) {
  struct symbol_source source = {profile_module_path(profile, module), .folders = folders,
                                 .timeout_ms = timeout_ms};
  struct cursor id = profile_build_id(profile, module);
  source.build_id.size = id.left <= MAX_BUILD_ID_BYTES ? id.left : 0;
  memcpy(source.build_id.bytes, id.at, source.build_id.size);
  return source;
}

bool symbol_source_is_file(const char *path) {
  return !text_starts_with(path, "/[") && strcmp(path, "/kernel") != 0;
}

// Into the cache, where the helper looks. The library is loaded on demand: with libcurl behind it,
// it would add a third to the start of every other subcommand.
static bool fetch(const struct build_id *build_id, const char *path) {
  if (!*(getenv(DEBUGINFOD_URLS_ENV_VAR) ?: "")) return false;
  void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY | RTLD_NODELETE);
  debuginfod_client *client = library ? FIND_FUNCTION(library, debuginfod_begin)() : NULL;
  if (!client) {
    log_line(is_one_file() ? "the static build cannot fetch debug files; fetch them with "
                             "debuginfod-find, whose cache it reads"
                           : "cannot fetch debug files without " DEBUGINFOD_SONAME
                             "; install libdebuginfod1");
    unsetenv(DEBUGINFOD_URLS_ENV_VAR);
    return false;
  }
  AUTO_CLOSE int fd = FIND_FUNCTION(library, debuginfod_find_debuginfo)(client, build_id->bytes,
                                                                        (int)build_id->size, NULL);
  if (fd < 0 && fd != -ENOENT)
    log_line("cannot fetch the debug file of %s: %s; check " DEBUGINFOD_URLS_ENV_VAR, path,
             strerror(-fd));
  FIND_FUNCTION(library, debuginfod_end)(client);
  dlclose(library);
  return fd >= 0;
}

static bool wait_for_reply(const struct helper *helper, uint64_t timeout_ms, bool *hangs_in_cache) {
  struct pollfd input = {.fd = helper->socket, .events = POLLIN};
  uint64_t progress = UINT64_MAX;
  for (uint64_t waited_ms = 0; waited_ms < timeout_ms && !*hangs_in_cache;
       waited_ms += CACHE_CHECK_MS) {
    if (TEMP_FAILURE_RETRY(poll(&input, 1, (int)MIN(timeout_ms - waited_ms, CACHE_CHECK_MS))) > 0)
      return true;
    *hangs_in_cache = helper_hangs_in_cache(helper, &progress);
  }
  return false;
}

// False if the cache on disk hung, which the next helper will leave alone.
static bool try_helper(const struct symbol_source *source, const struct buffer *addresses,
                       struct buffer *answers, struct file_reply *reply) {
  struct file_request request;
  file_request_init(&request, FILE_SYMBOLIZE, &(struct space_owner){0}, NULL);
  request.build_id = source->build_id;
  snprintf(request.path, sizeof request.path, "%s", source->path);
  snprintf(request.symbol_folders, sizeof request.symbol_folders, "%s", source->folders);
  *reply = (struct file_reply){0};
  buffer_clear(answers);
  struct address_query query = {0};
  if (!address_query_start(&query, &request, NULL, addresses)) {
    file_reply_fail(reply, FILE_MISSING, "the helper process that reads files did not start");
    return true;
  }
  bool hangs_in_cache = false;
  if (wait_for_reply(&query.helper, source->timeout_ms, &hangs_in_cache)) {
    address_query_read_reply(&query, reply);
  } else {
    file_reply_fail(reply, FILE_HUNG, FILE_TOOK_TOO_LONG "; raise --timeout");
  }
  address_query_finish(&query, answers);
  address_query_deinit(&query);
  if (answers->size == MAX_ANSWER_BYTES)
    file_reply_fail(reply, FILE_OK, "there are too many for one pass; run `tperf symbolize` again");
  return !hangs_in_cache;
}

static void ask_helper(const struct symbol_source *source, const struct buffer *addresses,
                       struct buffer *answers, struct file_reply *reply) {
  if (!try_helper(source, addresses, answers, reply)) try_helper(source, addresses, answers, reply);
}

bool symbol_source_ask(const struct symbol_source *source, const struct buffer *addresses,
                       struct buffer *answers) {
  struct file_reply reply;
  ask_helper(source, addresses, answers, &reply);
  for (int i = 0; i < MAX_FETCHES && reply.missing.size && fetch(&reply.missing, source->path); i++)
    ask_helper(source, addresses, answers, &reply);
  if (*reply.problem)
    log_line("names or lines are missing for %s: %s", source->path, reply.problem);
  return memcmp(&reply.missing, &source->build_id, sizeof reply.missing) != 0;
}
