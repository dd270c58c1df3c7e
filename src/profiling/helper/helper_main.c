#include "src/profiling/helper/helper_main.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "src/base/file.h"
#include "src/profiling/cache/cache_folder.h"
#include "src/profiling/disassembly/jit_rule_deriver.h"
#include "src/profiling/helper/address_lookup.h"
#include "src/profiling/helper/ancestor_search.h"
#include "src/profiling/helper/image_builder.h"
#include "src/profiling/helper/inspector.h"
#include "src/profiling/helper/moved_code_search.h"
#include "src/profiling/helper/requested_file.h"
#include "src/profiling/helper/vdso.h"
#include "src/profiling/jit/jit_dump_file.h"
#include "src/profiling/jit/jit_watcher.h"
#include "src/profiling/source_maps/source_map_file.h"

#define MAX_HEAP_BYTES (2048 * MIB)

// The code is in the file, or with none in the copy.
static int derive_rules(const struct file_request *request, const struct elf_file *file,
                        struct elf_bytes copy, struct file_reply *reply) {
  AUTO_DECODER struct decoder decoder;
  derived_rules rules = {0};
  bool is_done = decoder_init(&decoder, file);
  decoder.copy = copy;
  errno = 0;  // From the search for the decoder's library.
  is_done = is_done &&
            (request->operation == FILE_DERIVE_RULES ? rule_deriver_run : jit_rule_deriver_run)(
                &decoder, &request->code, &rules);
  int answer =
      is_done ? file_in_memory("rules", rules.items, rules.count * sizeof *rules.items) : -1;
  if (!is_done)
    file_reply_fail(reply, decoder.problem ? FILE_BAD : FILE_MISSING,
                    decoder.problem ?: "there was no memory");
  VECTOR_FREE(&rules);
  return answer;
}

static int derive_rules_of_copy(const struct file_request *request, const struct passed_fds *fds,
                                struct file_reply *reply) {
  const struct code_range *range = &request->code;
  AUTO_CLOSE int source = request->offset ? jit_dump_file_open(request, fds, reply)
                                          : file_open(O_RDONLY, "/proc/%d/mem", request->owner.pid);
  AUTO_FREE uint8_t *code = malloc(range->size);
  if (code &&
      pread(source, code, range->size, (off_t)(request->offset ?: range->start)) == range->size)
    return derive_rules(request, NULL, (struct elf_bytes){code, range->size, range->start}, reply);
  file_reply_fail(reply, FILE_BAD, "");
  return -1;
}

static uint64_t code_range_hash(const struct code_range *range) {
  uint64_t facts[] = {
      range->start, range->size, range->starts_at_instruction, range->lacks_frame_pointer,
      hash_bytes(range->function_starts, range->function_count * sizeof *range->function_starts)};
  return hash_bytes(facts, sizeof facts);
}

static int find_rules(const struct file_request *request, const struct elf_file *file,
                      const struct cache_user *user, struct file_reply *reply) {
  uint64_t id = code_range_hash(&request->code) + request->operation;
  AUTO_CACHE_ENTRY struct cache_entry entry;
  cache_entry_open(&entry, user, CACHE_DERIVED_RULES, file->fd, -1);
  int rules = cache_entry_read_as_file(&entry, id, "rules");
  if (rules >= 0) return rules;
  rules = derive_rules(request, file, (struct elf_bytes){0}, reply);
  if (rules >= 0 && cache_entry_may_keep()) cache_entry_add_file(&entry, id, rules);
  return rules;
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

static int read_long_memory(struct memory_range range, int memory, struct file_reply *reply) {
  uint8_t piece[64 * KIB];
  int copy = memfd_create("memory", MFD_CLOEXEC);
  for (uint64_t done = 0; done < range.bytes && !reply->count; done += sizeof piece) {
    size_t bytes = MIN(sizeof piece, range.bytes - done);
    reply->count = pread(memory, piece, bytes, (off_t)(range.address + done)) != (ssize_t)bytes ||
                   !file_write_all(copy, piece, bytes);
  }
  return copy;
}

// For the requests about a file of code, or with an empty path about a vDSO.
static int serve_from_code(const struct file_request *request, const struct passed_fds *fds,
                           struct file_reply *reply) {
  AUTO_CLOSE int fd = *request->path ? requested_file_open(request, fds, reply)
                                     : vdso_copy(request->is_32_bit_vdso);
  if (fd < 0 || request->operation == FILE_IDENTIFY) return -1;
  if (request->operation == FILE_READ_CODE) {
    if (pread(fd, reply->code, sizeof reply->code, (off_t)request->offset) < 0)
      file_reply_fail(reply, FILE_MISSING, "reading it failed");
    return -1;
  }
  AUTO_ELF_FILE struct elf_file binary;
  elf_file_open(&binary, take_fd(&fd));
  struct file_rights rights = file_rights_of(&request->owner, binary.fd);
  const struct cache_user *user =
      *request->path && !request->skips_cache ? &(struct cache_user){rights.uid} : NULL;
  if (request->operation != FILE_LOAD_IMAGE) return find_rules(request, &binary, user, reply);
  binary.is_run_only = request->key.is_run_only;
  struct debug_search search = {fds->fds[FILE_SLOT_ROOT], request->path, request->symbol_folders,
                                .rights = &rights};
  return image_build(&binary, &search, user, reply);
}

// A look-up confines its process for good. A fork costs a fraction of starting another helper.
static void look_up_in_child(const struct file_request *request, const struct passed_fds *fds,
                             struct file_reply *reply) {
  struct outcome {
    struct file_reply reply;
    bool is_done;
  } *outcome =
      mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  pid_t child = outcome == MAP_FAILED ? -1 : fork();
  if (child < 0) {
    shutdown(STDIN_FILENO, SHUT_RD);  // The next request then starts another helper.
    address_lookup_answer(request, fds, reply);
    return;
  }
  if (!child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(STDOUT_FILENO, STDIN_FILENO);  // Or it could answer later requests.
    address_lookup_answer(request, fds, &outcome->reply);
    outcome->is_done = true;
    _exit(0);
  }
  TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
  if (!outcome->is_done) _exit(EXIT_FAILURE);
  *reply = outcome->reply;
  munmap(outcome, sizeof *outcome);
}

// Returns the descriptor that goes with the reply, or -1.
static int serve(struct jit_watcher *watcher, const struct file_request *request,
                 const struct passed_fds *fds, struct file_reply *reply) {
  enum file_operation operation = request->operation;
  if (operation == FILE_READ_JIT_MAP) return jit_watcher_read(watcher, request, fds, reply);
  if (operation == FILE_READ_JIT_DUMP) return jit_dump_file_read(request, fds, reply);
  if (operation == FILE_READ_SOURCE_MAP) return source_map_file_read(request, fds, reply);
  if (operation == FILE_INSPECT) return inspector_run(request, fds->fds[FILE_SLOT_DATA], reply);
  if (operation == FILE_FIND_MOVED_CODE) return moved_code_search(request, fds, reply);
  if (operation == FILE_DERIVE_JIT_RULES && (!*request->path || request->offset))
    return derive_rules_of_copy(request, fds, reply);
  if (operation == FILE_READ_MEMORY && request->ranges[0].bytes > sizeof reply->code)
    return read_long_memory(request->ranges[0], fds->fds[FILE_SLOT_PIN], reply);
  if (operation == FILE_READ_MEMORY) {
    read_memory(request, fds->fds[FILE_SLOT_PIN], reply);
  } else if (operation == FILE_FIND_ANCESTORS) {
    ancestor_search(&request->owner, reply);
  } else if (operation == FILE_FIND_LINES || operation == FILE_FIND_JIT_NAMES ||
             operation == FILE_SYMBOLIZE) {
    look_up_in_child(request, fds, reply);
  } else {
    return serve_from_code(request, fds, reply);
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
  signal(SIGXFSZ, SIG_IGN);
  // The thread that started us may block signals that the cache relies on.
  sigset_t needed;
  sigemptyset(&needed);
  sigaddset(&needed, CACHE_WAIT_SIGNAL);
  sigaddset(&needed, SIGSEGV);
  sigaddset(&needed, SIGBUS);
  sigprocmask(SIG_UNBLOCK, &needed, NULL);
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
