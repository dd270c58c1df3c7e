#include "src/profiling/memory/advice.h"

#include <elf.h>
#include <inttypes.h>

#include "src/base/cursor.h"
#include "src/profiling/process/proc.h"
#include "src/profiling/runtimes/runtimes.h"

enum {
  // What may be there without being malloc's blocks: stacks, data, and an allocator's waste.
  USUAL_OTHER_BYTES = 64 * 1024 * 1024,
  USUAL_WASTE_FACTOR = 4,
  BYTES_PER_SAMPLED_BLOCK = 64,  // Our library's record of it, and the allocator's.
};

const char *heap_advice_on_obstacle(uint8_t obstacle) {
  static const char *const reasons[] = {
      [HEAP_NO_OBSTACLE] = "the profiler has too few descriptors left; raise its ulimit -n",
      [HEAP_OVER_SIZE_LIMIT] = "its ulimit -f is too low for a memory file of 64 KiB; raise it",
      [HEAP_NO_DESCRIPTOR] = "it has no descriptor to spare; raise its ulimit -n",
      [HEAP_NO_FILE] =
          "it cannot make a memory file; allow it memfd_create, or raise its ulimit -v",
      [HEAP_HAS_SANITIZER] = "it has its own allocator, a sanitizer's; build it without -fsanitize",
      [HEAP_OTHER_MACHINE] =
          "it is a 32-bit program, or one for another CPU; build it for this one",
      [HEAP_OTHER_LIBC] = "it is linked with musl; link it with glibc",
      [HEAP_SANDBOX_FOR_PROGRAM] =
          "it inherits a seccomp filter that may kill it for our calls; turn that sandbox off",
      [HEAP_SANDBOX_FOR_CHILDREN] =
          "what it starts inherits a seccomp filter that may kill for our calls; turn that off",
      [HEAP_LIBRARY_UNREADABLE] =
          "it may not read our library, or has another root; install tperf where it can",
      [HEAP_OTHER_VERSION] =
          "its library and this profiler are of different versions; restart the older one",
      [HEAP_NO_PROC] = "it cannot read /proc, to learn whether it has a seccomp filter; let it",
      [HEAP_LIBRARY_PRIVATE] =
          ("it is static, and may start programs as a user who may not read our library; install "
           "tperf where all can"),
      [HEAP_LIBRARY_OUT_OF_REACH] =
          ("it has another user or another /proc, and so cannot reach the library that this one "
           "file carries; start tperf as that user and there, or use the packaged one"),
      [HEAP_STARTS_WITHOUT_LIBC] =
          ("what it starts does not pass through libc, where this one file checks the library that "
           "it carries; start tperf below it, or use the packaged one"),
      [HEAP_ALLOCATOR_PROTECTED] = ("it may not use mprotect on its allocator, so we would miss "
                                    "calls; lift the policy, such as MemoryDenyWriteExecute")};
  return obstacle < COUNT_OF(reasons) ? reasons[obstacle] : NULL;
}

char *heap_advice_find_library(void) {
  static const char *const folders[] = {"", "../lib/tperf/"};
  AUTO_FREE char *own = realpath("/proc/self/exe", NULL);
  AUTO_BUFFER struct buffer path = {0};
  char *found = NULL;
  if (own) *strrchr(own, '/') = '\0';
  for (size_t i = 0; own && !found && i < COUNT_OF(folders); i++)
    found = realpath(buffer_format(&path, "%s/%s" HEAP_LIBRARY_NAME, own, folders[i]), NULL);
  return found;
}

void heap_advice_on_starting(const struct heap_registry *registry, struct error *advice) {
  AUTO_FREE char *library = heap_advice_find_library();
  const char *path = registry->address.sun_path;
  bool is_default = !strcmp(path, HEAP_DEFAULT_SOCKET);
  error_set(advice, "LD_PRELOAD=%s%s%s%s", library ?: HEAP_LIBRARY_NAME,
            is_default ? "" : " " HEAP_SOCKET_VARIABLE "=", *path ? "" : "@",
            is_default ? "" : path + !*path);
}

// What the kernel told the program at its start shows both cases, with no read of its file.
static const char *find_obstacle(pid_t pid) {
  AUTO_BUFFER struct buffer words = {0};
  if (proc_file_read(&(struct proc){0}, &words, 4 * KIB, pid, "auxv")) return NULL;
  struct cursor rest = cursor_over(words.data, words.size);
  for (Elf64_auxv_t pair; cursor_read(&rest, &pair, sizeof pair) && pair.a_type;) {
    if (pair.a_type > UINT32_MAX)
      return "is a 32-bit program, which the heap profiler's library does not fit; build it for 64 "
             "bits";
    if (pair.a_type == AT_BASE && !pair.a_un.a_val) return HEAP_IS_STATIC;
    if (pair.a_type == AT_SECURE && pair.a_un.a_val) return HEAP_IS_SETUID;
  }
  return NULL;
}

uint32_t heap_advice_count_unsafe_filters(pid_t pid) {
  static const char key[] = HEAP_FILTERS_VARIABLE "=";
  AUTO_BUFFER struct buffer text = {0};
  if (proc_file_read(&(struct proc){0}, &text, MIB, pid, "status")) return 0;
  uint32_t count = proc_parse_status(&text, "\nSeccomp_filters:", 10);
  if (!count || proc_file_read(&(struct proc){0}, &text, 2 * MIB, pid, "environ") ||
      !memmem(text.data, text.size, HEAP_LIBRARY_NAME, strlen(HEAP_LIBRARY_NAME)))
    return 0;
  const char *variable = memmem(text.data, text.size, key, strlen(key));
  return count > heap_number_in(variable ? variable + strlen(key) : NULL) ? count : 0;
}

void heap_advice_for(const struct heap_registry *registry, pid_t pid, enum heap_presence presence,
                     struct error *advice) {
  static const char *const texts[] = {
      [LIBRARY_ABSENT] = "lacks the heap profiler's library; start it with",
      [LIBRARY_UNREACHABLE] =
          ("is out of reach, since it started before heapprofd or belongs to another user; run "
           "heapprofd with sudo, or start it again with"),
      [LIBRARY_BEHIND_LOCK] =
          "holds a lock on its memory, as one that waits for a hung file system can; try later, or "
          "start it again with",
      [LIBRARY_FOR_OTHER_SOCKET] = "reports to another heap profiler's socket; start it with"};
  const char *obstacle = find_obstacle(pid);
  uint32_t filters = presence == LIBRARY_ABSENT ? heap_advice_count_unsafe_filters(pid) : 0;
  struct error how;
  heap_advice_on_starting(registry, &how);
  if (obstacle) {
    error_set(advice, "%s", obstacle);
  } else if (filters) {
    error_set(
        advice,
        "inherits a seccomp filter that we cannot read and that may kill it for our calls; if it "
        "only fails calls, as a container's does, start it with " HEAP_FILTERS_VARIABLE "=%u",
        filters);
  } else {
    error_set(advice, "%s %.400s", texts[presence], how.message);
  }
}

void unseen_memory_take(struct unseen_memory *unseen, struct residence now) {
  if (!unseen->first.own_bytes) unseen->first = now;
  unseen->last = now;
  unseen->most_bytes = MAX(unseen->most_bytes, now.own_bytes);
}

void heap_growth_add(struct heap_growth *growth, const struct unseen_memory *unseen,
                     const struct heap_usage *usage) {
  if (!unseen->measured_bytes) return;
  growth->grown_bytes += (int64_t)(unseen->measured_bytes - unseen->first.own_bytes);
  growth->explained_bytes += (int64_t)unseen->explained_bytes;
  growth->file_bytes += (int64_t)(unseen->last.file_bytes - unseen->first.file_bytes);
  growth->threads += (int64_t)(unseen->last.threads - unseen->first.threads);
  growth->freed_bytes += (int64_t)(usage->peak_bytes - unseen->explained_bytes);
}

bool unseen_memory_explain(const struct unseen_memory *unseen, const struct heap_usage *usage,
                           uint64_t interval_bytes, bool is_from_startup, struct error *advice) {
  uint64_t grown_bytes = unseen->most_bytes - unseen->first.own_bytes;
  uint64_t seen_bytes =
      usage->peak_malloc_bytes + interval_bytes + usage->blocks.capacity * BYTES_PER_SAMPLED_BLOCK;
  // A malloc that comes before ours may only be a wrapper, and then we do see allocations.
  if (unseen->allocator) {
    error_set(advice, "has its own allocator, %s, so " HEAP_ONLY_MAPPINGS ". For single blocks, %s",
              unseen->allocator->name, unseen->allocator->remedy);
  } else if (!unseen->has_malloc_samples && unseen->first_malloc == HEAP_MALLOC_IN_PROGRAM) {
    error_set(advice,
              "has its own allocator, and none of its allocations reached us; " HEAP_ONLY_MAPPINGS
              ". For single blocks, " HEAP_OWN_ALLOCATOR_REMEDY);
  } else if (!unseen->has_malloc_samples && unseen->first_malloc == HEAP_MALLOC_IN_LIBRARY) {
    error_set(advice,
              "loads its own allocator before the heap profiler's library, and none of its "
              "allocations reached us; put our library first in LD_PRELOAD");
  } else if (grown_bytes > USUAL_OTHER_BYTES + USUAL_WASTE_FACTOR * seen_bytes) {
    error_set(advice,
              "grew by %" PRIu64 " MiB, but held at most %" PRIu64
              " MiB from malloc. %sIf it has its own allocator, " HEAP_ONLY_MAPPINGS
              ". For single blocks, turn that off",
              grown_bytes / MIB, howmany(usage->peak_malloc_bytes, MIB),
              is_from_startup ? "" : "It may be filling blocks that it made before the profile. ");
    RUNTIMES_EACH (runtime) {
      struct error start = *advice;
      if (runtime->malloc_setting)
        error_set(advice, "%.400s, as %s does for %s", start.message, runtime->malloc_setting,
                  runtime->language);
    }
  } else {
    return false;
  }
  return true;
}
