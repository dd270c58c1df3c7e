#include "src/profiling/process/proc_text.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>

#include "src/base/clock.h"
#include "src/base/cursor.h"
#include "src/base/file.h"
#include "src/base/text.h"

enum {
  PF_EXITING = 0x00000004,
  PF_FORKNOEXEC = 0x00000040,
  PF_SIGNALED = 0x00000400,
  PF_KTHREAD = 0x00200000,
};

// The indexes are the numbers that proc(5) gives the fields.
bool proc_parse_stat(const char *text, struct proc_stat *stat) {
  const char *open = strchr(text, '('), *close = strrchr(text, ')');
  if (!open || !close || close < open || close[1] != ' ') return false;
  uint64_t fields[40] = {0}, tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
  size_t count = 3;
  for (const char *at = close + 1; at && count < COUNT_OF(fields); at = strchr(at + 1, ' '))
    fields[count++] = strtoull(at, NULL, 10);
  *stat = (struct proc_stat){
      .is_zombie = close[2] == 'Z' || close[2] == 'X',
      .is_blocked = close[2] && strchr("SDTt", close[2]),
      .is_interruptible = close[2] && strchr("STt", close[2]),
      .is_running = close[2] == 'R',
      .is_stopped = close[2] == 'T' || close[2] == 't',
      .parent = (pid_t)fields[4],
      .is_kernel_thread = fields[9] & PF_KTHREAD,
      .is_fork = fields[9] & PF_FORKNOEXEC,
      .is_ending = fields[9] & (PF_EXITING | PF_SIGNALED),
      .may_have_reaped = fields[11] || fields[33] >> (SIGCHLD - 1) & 1,
      .kernel_cpu_ns = fields[15] * tick_ns,
      .reaped_cpu_ns = (fields[16] + fields[17]) * tick_ns,
      .is_real_time = (int64_t)fields[18] < 0,
      .age_ns = clock_ns(CLOCK_BOOTTIME) - fields[22] * tick_ns,
      .start_ns = fields[22] * tick_ns,
      .thread_count = (uint32_t)fields[20],
      .mapped_bytes = fields[23],
      .resident_bytes = fields[24] * sysconf(_SC_PAGESIZE),
      .has_program = fields[27],
      .first_stack_pointer = fields[28],
      .exit_signal = (int)fields[38],
      .cpu = (uint32_t)fields[39],
  };
  memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof stat->name - 1));
  return count > 28;
}

uint64_t proc_parse_status(const struct buffer *status, const char *key, int base) {
  const char *line = status->size ? strstr((const char *)status->data, key) : NULL;
  return line ? strtoull(line + strlen(key), NULL, base) : 0;
}

bool proc_parse_status_column(const char *status, const char *key, int column, uint32_t *number) {
  char *at = strstr(status, key);
  if (!at) return false;
  at += strlen(key);
  for (const char *last = NULL; *at == '\t' && at != last && column >= 0; column--) {
    last = at;
    *number = strtoul(at, &at, 10);
  }
  return true;
}

bool proc_parse_owner(const char *status, struct space_owner *owner) {
  enum { FILE_SYSTEM_ID = 3 };
  uint32_t inner_pid = 0;
  if (!proc_parse_status_column(status, "\nUid:", FILE_SYSTEM_ID, &owner->uid) ||
      !proc_parse_status_column(status, "\nGid:", FILE_SYSTEM_ID, &owner->gid)) {
    return false;
  }
  const char *capabilities = strstr(status, "\nCapEff:");
  uint64_t effective = capabilities ? strtoull(strchr(capabilities, ':') + 1, NULL, 16) : 0;
  owner->reads_all = !owner->uid && effective & (1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH);
  owner->was_root |= !owner->uid;
  owner->inner_pid = proc_parse_status_column(status, "\nNStgid:", INT_MAX, &inner_pid)
                         ? (pid_t)inner_pid
                         : owner->pid;
  return true;
}

pid_t proc_parse_inner_tid(const struct buffer *status) {
  uint32_t tid = proc_parse_status(status, "\nPid:", 10);
  if (tid) proc_parse_status_column((const char *)status->data, "\nNSpid:", INT_MAX, &tid);
  return (pid_t)tid;
}

bool proc_parse_is_in_cgroup(char *text, const char *pattern) {
  for (const char *line; (line = strsep(&text, "\n"));) {
    const char *path = strstr(line, ":/");
    if (path && !fnmatch(pattern, path + 1, FNM_LEADING_DIR | FNM_NOESCAPE)) return true;
  }
  return false;
}

static bool take_number(const char **text, int base, char separator, uint64_t *number) {
  char *end;
  *number = strtoull(*text, &end, base);
  if (end == *text || *end != separator) return false;
  *text = end + 1;
  return true;
}

static bool parse_region(const char *line, bool wants_data, struct proc_region *region) {
  struct mapping_report *report = &region->report;
  *region = (struct proc_region){0};
  if (!take_number(&line, 16, '-', &report->start) || !take_number(&line, 16, ' ', &report->end) ||
      strnlen(line, 5) < 5 || !((region->is_code = line[2] == 'x') || wants_data)) {
    return false;
  }
  line += 5;
  uint64_t major, minor;
  if (!take_number(&line, 16, ' ', &report->offset) || !take_number(&line, 16, ':', &major) ||
      !take_number(&line, 16, ' ', &minor) ||
      !take_number(&line, 10, ' ', &report->identity.inode)) {
    return false;
  }
  report->identity.major = (uint32_t)major;
  report->identity.minor = (uint32_t)minor;
  report->path = line + strspn(line, " ");
  return report->start < report->end;
}

bool proc_parse_mapping(const char *line, struct mapping_report *report) {
  struct proc_region region;
  bool is_code = parse_region(line, false, &region);
  *report = region.report;
  return is_code;
}

// The code that a loader maps has more of its file beside it.
static bool is_from_loader(const proc_regions *regions, size_t index) {
  const struct mapping_report *report = &regions->items[index].report;
  if (!report->identity.inode) return strstr(report->path, "[v");  // As in [vdso].
  if (strstr(report->path, " (deleted)")) return false;  // A copy may be mapped in several parts.
  return (index &&
          file_identity_equals(report->identity, regions->items[index - 1].report.identity)) ||
         (index + 1 < regions->count &&
          file_identity_equals(report->identity, regions->items[index + 1].report.identity));
}

proc_regions proc_parse_regions(char *text) {
  proc_regions regions = {0};
  for (struct proc_region region; text;)
    if (parse_region(strsep(&text, "\n"), true, &region)) (void)VECTOR_PUSH(&regions, region);
  for (size_t i = 0; i < regions.count; i++)
    regions.items[i].is_movable_code = regions.items[i].is_code && !is_from_loader(&regions, i);
  return regions;
}

void proc_parse_mappings(char *text, const char *root, proc_mapping_visitor *visit, void *context) {
  size_t root_length = strlen(root);
  for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
    *end = '\0';
    struct mapping_report report;
    if (!proc_parse_mapping(line, &report)) continue;
    if (root_length > 1 && text_starts_with(report.path, root) && report.path[root_length] == '/')
      report.path += root_length;
    visit(context, &report);
  }
}

bool proc_parse_blocked_call(const char *text, struct proc_blocked_call *call) {
  char *next;
  *call = (struct proc_blocked_call){.number = strtoll(text, &next, 10)};
  if (next == text) return false;
  for (size_t i = 0; call->number >= 0 && i < COUNT_OF(call->arguments); i++)
    call->arguments[i] = strtoull(next, &next, 16);
  call->sp = strtoull(next, &next, 16);
  call->pc = strtoull(next, NULL, 16);
  return true;
}

uint64_t proc_parse_auxv(const void *pairs, size_t size, size_t word_bytes, uint64_t type) {
  struct cursor words = cursor_over(pairs, size);
  for (uint64_t key = 0, value = 0;
       cursor_read(&words, &key, word_bytes) && cursor_read(&words, &value, word_bytes);)
    if (key == type) return value;
  return 0;
}

pid_t proc_parse_last_pid(const char *text) {
  const char *last = strrchr(text, ' ');
  return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

bool proc_unguarded_stat(pid_t tid, struct proc_stat *stat) {
  char text[1536] = "";
  AUTO_CLOSE int fd = file_open(O_RDONLY, "/proc/%d/stat", tid);
  return fd >= 0 && read(fd, text, sizeof text - 1) > 0 && proc_parse_stat(text, stat);
}

bool proc_unguarded_blocked_call(pid_t tid, struct proc_blocked_call *call) {
  char text[256] = "";
  AUTO_CLOSE int fd = file_open(O_RDONLY, "/proc/%d/syscall", tid);
  return fd >= 0 && read(fd, text, sizeof text - 1) > 0 && proc_parse_blocked_call(text, call);
}

uint64_t proc_unguarded_status(pid_t tid, const char *key) {
  AUTO_BUFFER struct buffer status = {0};
  return file_read(&status, MIB, "/proc/%d/status", tid) ? proc_parse_status(&status, key, 10) : 0;
}

uint64_t proc_unguarded_auxv(pid_t pid, size_t word_bytes, uint64_t type) {
  AUTO_BUFFER struct buffer pairs = {0};
  file_read(&pairs, 4 * KIB, "/proc/%d/auxv", pid);
  return proc_parse_auxv(pairs.data, pairs.size, word_bytes, type);
}

bool proc_unguarded_mappings(pid_t tid, struct buffer *scratch, proc_mapping_visitor *visit,
                             void *context) {
  char root[PATH_MAX] = "";
  if (readlink(buffer_format(scratch, "/proc/%d/root", tid), root, sizeof root - 1) < 0 ||
      !file_read(scratch, MAX_MAPS_BYTES, "/proc/%d/maps", tid))
    return false;
  proc_parse_mappings((char *)scratch->data, root, visit, context);
  return true;
}
