#include "src/profiling/helper/helper_main.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "src/base/file.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/disassembly/jit_rule_deriver.h"
#include "src/profiling/disassembly/rule_deriver.h"
#include "src/profiling/elf/vdso.h"
#include "src/profiling/helper/address_lookup.h"
#include "src/profiling/helper/ancestor_search.h"
#include "src/profiling/helper/image_builder.h"
#include "src/profiling/helper/moved_code_search.h"
#include "src/profiling/jit/jit_dump_file.h"
#include "src/profiling/jit/jit_watcher.h"

#define MAX_HEAP_BYTES (2048 * MIB)

static int open_code(const struct file_request *request, const struct passed_fds *fds,
                     struct file_reply *reply) {
  return *request->path ? file_finder_open_mapped(request, fds, reply)
                        : vdso_copy(request->is_32_bit_vdso);
}

static int load_image(const struct file_request *request, const struct passed_fds *fds,
                      struct file_reply *reply) {
  int fd = open_code(request, fds, reply);
  if (fd < 0) return -1;
  AUTO_ELF_FILE struct elf_file binary;
  elf_file_open(&binary, fd);
  binary.is_run_only = request->key.is_run_only;
  struct file_rights rights = file_rights_of(&request->owner, fd);
  struct debug_search search = {fds->fds[FILE_SLOT_ROOT], request->path, request->symbol_folders,
                                &rights, reply};
  return image_build(&binary, &search, reply);
}

static int answer_with(derived_rules *rules, bool is_done) {
  AUTO_CLOSE int answer = memfd_create("rules", MFD_CLOEXEC);
  is_done = is_done && file_write_all(answer, rules->items, rules->count * sizeof *rules->items);
  VECTOR_FREE(rules);
  return is_done ? take_fd(&answer) : -1;
}

static int derive_jit_rules(const struct elf_file *file, struct elf_bytes copy,
                            const struct code_range *range, struct file_reply *reply) {
  struct decoder decoder;
  derived_rules rules = {0};
  bool is_done = decoder_init(&decoder, file, reply);
  decoder.copy = copy;
  is_done = is_done && jit_rule_deriver_run(&decoder, range, &rules);
  decoder_deinit(&decoder);
  return answer_with(&rules, is_done);
}

static int derive_rules_in_memory(const struct file_request *request, struct file_reply *reply) {
  const struct code_range *range = &request->code;
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/mem", request->owner.pid);
  AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);
  AUTO_FREE uint8_t *code = malloc(range->size);
  if (code && pread(memory, code, range->size, (off_t)range->start) == range->size)
    return derive_jit_rules(NULL, (struct elf_bytes){code, range->size, range->start}, range,
                            reply);
  file_reply_fail(reply, FILE_BAD, "");
  return -1;
}

static int derive_rules(const struct file_request *request, const struct passed_fds *fds,
                        struct file_reply *reply) {
  int fd = open_code(request, fds, reply);
  if (fd < 0) return -1;
  AUTO_ELF_FILE struct elf_file binary;
  elf_file_open(&binary, fd);
  if (request->operation == FILE_DERIVE_JIT_RULES)
    return derive_jit_rules(&binary, (struct elf_bytes){0}, &request->code, reply);
  derived_rules rules = {0};
  return answer_with(&rules, rule_deriver_run(&binary, &request->code, &rules, reply));
}

// The memory of a process that has ended reads as an empty file.
static void read_memory(const struct file_request *request, int memory, struct file_reply *reply) {
  uint8_t *out = reply->code;
  for (const struct memory_range *range = request->ranges;
       range < request->ranges + request->offset; out += range++->bytes) {
    ssize_t bytes = memory < 0 ? 0 : pread(memory, out, range->bytes, (off_t)range->address);
    if (!bytes) return (void)file_reply_fail(reply, FILE_MISSING, "its process has ended");
    reply->count += bytes != (ssize_t)range->bytes;
  }
}

// Returns the descriptor that goes with the reply, or -1.
static int serve(struct jit_watcher *watcher, const struct file_request *request,
                 const struct passed_fds *fds, struct file_reply *reply) {
  if (request->operation == FILE_LOAD_IMAGE) return load_image(request, fds, reply);
  if (request->operation == FILE_DERIVE_JIT_RULES && !*request->path)
    return derive_rules_in_memory(request, reply);
  if (request->operation == FILE_DERIVE_RULES || request->operation == FILE_DERIVE_JIT_RULES)
    return derive_rules(request, fds, reply);
  if (request->operation == FILE_READ_JIT_MAP)
    return jit_watcher_read(watcher, request, fds, reply);
  if (request->operation == FILE_READ_JIT_DUMP) return jit_dump_file_read(request, fds, reply);
  if (request->operation == FILE_FIND_MOVED_CODE) return moved_code_search(request, fds, reply);
  if (request->operation == FILE_READ_MEMORY) {
    read_memory(request, fds->fds[FILE_SLOT_PIN], reply);
    return -1;
  }
  if (request->operation == FILE_FIND_ANCESTORS) {
    ancestor_search(&request->owner, reply);
    return -1;
  }
  if (request->operation == FILE_FIND_LINES || request->operation == FILE_FIND_JIT_NAMES ||
      request->operation == FILE_SYMBOLIZE) {
    address_lookup_answer(request, fds, reply);
    return -1;
  }
  AUTO_CLOSE int fd = open_code(request, fds, reply);
  if (fd >= 0 && request->operation == FILE_READ_CODE &&
      pread(fd, reply->code, sizeof reply->code, (off_t)request->offset) < 0) {
    file_reply_fail(reply, FILE_MISSING, "reading it failed");
  }
  return -1;
}

// `tperf symbolize` is the remedy for a file that is too large to read during a recording.
static void limit_heap(enum file_operation operation) {
  rlim_t half_of_memory = (rlim_t)sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
  rlim_t bytes = MAX(MAX_HEAP_BYTES, operation == FILE_SYMBOLIZE ? half_of_memory : 0);
#if defined(SANITIZED)
  bytes = RLIM_INFINITY;  // The limit would count the terabytes that a sanitizer reserves.
#endif
  setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes});
}

static void limit_self(void) {
  prctl(PR_SET_NAME, "tperf-helper");
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  setgroups(0, NULL);  // Or they would count when it acts as another user.
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  // A service manager ends all our processes at once, but the parent needs us while it drains.
  signal(SIGTERM, SIG_IGN);
}

void helper_main_if_asked(int argc, char **argv) {
  if (argc != 2 || strcmp(argv[1], HELPER_ARGUMENT) != 0) return;
  limit_self();
  struct jit_watcher watcher = {.mutex = PTHREAD_MUTEX_INITIALIZER};
  struct file_request request;
  struct passed_fds fds;
  while (fd_passing_receive(STDIN_FILENO, &request, sizeof request, &fds) > 0) {
    struct file_reply reply = {0};
    limit_heap(request.operation);
    AUTO_CLOSE int data = serve(&watcher, &request, &fds, &reply);
    fd_passing_close(&fds);
    fd_passing_send(STDIN_FILENO, &reply, sizeof reply, &(struct passed_fds){{-1, -1, data}});
  }
  _exit(0);
}
