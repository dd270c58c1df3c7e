#include "src/profiling/process/family.h"

#include "src/base/file.h"

struct parent_link {
  pid_t parent;
  pid_t child;
};

typedef VECTOR(struct parent_link) parent_links;

static bool list_links(struct proc *proc, parent_links *links) {
  PROC_EACH (pid, proc, 0) {
    struct proc_stat stat;
    if (pid == getpid() || !proc_read_stat(proc, pid, pid, &stat)) continue;
    if (!VECTOR_PUSH(links, (struct parent_link){stat.parent, pid})) return false;
  }
  return true;
}

// Marks a process as being of the family, and lists it unless `listed` has it.
static bool add_member(pid_t pid, struct hash_map *family, const struct hash_map *listed,
                       pid_vector *processes) {
  return hash_map_put_id(family, pid, 1) &&
         (hash_map_get(listed, pid) || VECTOR_PUSH(processes, pid));
}

bool family_add_descendants(struct proc *proc, struct pid_list ancestors, pid_vector *processes) {
  AUTO_VECTOR parent_links links = {0};
  struct hash_map family = {0}, listed = {0};
  bool has_memory = !ancestors.count || list_links(proc, &links);
  for (size_t i = 0; i < ancestors.count; i++)
    has_memory &= hash_map_put_id(&family, ancestors.items[i], 1);
  VECTOR_EACH (pid, processes) has_memory &= hash_map_put_id(&listed, *pid, 1);
  // A child comes after its parent unless the pids have wrapped, so few rounds are needed.
  for (size_t known = 0; has_memory && known != family.count;) {
    known = family.count;
    VECTOR_EACH (link, &links) {
      if (hash_map_get(&family, link->parent) && !hash_map_get(&family, link->child))
        has_memory &= add_member(link->child, &family, &listed, processes);
    }
  }
  hash_map_deinit(&family);
  hash_map_deinit(&listed);
  return has_memory;
}

pid_t family_read_last_pid(void) {
  AUTO_BUFFER struct buffer text = {0};
  return file_read(&text, KIB, "/proc/loadavg") ? proc_parse_last_pid((char *)text.data) : 0;
}

bool pid_vector_append(pid_vector *vector, struct pid_list pids) {
  for (size_t i = 0; i < pids.count; i++)
    if (!VECTOR_PUSH(vector, pids.items[i])) return false;
  return true;
}
