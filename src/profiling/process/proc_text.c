#include "src/profiling/process/proc_text.h"

#include <fnmatch.h>
#include <limits.h>
#include <linux/capability.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/macros.h"
#include "src/base/text.h"

enum {
  PF_EXITING = 0x00000004,
  PF_FORKNOEXEC = 0x00000040,
  PF_SIGNALED = 0x00000400,
  PF_KTHREAD = 0x00200000,
  // The fields of /proc/PID/stat, numbered as in proc(5).
  STAT_STATE = 3,
  STAT_PARENT = 4,
  STAT_FLAGS = 9,
  STAT_KERNEL_TIME = 15,
  STAT_CHILDREN_USER_TIME = 16,
  STAT_CHILDREN_KERNEL_TIME = 17,
  STAT_PRIORITY = 18,
  STAT_START_TIME = 22,
  STAT_MAPPED_BYTES = 23,
  STAT_END_OF_CODE = 27,
  STAT_START_STACK = 28,
  STAT_EXIT_SIGNAL = 38,
  STAT_CPU = 39,
};

bool proc_parse_stat(const char *text, struct proc_stat *stat) {
  const char *open = strchr(text, '('), *close = strrchr(text, ')');
  if (!open || !close || close < open || close[1] != ' ') return false;
  *stat = (struct proc_stat){.is_zombie = close[2] == 'Z' || close[2] == 'X',
                             .is_blocked = close[2] && strchr("SDTt", close[2]),
                             .is_running = close[2] == 'R'};
  memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof stat->name - 1));
  const char *field = close + 1;
  uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
  int number = STAT_STATE;
  for (; field && number <= STAT_CPU; number++, field = strchr(field + 1, ' ')) {
    uint64_t value = strtoull(field, NULL, 10);
    if (number == STAT_PARENT) stat->parent = (pid_t)value;
    if (number == STAT_FLAGS) stat->is_kernel_thread = value & PF_KTHREAD;
    if (number == STAT_FLAGS) stat->is_fork = value & PF_FORKNOEXEC;
    if (number == STAT_FLAGS) stat->is_ending = value & (PF_EXITING | PF_SIGNALED);
    if (number == STAT_KERNEL_TIME) stat->kernel_cpu_ns = value * tick_ns;
    if (number == STAT_PRIORITY) stat->is_real_time = (int64_t)value < 0;
    if (number == STAT_EXIT_SIGNAL) stat->exit_signal = (int)value;
    if (number == STAT_START_TIME) stat->age_ns = clock_ns(CLOCK_BOOTTIME) - value * tick_ns;
    if (number == STAT_CHILDREN_USER_TIME || number == STAT_CHILDREN_KERNEL_TIME)
      stat->reaped_cpu_ns += value * tick_ns;
    if (number == STAT_MAPPED_BYTES) stat->mapped_bytes = value;
    if (number == STAT_END_OF_CODE) stat->has_program = value;
    if (number == STAT_START_STACK) stat->first_stack_pointer = value;
    if (number == STAT_CPU) stat->cpu = (uint32_t)value;
  }
  return number > STAT_START_STACK;
}

bool proc_parse_status_number(const char *status, const char *key, int column, uint32_t *number) {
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
  if (!proc_parse_status_number(status, "\nUid:", FILE_SYSTEM_ID, &owner->uid) ||
      !proc_parse_status_number(status, "\nGid:", FILE_SYSTEM_ID, &owner->gid)) {
    return false;
  }
  const char *capabilities = strstr(status, "\nCapEff:");
  uint64_t effective = capabilities ? strtoull(strchr(capabilities, ':') + 1, NULL, 16) : 0;
  owner->reads_all = !owner->uid && effective & (1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH);
  owner->was_root |= !owner->uid;
  owner->inner_pid = proc_parse_status_number(status, "\nNStgid:", INT_MAX, &inner_pid)
                         ? (pid_t)inner_pid
                         : owner->pid;
  return true;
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

bool proc_parse_mapping(const char *line, struct mapping_report *report) {
  *report = (struct mapping_report){0};
  if (!take_number(&line, 16, '-', &report->start) || !take_number(&line, 16, ' ', &report->end) ||
      strnlen(line, 5) < 5 || line[2] != 'x') {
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

bool proc_parse_blocked_place(const char *text, uint64_t *sp, uint64_t *pc) {
  const char *last = strrchr(text, ' '), *before = last ? memrchr(text, ' ', last - text) : NULL;
  if (!before) return false;
  *sp = strtoull(before, NULL, 16);
  *pc = strtoull(last, NULL, 16);
  return true;
}

pid_t proc_parse_last_pid(const char *text) {
  const char *last = strrchr(text, ' ');
  return last ? (pid_t)strtol(last, NULL, 10) : 0;
}
