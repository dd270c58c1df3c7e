#include "src/profiling/process/scope.h"

#include <fnmatch.h>

#include "src/base/text.h"

bool pid_list_has(struct pid_list list, pid_t pid) {
  for (size_t i = 0; i < list.count; i++)
    if (list.items[i] == pid) return true;
  return false;
}

bool scope_glob_matches(const char *pattern, const char *program) {
  return !fnmatch(pattern, *pattern == '/' ? program : text_last_path_part(program), FNM_NOESCAPE);
}

static bool matches(struct pattern_list patterns, const struct buffer *cmdline) {
  for (size_t i = 0; cmdline->size && i < patterns.count; i++)
    if (scope_glob_matches(patterns.items[i], (const char *)cmdline->data)) return true;
  return false;
}

static bool has_targets_beside_pids(const struct scope *scope) {
  return scope->target_cmdlines.count || scope->ancestors.count || scope->cgroup ||
         scope->shard_count || scope->additional_cmdline_count;
}

bool scope_has_targets(const struct scope *scope) {
  return scope->target_pids.count || has_targets_beside_pids(scope);
}

bool scope_is_by_pid_only(const struct scope *scope) {
  return scope->target_pids.count && !has_targets_beside_pids(scope);
}

bool scope_needs_cmdline(const struct scope *scope) {
  return scope->target_cmdlines.count || scope->excluded_cmdlines.count ||
         scope->additional_cmdline_count;
}

bool scope_names(const struct scope *scope, const struct buffer *cmdline) {
  return matches(scope->target_cmdlines, cmdline);
}

enum scope_verdict scope_judge(const struct scope *scope, const struct scope_facts *facts) {
  if (matches(scope->excluded_cmdlines, facts->cmdline) ||
      pid_list_has(scope->excluded_pids, facts->pid)) {
    return SCOPE_OUT;
  }
  if (!scope_has_targets(scope) || scope_names(scope, facts->cmdline) ||
      pid_list_has(scope->target_pids, facts->pid) || facts->is_target) {
    return SCOPE_IN;
  }
  if (scope->shard_count)
    return (uint32_t)facts->pid % scope->shard_count == scope->chosen_shard ? SCOPE_IN : SCOPE_OUT;
  return scope->additional_cmdline_count && facts->cmdline->size ? SCOPE_MAYBE : SCOPE_OUT;
}

bool scope_admit_additional(struct scope *scope, const struct buffer *cmdline) {
  uint64_t hash = hash_bytes(cmdline->data, cmdline->size);
  return hash_map_get(&scope->additional_cmdlines, hash) ||
         (scope->additional_cmdlines.count < scope->additional_cmdline_count &&
          hash_map_put(&scope->additional_cmdlines, hash, scope));
}

void scope_deinit(struct scope *scope) { hash_map_deinit(&scope->additional_cmdlines); }
