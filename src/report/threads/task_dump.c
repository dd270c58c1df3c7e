#include "src/report/threads/task_dump.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/threads/frame_list.h"

typedef VECTOR(struct profile_total) task_groups;

static int32_t pid_of(const struct profile *profile, const struct profile_total *group) {
  return profile_task(profile, profile_task(profile, group->key.thread)->process)->id;
}

static int compare_most_first(const void *left, const void *right) {
  const struct profile_total *a = left, *b = right;
  return COMPARE(b->longest, a->longest) ?: COMPARE(a->key.stack, b->key.stack);
}

// With zero for the pid, those of all processes.
static bool list_groups(const struct profile *profile, int32_t pid, task_groups *groups) {
  VECTOR_EACH (total, &profile->totals) {
    if (total->key.is_task && (!pid || pid_of(profile, total) == pid) &&
        !VECTOR_PUSH(groups, *total))
      return false;
  }
  VECTOR_SORT(groups, compare_most_first);
  return true;
}

// In the words of its language, or null.
static const char *find_awaited(const struct profile *profile, const struct profile_total *group) {
  const struct wait_rule *rule = view_find_signs(profile, group->key.stack, true).rule;
  return rule && group->key.reason != REASON_RUN_QUEUE ? rule->awaited : NULL;
}

bool task_dump_print(struct view_walk *walk, int32_t pid, FILE *out) {
  AUTO_VECTOR task_groups groups = {0};
  if (!list_groups(walk->profile, pid, &groups)) return false;
  VECTOR_EACH (group, &groups) {
    const char *awaited = find_awaited(walk->profile, group);
    fprintf(out, "\n  %" PRIu64 " task%s: %s%s%s\n", group->longest, group->longest == 1 ? "" : "s",
            group->key.reason == REASON_RUN_QUEUE ? "ready to run" : "blocked",
            awaited ? " on " : "", awaited ?: "");
    frame_list_print(walk, group->key.stack, out);
  }
  return true;
}

bool task_dump_print_json(struct view_walk *walk, FILE *out) {
  AUTO_VECTOR task_groups groups = {0};
  if (!list_groups(walk->profile, 0, &groups)) return false;
  VECTOR_EACH (group, &groups) {
    const char *awaited = find_awaited(walk->profile, group);
    fprintf(out, "%s\n{\"pid\": %d, \"count\": %" PRIu64, group == groups.items ? "" : ",",
            pid_of(walk->profile, group), group->longest);
    text_print_json(out, ", \"reason\": ", wait_reason_names[group->key.reason]);
    if (awaited) text_print_json(out, ", \"blocked_on\": ", awaited);
    frame_list_print_json(walk, group->key.stack, out);
  }
  return true;
}
