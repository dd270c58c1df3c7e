#include "src/profiling/process/cgroup_names.h"

#include <fnmatch.h>
#include <limits.h>

#include "src/base/text.h"

enum { CONTAINER_ID_DIGITS = 64 };

// Such as ID, docker-ID.scope, cri-containerd-ID.scope or pod.slice:crio:ID. The process that
// watches a container is in conmon-ID, and is no part of it.
static const char *find_container_id(const char *part) {
  for (const char *at = part; *at && !strstr(part, "conmon"); at++) {
    size_t digits = strspn(at, "0123456789abcdef");
    if (digits == CONTAINER_ID_DIGITS) return at;
    at += digits ? digits - 1 : 0;
  }
  return NULL;
}

static void copy_name(char *name, size_t size, const char *from, size_t length) {
  snprintf(name, size, "%.*s", (int)length, from);
}

// The innermost container counts, and the innermost unit.
static void take_part(struct cgroup_names *names, const char *part) {
  static const char lxc[] = "lxc.payload.", machine[] = "machine-", scope[] = ".scope";
  const char *id = find_container_id(part);
  size_t size = sizeof names->container;
  if (id) {
    copy_name(names->container, size, id, CONTAINER_ID_DIGITS);
  } else if (text_starts_with(part, lxc)) {
    copy_name(names->container, size, part + strlen(lxc), strlen(part) - strlen(lxc));
  } else if (!fnmatch("machine-?*.scope", part, 0)) {
    copy_name(names->container, size, part + strlen(machine),
              strlen(part) - strlen(machine) - strlen(scope));
  } else if (!fnmatch("?*.@(service|scope)", part, FNM_EXTMATCH)) {
    copy_name(names->unit, sizeof names->unit, part, strlen(part));
    return;
  } else {
    return;
  }
  *names->unit = '\0';  // That was the unit of what runs the containers.
}

struct cgroup_names cgroup_names_parse(const char *text) {
  struct cgroup_names names = {0};
  // With cgroups of version 1, only some hierarchies are as deep as the unit.
  const char *line = strstr(text, ":name=systemd:/") ?: strstr(text, "0::/") ?: text;
  for (const char *at = line + strcspn(line, "/\n"); *at == '/'; at += strcspn(at, "/\n")) {
    char part[NAME_MAX + 1];
    at++;
    copy_name(part, sizeof part, at, strcspn(at, "/\n"));
    take_part(&names, part);
  }
  return names;
}
