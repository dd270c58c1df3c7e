#include "src/report/analysis/call_tree.h"

#include <stdio.h>

#include "src/profiling/frames/frame_kinds.h"
#include "src/profiling/frames/short_name.h"
#include "src/profiling/runtimes/runtimes.h"

enum { OFF_TRUNK_DIVISOR = 50 };  // At most this part of the weight does not pass through a trunk.

struct running_sum {
  uint64_t self, total;
  const struct profile_total *last_counted;
};

struct builder {
  struct call_tree *tree;
  const struct profile *profile;
  const struct view *view;
  VECTOR(uint32_t) starts;          // By location: where its functions are, or zero.
  VECTOR(uint32_t) functions;       // Lists that end with a zero.
  struct hash_map starts_by_key;    // The same by view_location_key.
  struct hash_map nodes_by_thread;  // For descend_to_thread.
  view_locations locations;
  VECTOR(bool) is_folded;  // By location: whether any stack has lost it.
  // For a view that wants only sums:
  VECTOR(struct running_sum) sums;  // By function.
  uint64_t added_weight, off_trunk_weight;
  struct frame_owners owners;
  struct buffer scratch[4];
  bool failed;
};

void call_tree_deinit(struct call_tree *tree) {
  interner_deinit(&tree->names);
  hash_map_deinit(&tree->children);
  VECTOR_FREE(&tree->functions);
  VECTOR_FREE(&tree->nodes);
  VECTOR_FREE(&tree->leaves);
  VECTOR_FREE(&tree->sums);
  *tree = (struct call_tree){0};
}

// The functions of two builds that are compared must meet, whatever their files are called.
static struct cursor make_key(const struct view *view, const char *name, const char *module,
                              struct buffer *scratch) {
  if (!view->is_for_people || !*module ||
      (view->compared && !profile_find_module(view->compared, module)))
    return cursor_over(name, strlen(name));
  buffer_clear(scratch);
  buffer_append_string(scratch, name);
  buffer_append(scratch, module, strlen(module));
  return cursor_over(scratch->data, scratch->size);
}

static const char *name_in_view(const struct view *view, const struct named_frame *frame,
                                struct buffer *scratch) {
  RUNTIMES_EACH (runtime) {
    size_t (*measure)(const char *) = runtime->names->unnumbered_length;
    size_t length = view->compared && measure ? measure(frame->function) : 0;
    if (length) return buffer_format(scratch, "%.*s", (int)length, frame->function);
  }
  return view->is_for_people ? frame_plain_name(frame->function, frame->module, scratch)
                             : frame->function;
}

uint32_t call_tree_find(const struct call_tree *tree, const struct view *view,
                        struct named_frame frame) {
  AUTO_BUFFER struct buffer plain = {0}, scratch = {0};
  frame.function = name_in_view(view, &frame, &plain);
  struct cursor key = make_key(view, frame.function, frame.module, &scratch);
  return scratch.failed ? 0 : interner_find(&tree->names, key.at, key.left);
}

static uint32_t add_function(struct builder *builder, const char *name,
                             const struct named_frame *frame) {
  struct call_tree *tree = builder->tree;
  uint32_t module = frame && *frame->module
                        ? interner_keep(&tree->names, frame->module, strlen(frame->module))
                        : 0;
  struct cursor key =
      make_key(builder->view, name, frame ? frame->module : "", &builder->scratch[3]);
  uint32_t id = builder->scratch[3].failed ? 0 : interner_keep(&tree->names, key.at, key.left);
  builder->failed |= !id || !VECTOR_RESERVE(&tree->functions, tree->names.ids.highest + (size_t)1);
  if (builder->failed) return 0;
  struct call_function *function = &tree->functions.items[id];
  if (!function->is_known) {
    // Of a view that wants only sums, just the trunk's functions are asked for their owners.
    bool needs_owner = builder->view->is_for_people && !builder->view->is_flat &&
                       builder->added_weight <= builder->off_trunk_weight;
    *function = (struct call_function){
        module,
        frame && frame->is_unnamed,
        .is_known = true,
        .is_language = frame && frame->is_language,
        .is_runtime = frame && frame->is_runtime,
        .is_start_up = frame && frame_is_start_up(frame),
        .owner = frame && needs_owner ? frame_owners_judge(&builder->owners, frame) : OWNER_USER,
        .is_label = !frame};
  }
  if (function->module != module) function->module = 0;
  return id;
}

static uint32_t add_line(struct builder *builder, const struct named_frame *frame) {
  uint32_t base = builder->view->links_lines ? add_function(builder, frame->function, frame) : 0;
  uint32_t file = interner_keep(&builder->tree->names, frame->file, strlen(frame->file));
  uint32_t id = add_function(
      builder,
      buffer_format(&builder->scratch[1], "%s  %s:%u", frame->function, frame->file, frame->line),
      frame);
  if (!id) return 0;
  struct call_function *function = &builder->tree->functions.items[id];
  function->base = base;
  function->file = file;
  function->line = frame->line;
  return id;
}

static bool is_same_function(const struct call_tree *tree, uint32_t left, uint32_t right) {
  return left && right && call_tree_base(tree, left) == call_tree_base(tree, right);
}

static uint32_t list_functions(struct builder *builder, uint32_t location) {
  uint32_t start = builder->functions.count;
  for (size_t i = 0, count = view_frame_count(builder->view, builder->profile, location); i < count;
       i++) {
    struct named_frame frame = view_frame_at(builder->profile, location, i, &builder->scratch[0]);
    const char *own_name = frame.function;
    frame.function = name_in_view(builder->view, &frame, &builder->scratch[2]);
    uint32_t function = builder->view->by_line && *frame.file
                            ? add_line(builder, &frame)
                            : add_function(builder, frame.function, &frame);
    // An alias may be inlined into the function that has the public name.
    if (i && frame.function != own_name &&
        is_same_function(builder->tree, builder->functions.items[builder->functions.count - 1],
                         function))
      continue;
    builder->failed |= !VECTOR_PUSH(&builder->functions, function);
  }
  builder->failed |= !VECTOR_PUSH(&builder->functions, 0);
  return builder->failed ? 0 : start;
}

static uint32_t find_functions(struct builder *builder, uint32_t id) {
  uint64_t key = view_location_key(builder->profile, id);
  if (!key) return list_functions(builder, id);
  uint32_t start = hash_map_get_id(&builder->starts_by_key, key);
  if (!start && (start = list_functions(builder, id)))
    builder->failed |= !hash_map_put_id(&builder->starts_by_key, key, start);
  return start;
}

// Most nodes have one child, so `children` holds only those of the others.
static uint32_t find_child(const struct call_tree *tree, uint32_t parent, uint32_t function) {
  const struct call_node *node = &tree->nodes.items[parent];
  if (node->latest_child && tree->nodes.items[node->latest_child].function == function)
    return node->latest_child;
  uint64_t key = (uint64_t)parent << 32 | function;
  return node->child_count > 1 ? hash_map_get_id(&tree->children, key) : 0;
}

static uint32_t descend(struct builder *builder, uint32_t parent, uint32_t function) {
  struct call_tree *tree = builder->tree;
  uint32_t child = find_child(tree, parent, function);
  if (!child) {
    struct call_node *node = &tree->nodes.items[parent];
    uint32_t latest = node->latest_child, latest_function = tree->nodes.items[latest].function;
    uint64_t key = (uint64_t)parent << 32;
    child = tree->nodes.count;
    builder->failed |=
        (++node->child_count == 2 && latest &&
         !hash_map_put_id(&tree->children, key | latest_function, latest)) ||
        (latest && !hash_map_put_id(&tree->children, key | function, child)) ||
        !VECTOR_PUSH(&tree->nodes, (struct call_node){.parent = parent, .function = function});
  }
  return tree->nodes.items[parent].latest_child = builder->failed ? 0 : child;
}

static uint32_t descend_to_label(struct builder *builder, uint32_t node, const char *label) {
  return descend(builder, node, add_function(builder, label, NULL));
}

static const char *column_text(struct builder *builder, const struct profile_total *total,
                               enum view_column column) {
  const struct profile *profile = builder->profile;
  struct buffer *scratch = builder->scratch;
  uint32_t thread = total->key.thread, process = profile_task(profile, thread)->process;
  if (column == COLUMN_PROCESS || column == COLUMN_COMM)
    return view_task_name(profile, column == COLUMN_COMM ? thread : process, scratch);
  if (column == COLUMN_LABEL) return view_label_value(builder->view, profile, process, scratch);
  if (column == COLUMN_PID || column == COLUMN_THREAD)
    return (builder->view->is_for_people ? view_task_title : view_task_label)(
        profile, column == COLUMN_PID ? process : thread, scratch);
  uint32_t leaf = builder->locations.items[builder->locations.count - 1];
  struct named_frame frame =
      view_frame_at(profile, leaf, view_frame_count(builder->view, profile, leaf) - 1, scratch);
  if (column == COLUMN_MODULE) return frame.module;
  return short_name(frame_plain_name(frame.function, frame.module, scratch + 2), NAME_SHORT,
                    scratch + 3);
}

static uint32_t descend_to_group(struct builder *builder, const struct profile_total *total) {
  enum view_group group = builder->view->group;
  if (group == GROUP_STATE)
    return descend_to_label(builder, 0, total->key.reason ? "[waiting]" : "[running]");
  if (group == GROUP_REASON)
    return descend_to_label(builder, 0, wait_reason_names[total->key.reason]);
  if (!group || !total->key.thread) return 0;
  enum view_column column = group == GROUP_PID     ? COLUMN_PID
                            : group == GROUP_TID   ? COLUMN_THREAD
                            : group == GROUP_LABEL ? COLUMN_LABEL
                                                   : COLUMN_PROCESS;
  uint32_t node = descend_to_label(builder, 0, column_text(builder, total, column));
  if (group != GROUP_THREAD) return node;
  return descend_to_label(builder, node, column_text(builder, total, COLUMN_COMM));
}

static uint32_t descend_to_row(struct builder *builder, uint32_t node,
                               const struct profile_total *total) {
  struct buffer *row = &builder->scratch[1];
  buffer_clear(row);
  for (const enum view_column *column = builder->view->columns; *column; column++)
    buffer_append_format(row, row->size ? " | %s" : "%s", column_text(builder, total, *column));
  builder->failed |= row->failed;
  return builder->failed ? 0 : descend_to_label(builder, node, (const char *)row->data);
}

// The list ends with a zero, and may move at the next call.
static inline const uint32_t *functions_at(struct builder *builder, uint32_t location) {
  uint32_t *start = &builder->starts.items[location];
  if (!*start) *start = find_functions(builder, location);
  return builder->functions.items + *start;
}

static uint32_t descend_to_leaf(struct builder *builder, uint32_t node) {
  VECTOR_EACH (location, &builder->locations) {
    const uint32_t *function = functions_at(builder, *location);
    for (; *function && !builder->view->is_flat; function++)
      node = descend(builder, node, *function);
  }
  return node;
}

// Once more weight has been added than may lie off the trunk, the tree has the trunk's nodes.
static uint32_t descend_along_trunk(struct builder *builder, uint32_t node) {
  if (builder->added_weight <= builder->off_trunk_weight) return descend_to_leaf(builder, node);
  VECTOR_EACH (location, &builder->locations) {
    for (const uint32_t *function = functions_at(builder, *location); *function; function++) {
      uint32_t child = find_child(builder->tree, node, *function);
      if (!child) return node;
      node = builder->tree->nodes.items[node].latest_child = child;
    }
  }
  return node;
}

static void add_to_sums(struct builder *builder, const struct profile_total *total) {
  uint64_t weight = view_weight(builder->view, total);
  uint32_t innermost = 0;
  builder->added_weight += weight;
  VECTOR_EACH (location, &builder->locations) {
    for (const uint32_t *function = functions_at(builder, *location); *function; function++) {
      builder->failed |= !VECTOR_RESERVE(&builder->sums, *function + (size_t)1);
      if (builder->failed) return;
      struct running_sum *sum = &builder->sums.items[innermost = *function];
      sum->total += sum->last_counted == total ? 0 : weight;
      sum->last_counted = total;
    }
  }
  if (innermost) builder->sums.items[innermost].self += weight;
}

static void keep_sums(struct builder *builder) {
  for (uint32_t id = 1; id < builder->sums.capacity; id++) {
    const struct running_sum *sum = &builder->sums.items[id];
    struct function_sum kept = {id, {{sum->self}}, {{sum->total}}};
    builder->failed |= sum->last_counted && !VECTOR_PUSH(&builder->tree->sums, kept);
  }
}

static void note_folded(struct builder *builder, uint32_t stack) {
  size_t depth;
  const uint32_t *all = profile_stack(builder->profile, stack, &depth);
  for (size_t i = 0, shown = 0; builder->locations.count < depth && i < depth; i++) {
    bool is_shown = shown < builder->locations.count && builder->locations.items[shown] == all[i];
    shown += is_shown;
    builder->is_folded.items[all[i]] |= !is_shown;
  }
}

static void mark_partly_folded(struct builder *builder) {
  const struct profile *profile = builder->profile;
  for (uint32_t id = 1; id <= profile->locations.ids.highest; id++) {
    size_t count = builder->is_folded.items[id] ? view_frame_count(builder->view, profile, id) : 0;
    for (size_t i = 0; i < count; i++) {
      uint32_t function = call_tree_find(builder->tree, builder->view,
                                         view_frame_at(profile, id, i, builder->scratch));
      if (function) builder->tree->functions.items[function].is_partly_folded = true;
    }
  }
}

static bool has_only_task_columns(const struct view *view) {
  const enum view_column *column = view->columns;
  while (*column && *column != COLUMN_MODULE && *column != COLUMN_FUNCTION) column++;
  return *view->columns && !*column;
}

// Goes through the labels that do not depend on the stack.
static uint32_t descend_to_thread(struct builder *builder, const struct profile_total *total,
                                  bool has_task_row) {
  uint64_t key = (uint64_t)(total->key.reason << 1 | has_task_row) << 32 | total->key.thread;
  uint32_t node = hash_map_get_id(&builder->nodes_by_thread, key);
  if (node) return node;
  node = descend_to_group(builder, total);
  if (has_task_row) node = descend_to_row(builder, node, total);
  builder->failed |= node && !hash_map_put_id(&builder->nodes_by_thread, key, node);
  return node;
}

static void add_total(struct builder *builder, const struct profile_total *total, enum side side) {
  builder->failed |=
      !view_stack(builder->view, builder->profile, total->key.stack, &builder->locations);
  if (builder->failed) return;
  if (builder->tree->folds_runtimes) note_folded(builder, total->key.stack);
  bool has_row = *builder->view->columns && total->key.thread && builder->locations.count;
  bool has_task_row = has_row && has_only_task_columns(builder->view);
  uint32_t node = descend_to_thread(builder, total, has_task_row);
  if (builder->view->wants_only_sums) {
    node = descend_along_trunk(builder, node);
    add_to_sums(builder, total);
  } else if (!has_task_row) {
    node = has_row ? descend_to_row(builder, node, total) : descend_to_leaf(builder, node);
  }
  builder->tree->nodes.items[node].self.of[side] += view_weight(builder->view, total);
  builder->tree->samples[side] += total->samples;
  builder->tree->leaves.items[total - builder->profile->totals.items + 1] = node;
  struct weights *part = total->key.is_task ? &builder->tree->of_tasks : &builder->tree->waiting;
  if (total->key.reason) part->of[side] += view_weight(builder->view, total);
}

void call_tree_take_unit(struct call_tree *tree, const struct profile *profile,
                         const struct view *view) {
  const struct profile_event *event =
      view->event && !view->counts_samples ? profile_event(profile, view->event) : NULL;
  snprintf(tree->unit, sizeof tree->unit, "%s",
           event ? profile_text(profile, event->name) : "samples");
  tree->is_time = event && event->is_time;
  tree->is_bytes = event && event->is_bytes;
}

bool call_tree_add(struct call_tree *tree, const struct profile *profile, const struct view *view,
                   enum side side) {
  struct builder builder = {tree, profile, .view = view};
  call_tree_take_unit(tree, profile, view);
  tree->has_old |= side == SIDE_OLD;
  tree->group_depth = (view->group != GROUP_NONE) + (view->group == GROUP_THREAD);
  tree->folds_runtimes = view->frames == FRAMES_LANGUAGE;
  builder.failed =
      !frame_owners_init(&builder.owners, profile, view) ||
      (!tree->nodes.count && !VECTOR_PUSH(&tree->nodes, (struct call_node){0})) ||
      !VECTOR_RESERVE(&tree->leaves, profile->totals.count + 1) ||
      !VECTOR_RESERVE(&builder.starts, profile->locations.ids.highest + (size_t)1) ||
      !VECTOR_RESERVE(&builder.is_folded, profile->locations.ids.highest + (size_t)1) ||
      !VECTOR_PUSH(&builder.functions, 0);
  if (view->wants_only_sums)
    builder.off_trunk_weight = view_total_weight(view, profile) / OFF_TRUNK_DIVISOR;
  VECTOR_EACH (total, &profile->totals) {
    if (!builder.failed && view_shows(view, profile, total)) add_total(&builder, total, side);
  }
  if (!builder.failed) mark_partly_folded(&builder);
  keep_sums(&builder);
  VECTOR_FREE(&builder.sums);
  VECTOR_FREE(&builder.is_folded);
  frame_owners_deinit(&builder.owners);
  VECTOR_FREE(&builder.locations);
  VECTOR_FREE(&builder.starts);
  hash_map_deinit(&builder.starts_by_key);
  hash_map_deinit(&builder.nodes_by_thread);
  VECTOR_FREE(&builder.functions);
  for (size_t i = 0; i < COUNT_OF(builder.scratch); i++) buffer_deinit(&builder.scratch[i]);
  return !builder.failed;
}

static void add_weights(struct weights *sum, struct weights more) {
  for (int side = 0; side < SIDE_COUNT; side++) sum->of[side] += more.of[side];
}

static int compare_lightest_first(const void *left, const void *right, void *context) {
  const struct call_tree *tree = context;
  const struct call_node *a = &tree->nodes.items[*(const uint32_t *)left],
                         *b = &tree->nodes.items[*(const uint32_t *)right];
  return COMPARE(a->total.of[SIDE_NEW], b->total.of[SIDE_NEW]) ?: COMPARE(b->function, a->function);
}

bool call_tree_finish(struct call_tree *tree) {
  struct call_node *nodes = tree->nodes.items;
  AUTO_FREE uint32_t *order = calloc(tree->nodes.count, sizeof *order);
  size_t shared = 0;
  if (!order) return false;
  hash_map_deinit(&tree->children);
  for (size_t i = tree->nodes.count; i--;) {
    struct call_node *parent = &nodes[nodes[i].parent];
    add_weights(&nodes[i].total, nodes[i].self);
    if (!i) break;
    add_weights(&parent->total, nodes[i].total);
    if (parent->child_count > 1) order[shared++] = i;
    if (parent->child_count == 1) parent->first_child = i;  // An only child needs no sorting.
  }
  qsort_r(order, shared, sizeof *order, compare_lightest_first, tree);
  for (size_t i = 0; i < shared; i++) {
    struct call_node *node = &nodes[order[i]];
    node->next_sibling = nodes[node->parent].first_child;
    nodes[node->parent].first_child = order[i];
  }
  return true;
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool enters, uint32_t *depth) {
  const struct call_node *nodes = tree->nodes.items;
  if (enters && nodes[node].first_child) {
    ++*depth;
    return nodes[node].first_child;
  }
  for (; node && *depth && !nodes[node].next_sibling; --*depth) node = nodes[node].parent;
  return nodes[node].next_sibling;
}

// The function under which a node is summed, or zero.
static uint32_t key_of(const struct call_tree *tree, enum sum_kind kind, uint32_t subject,
                       uint32_t id) {
  uint32_t function = call_tree_base(tree, tree->nodes.items[id].function),
           caller = tree->nodes.items[tree->nodes.items[id].parent].function;
  if (kind == SUM_CALLERS) return function == subject ? caller : 0;
  return kind == SUM_FUNCTIONS || caller == subject ? function : 0;
}

struct function_sum *call_tree_sum(const struct call_tree *tree, uint32_t root, enum sum_kind kind,
                                   uint32_t subject, size_t *count) {
  if (tree->sums.count) {
    size_t bytes = tree->sums.count * sizeof *tree->sums.items;
    struct function_sum *copy = malloc(bytes);
    *count = copy ? tree->sums.count : 0;
    return copy ? memcpy(copy, tree->sums.items, bytes) : NULL;
  }
  size_t size = tree->names.ids.highest + (size_t)1;
  AUTO_FREE uint32_t *on_path = calloc(size, sizeof *on_path);
  struct function_sum *sums = on_path ? calloc(size, sizeof *sums) : NULL;
  *count = 0;
  for (uint32_t depth = 1, last = root, id;
       sums && (id = call_tree_next(tree, last, true, &depth)) && depth > 1; last = id) {
    const struct call_node *node = &tree->nodes.items[id];
    for (; last != node->parent; last = tree->nodes.items[last].parent)
      on_path[key_of(tree, kind, subject, last)]--;
    uint32_t key = key_of(tree, kind, subject, id);
    sums[key].function = key;
    add_weights(&sums[key].self, node->self);
    if (!on_path[key]++) add_weights(&sums[key].total, node->total);
  }
  for (size_t i = 1; sums && i < size; i++) {
    if (sums[i].function) sums[(*count)++] = sums[i];
  }
  return sums;
}

static bool has_nearly_all(const struct call_node *node, const struct call_node *root) {
  bool has_all = true;
  for (int side = 0; side < SIDE_COUNT; side++)
    has_all &=
        node->total.of[side] >= root->total.of[side] - root->total.of[side] / OFF_TRUNK_DIVISOR;
  return has_all;
}

uint32_t call_tree_trunk_end(const struct call_tree *tree, uint32_t root) {
  const struct call_node *nodes = tree->nodes.items;
  uint32_t end = root, last_own = 0;
  for (uint32_t next; (next = nodes[end].first_child) && has_nearly_all(&nodes[next], &nodes[root]);
       end = next)
    if (tree->functions.items[nodes[next].function].owner != OWNER_SYSTEM) last_own = next;
  return last_own ?: end;
}

// A subject counts where a stack first enters it, so that one which recurses is not its own caller.
bool call_tree_invert(struct call_tree *tree, const bool *is_subject, uint32_t max_depth) {
  AUTO_FREE struct call_node *nodes = tree->nodes.items;
  struct call_tree old = *tree;
  struct builder builder = {.tree = tree};
  memset(&tree->nodes, 0, sizeof tree->nodes);
  builder.failed = !VECTOR_PUSH(&tree->nodes, (struct call_node){0});
  bool enters = true;
  for (uint32_t depth = 0, id = 0;
       !builder.failed && (id = call_tree_next(&old, id, enters, &depth));) {
    struct weights weights = !is_subject                      ? nodes[id].self
                             : is_subject[nodes[id].function] ? nodes[id].total
                                                              : (struct weights){0};
    enters = !is_subject || !is_subject[nodes[id].function];
    if (!weights.of[SIDE_NEW] && !weights.of[SIDE_OLD]) continue;
    uint32_t node = 0;
    for (uint32_t caller = id, calls = 0; caller && (!max_depth || calls < max_depth);
         caller = nodes[caller].parent, calls++)
      node = descend(&builder, node, nodes[caller].function);
    add_weights(&tree->nodes.items[node].self, weights);
  }
  tree->group_depth = 0;
  if (builder.failed || !call_tree_finish(tree)) return false;
  tree->nodes.items->total = nodes->total;
  return true;
}
