#include "src/profiling/process/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "src/base/text.h"

enum {
  MAX_CMDLINE_BYTES = 4096,
  MAX_STATUS_BYTES = 1024 * 1024,  // The list of groups can be long.
};

bool proc_read_stat(struct proc *proc, pid_t pid, pid_t tid, struct proc_stat *stat) {
  AUTO_BUFFER struct buffer text = {0};
  char name[32];
  snprintf(name, sizeof name, "task/%d/stat", tid);
  return !proc_file_read(proc, &text, KIB, pid, name) &&
         proc_parse_stat((const char *)text.data, stat);
}

bool proc_descends_from(struct proc *proc, pid_t pid, pid_t ancestor) {
  enum { MAX_ANCESTORS = 256 };
  struct proc_stat stat = {.parent = pid};
  for (int depth = 0; depth < MAX_ANCESTORS && stat.parent &&
                      proc_read_stat(proc, stat.parent, stat.parent, &stat);
       depth++) {
    if (stat.parent == ancestor) return true;
  }
  return false;
}

bool proc_read_cmdline(struct proc *proc, pid_t tid, struct buffer *cmdline) {
  if (proc_file_read(proc, cmdline, MAX_CMDLINE_BYTES, tid, "cmdline")) return false;
  // A program that rewrites its arguments may leave padding, or no terminator.
  while (cmdline->size && !cmdline->data[cmdline->size - 1]) cmdline->size--;
  return cmdline->size && buffer_append(cmdline, "", 1);
}

int proc_read_owner(struct proc *proc, pid_t tid, struct space_owner *owner) {
  AUTO_BUFFER struct buffer status = {0};
  return proc_file_read(proc, &status, MAX_STATUS_BYTES, tid, "status")
             ?: (proc_parse_owner((const char *)status.data, owner) ? 0 : ESRCH);
}

uint64_t proc_read_own_memory_kb(void) {
  AUTO_BUFFER struct buffer status = {0};
  if (!file_read(&status, MAX_STATUS_BYTES, "/proc/self/status")) return 0;
  return proc_parse_status(&status, "\nRssAnon:", 10) + proc_parse_status(&status, "\nVmSwap:", 10);
}

bool proc_read_mappings(struct proc *proc, pid_t tid, proc_mapping_visitor *visit, void *context) {
  AUTO_FREE char *root = proc_file_read_link(proc, tid, "root");
  AUTO_BUFFER struct buffer maps = {0};
  if (proc_file_read(proc, &maps, MAX_MAPS_BYTES, tid, "maps")) return false;
  proc_parse_mappings((char *)maps.data, root ?: "", visit, context);
  return maps.size;
}

DIR *proc_list_open(const struct proc *proc, pid_t pid) {
  AUTO_BUFFER struct buffer path = {0};
  const char *root = proc->root ?: "/proc";
  return opendir(pid ? buffer_format(&path, "%s/%d/task", root, pid) : root);
}

pid_t proc_list_next(DIR *list) {
  uint64_t id;
  for (const struct dirent *entry; (entry = readdir(list));)
    if (text_to_number(entry->d_name, &id)) return (pid_t)id;
  return 0;
}

void proc_list_close(DIR **list) {
  if (*list) closedir(*list);
  *list = NULL;
}

struct held_file *proc_hold_root(struct proc *proc, struct held_files *files, pid_t tid) {
  AUTO_CLOSE int root = proc_file_open(proc, tid, "root", O_PATH);
  struct statx status;
  if (root < 0 ||
      statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &status)) {
    return NULL;
  }
  uint64_t place[] = {status.stx_mnt_id, status.stx_ino}, key = hash_bytes(place, sizeof place);
  struct held_file *held = held_files_find(files, key);
  if (held) return held;
  // The mounts below the root last only as long as their namespace.
  return held_files_add(files, key, take_fd(&root), proc_file_open(proc, tid, "ns/mnt", O_RDONLY));
}

struct held_file *proc_hold_mapped_file(struct proc *proc, struct held_files *files, pid_t tid,
                                        const struct mapping *mapping) {
  uint64_t key = mapping->file->identity_hash;
  struct held_file *held = held_files_find(files, key);
  if (held) return held;
  uint64_t stalls = proc->stalls;
  int fd = proc_file_open_mapped(proc, tid, mapping->start, mapping->end);
  mapping->file->is_behind_lock = proc->stalls != stalls;
  // Following map_files takes privileges, but following exe does not.
  AUTO_FREE char *program = fd < 0 ? proc_file_read_link(proc, tid, "exe") : NULL;
  if (program && strstr(program, mapping->file->path))
    fd = proc_file_open(proc, tid, "exe", O_PATH);
  return held_files_add(files, key, fd, -1);
}
