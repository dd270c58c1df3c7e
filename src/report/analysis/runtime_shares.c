#include "src/report/analysis/runtime_shares.h"

#include "src/base/text.h"
#include "src/profiling/runtimes/runtimes.h"

struct module_facts {
  const struct runtime_duties *duties;  // Of the runtime whose own module it is, or null.
  const struct unread_runtime *unread;
  bool is_jit;
};

struct location_facts {
  uint32_t module;
  enum runtime_duty duty;
  bool is_language, is_unnamed;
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
  uint8_t *duties_plus_one;  // By name. Zero until it is first met.
};

static enum runtime_duty match_duty(const char *name, const char *const *const *patterns) {
  for (int duty = DUTY_NONE + 1; duty < DUTY_COUNT; duty++)
    if (names_match(name, patterns[duty])) return duty;
  return DUTY_NONE;
}

static struct module_facts describe_module(const char *path) {
  struct module_facts facts = {.unread = unread_runtime_of_module(path),
                               .is_jit = !strcmp(text_last_path_part(path), "[jit]")};
  RUNTIMES_EACH (runtime)
    if (names_match(path, runtime->names->own_modules)) facts.duties = runtime->names->duties;
  return facts;
}

static enum runtime_duty duty_of_function(struct search *search, uint32_t name) {
  uint8_t *known = &search->duties_plus_one[name];
  if (*known) return *known - 1;
  enum runtime_duty duty = DUTY_NONE;
  RUNTIMES_EACH (runtime) {
    if (runtime->names->duties && !duty)
      duty = match_duty(profile_text(search->profile, name), runtime->names->duties->entries);
  }
  *known = duty + 1;
  return duty;
}

// False if no location can give a stack a share, as in most native programs.
static bool describe_locations(struct search *search) {
  const struct profile *profile = search->profile;
  bool may_have_shares = false;
  for (uint32_t id = 1; id <= profile->modules.ids.highest; id++)
    search->modules[id] = describe_module(profile_module_path(profile, id));
  for (uint32_t id = 1; id <= profile->locations.ids.highest; id++) {
    const struct profile_location *location = profile_location(profile, id);
    const struct profile_lines *lines =
        location->name ? NULL : profile_lines_at(profile, location->place);
    uint32_t name = lines ? lines->items[lines->count - 1].function : location->name;
    struct location_facts facts = {location->place.module,
                                   .is_language = role_is_language(location->role),
                                   .is_unnamed = !name};
    if (!facts.is_language) facts.duty = duty_of_function(search, name);
    const struct module_facts *module = &search->modules[facts.module];
    may_have_shares |= facts.duty || module->duties || module->unread;
    search->locations[id] = facts;
  }
  return may_have_shares;
}

// The innermost entry decides, since a compiler that allocates may start a collection.
static enum runtime_duty find_duty(struct search *search, const uint32_t *stack, size_t depth,
                                   const char *thread) {
  const struct runtime_duties *duties = NULL;
  while (depth--) {
    const struct location_facts *facts = &search->locations[stack[depth]];
    if (facts->duty || facts->is_language) return facts->duty;
    duties = search->modules[facts->module].duties ?: duties;
  }
  return duties ? match_duty(thread, duties->threads) : DUTY_NONE;
}

// A stack often ends in generated code, and then only the others of its process show whose that is.
static void add_unread(struct search *search, const uint32_t *stack, size_t depth,
                       struct process_facts *process, uint64_t weight) {
  const struct unread_runtime *unread = NULL;
  bool has_unnamed_jit = false;
  while (depth-- && !unread) {
    const struct location_facts *facts = &search->locations[stack[depth]];
    if (facts->is_language) break;
    const struct module_facts *module = &search->modules[facts->module];
    unread = module->unread;
    has_unnamed_jit |= module->is_jit && facts->is_unnamed;
    process->has_jit_names |= module->is_jit && !facts->is_unnamed;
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
  VECTOR_EACH (total, &profile->totals) {
    if (!view_shows(view, profile, total)) continue;
    size_t depth;
    const uint32_t *stack = profile_stack(profile, total->key.stack, &depth);
    struct profile_task thread = {0};
    if (total->key.thread) thread = *profile_task(profile, total->key.thread);
    uint64_t weight = view_weight(view, total);
    shares->duties[find_duty(search, stack, depth, profile_text(profile, thread.name))] += weight;
    add_unread(search, stack, depth, &search->processes[thread.process], weight);
  }
  for (size_t id = 0; id <= profile->tasks.count; id++) add_process(&search->processes[id], shares);
}

struct runtime_shares runtime_shares_find(const struct profile *profile, const struct view *view) {
  struct runtime_shares shares = {.total = view_total_weight(view, profile)};
  AUTO_FREE struct module_facts *modules =
      calloc(profile->modules.ids.highest + (size_t)1, sizeof *modules);
  AUTO_FREE struct location_facts *locations =
      calloc(profile->locations.ids.highest + (size_t)1, sizeof *locations);
  AUTO_FREE struct process_facts *processes = calloc(profile->tasks.count + 1, sizeof *processes);
  AUTO_FREE uint8_t *duties = calloc(profile->strings.ids.highest + (size_t)1, sizeof *duties);
  struct search search = {profile, modules, locations, processes, duties};
  if (modules && locations && processes && duties && describe_locations(&search))
    add_totals(&search, view, &shares);
  return shares;
}
