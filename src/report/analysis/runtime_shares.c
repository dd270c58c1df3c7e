#include "src/report/analysis/runtime_shares.h"

#include "src/profiling/runtimes/runtimes.h"

struct module_facts {
  const struct runtime_duties *duties;  // Of the runtime whose own module it is, or null.
  const struct unread_runtime *unread;
};

struct location_facts {
  const struct module_facts *module;  // Null until the location is first met.
  enum runtime_duty duty;
  bool is_language;
  bool is_jit, is_unnamed;
};

struct process_facts {
  uint64_t unread[UNREAD_RUNTIME_COUNT];
  const struct unread_runtime *last_unread;
  uint64_t unnamed_jit;  // The weight of such stacks that show no runtime.
  bool has_jit_names;    // Then its runtime has been made to name its functions.
};

// Each array is by id.
struct search {
  const struct profile *profile;
  struct module_facts *modules;
  struct location_facts *locations;
  struct process_facts *processes;
  struct buffer scratch;
};

static enum runtime_duty match_duty(const char *name, const char *const *const *patterns) {
  for (int duty = DUTY_NONE + 1; duty < DUTY_COUNT; duty++)
    if (names_match(name, patterns[duty])) return duty;
  return DUTY_NONE;
}

static struct module_facts describe_module(const char *path) {
  struct module_facts facts = {.unread = unread_runtime_of_module(path)};
  RUNTIMES_EACH (runtime)
    if (names_match(path, runtime->names->own_modules)) facts.duties = runtime->names->duties;
  return facts;
}

static const struct location_facts *describe_location(struct search *search, uint32_t id) {
  struct location_facts *facts = &search->locations[id];
  if (facts->module) return facts;
  struct named_frame frame = view_frame_at(search->profile, id, 0, &search->scratch);
  facts->module = &search->modules[profile_location(search->profile, id)->place.module];
  facts->is_language = frame.is_language;
  facts->is_jit = !strcmp(frame.module, "[jit]");
  facts->is_unnamed = frame.is_unnamed;
  RUNTIMES_EACH (runtime) {
    if (runtime->names->duties && !facts->duty && !frame.is_language)
      facts->duty = match_duty(frame.function, runtime->names->duties->entries);
  }
  return facts;
}

// The innermost entry decides, since a compiler that allocates may start a collection.
static enum runtime_duty find_duty(struct search *search, const uint32_t *stack, size_t depth,
                                   const char *thread) {
  const struct runtime_duties *duties = NULL;
  while (depth--) {
    const struct location_facts *facts = describe_location(search, stack[depth]);
    if (facts->duty || facts->is_language) return facts->duty;
    duties = facts->module->duties ?: duties;
  }
  return duties ? match_duty(thread, duties->threads) : DUTY_NONE;
}

// A stack often ends in generated code, and then only the others of its process show whose that is.
static void add_unread(struct search *search, const uint32_t *stack, size_t depth,
                       struct process_facts *process, uint64_t weight) {
  const struct unread_runtime *unread = NULL;
  bool has_unnamed_jit = false;
  while (depth-- && !unread) {
    const struct location_facts *facts = describe_location(search, stack[depth]);
    if (facts->is_language) break;
    unread = facts->module->unread;
    has_unnamed_jit |= facts->is_jit && facts->is_unnamed;
    process->has_jit_names |= facts->is_jit && !facts->is_unnamed;
  }
  if (unread) {
    process->unread[unread - unread_runtimes] += weight;
    process->last_unread = unread;
  } else if (has_unnamed_jit) {
    process->unnamed_jit += weight;
  }
}

static void add_process(const struct process_facts *process, struct runtime_shares *shares) {
  if (!process->last_unread || process->has_jit_names) return;
  shares->unread[process->last_unread - unread_runtimes] += process->unnamed_jit;
  for (size_t i = 0; i < UNREAD_RUNTIME_COUNT; i++) shares->unread[i] += process->unread[i];
}

static void add_totals(struct search *search, const struct view *view,
                       struct runtime_shares *shares) {
  const struct profile *profile = search->profile;
  for (uint32_t id = 1; id <= profile->modules.ids.highest; id++)
    search->modules[id] = describe_module(profile_module_path(profile, id));
  VECTOR_EACH (total, &profile->totals) {
    if (!view_shows(view, profile, total)) continue;
    size_t depth;
    const uint32_t *stack = profile_stack(profile, total->key.stack, &depth);
    struct profile_task thread = {0};
    if (total->key.thread) thread = *profile_task(profile, total->key.thread);
    uint64_t weight = view_weight(view, total);
    shares->total += weight;
    shares->duties[find_duty(search, stack, depth, profile_text(profile, thread.name))] += weight;
    add_unread(search, stack, depth, &search->processes[thread.process], weight);
  }
  for (size_t id = 0; id <= profile->tasks.count; id++) add_process(&search->processes[id], shares);
}

struct runtime_shares runtime_shares_find(const struct profile *profile, const struct view *view) {
  struct runtime_shares shares = {0};
  AUTO_FREE struct module_facts *modules =
      calloc(profile->modules.ids.highest + (size_t)1, sizeof *modules);
  AUTO_FREE struct location_facts *locations =
      calloc(profile->locations.ids.highest + (size_t)1, sizeof *locations);
  AUTO_FREE struct process_facts *processes = calloc(profile->tasks.count + 1, sizeof *processes);
  struct search search = {profile, modules, locations, .processes = processes};
  if (modules && locations && processes) add_totals(&search, view, &shares);
  buffer_deinit(&search.scratch);
  return shares;
}
