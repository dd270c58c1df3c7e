#include "src/report/call_tree.h"

#include <stdio.h>

struct builder {
  struct call_tree *tree;
  const struct profile *profile;
  const struct view *view;
  VECTOR(uint32_t) starts;     // By location: where its functions are, or zero.
  VECTOR(uint32_t) functions;  // Lists that end with a zero.
  view_locations locations;
  struct buffer scratch[2];
  bool failed;
};

void call_tree_deinit(struct call_tree *tree) {
  interner_deinit(&tree->names);
  hash_map_deinit(&tree->children);
  VECTOR_FREE(&tree->functions);
  VECTOR_FREE(&tree->nodes);
}

static uint32_t add_function(struct builder *builder, const char *name, const char *module_name,
                             bool is_unnamed) {
  struct call_tree *tree = builder->tree;
  uint32_t module = *module_name ? interner_add(&tree->names, module_name, strlen(module_name)) : 0;
  uint32_t id = interner_add(&tree->names, name, strlen(name));
  builder->failed |= !id || !VECTOR_RESERVE(&tree->functions, tree->names.ids.highest + (size_t)1);
  if (builder->failed) return 0;
  struct call_function *function = &tree->functions.items[id];
  *function = (struct call_function){function->is_known && function->module != module ? 0 : module,
                                     is_unnamed, true};
  return id;
}

static uint32_t list_functions(struct builder *builder, uint32_t location) {
  uint32_t start = builder->functions.count;
  for (size_t i = 0, count = view_frame_count(builder->view, builder->profile, location); i < count;
       i++) {
    struct view_frame frame = view_frame_at(builder->profile, location, i, &builder->scratch[0]);
    const char *name = builder->view->by_line && *frame.file
                           ? buffer_format(&builder->scratch[1], "%s  %s:%u", frame.function,
                                           frame.file, frame.line)
                           : frame.function;
    uint32_t function = add_function(builder, name, frame.module, frame.is_unnamed);
    builder->failed |= !VECTOR_PUSH(&builder->functions, function);
  }
  builder->failed |= !VECTOR_PUSH(&builder->functions, 0);
  return builder->failed ? 0 : start;
}

static uint32_t descend(struct builder *builder, uint32_t parent, uint32_t function) {
  struct call_tree *tree = builder->tree;
  uint32_t child = tree->nodes.items[parent].latest_child;
  if (child && tree->nodes.items[child].function == function) return child;
  uint64_t key = (uint64_t)parent << 32 | function;
  child = hash_map_get_id(&tree->children, key);
  if (!child) {
    child = tree->nodes.count;
    tree->nodes.items[parent].child_count++;
    builder->failed |=
        !VECTOR_PUSH(&tree->nodes, (struct call_node){.parent = parent, .function = function}) ||
        !hash_map_put_id(&tree->children, key, child);
  }
  return tree->nodes.items[parent].latest_child = builder->failed ? 0 : child;
}

static uint32_t descend_to_task(struct builder *builder, uint32_t node, uint32_t task) {
  return descend(builder, node,
                 add_function(builder, view_task_name(builder->profile, task, &builder->scratch[0]),
                              "", false));
}

static void add_total(struct builder *builder, const struct profile_total *total, enum side side) {
  uint32_t node = 0, thread = total->key.thread;
  if (builder->view->group == GROUP_STATE) {
    node = descend(
        builder, node,
        add_function(builder, total->key.is_waiting ? "[waiting]" : "[running]", "", false));
  } else if (thread && builder->view->group) {
    node = descend_to_task(builder, node, profile_task(builder->profile, thread)->process);
  }
  if (thread && builder->view->group == GROUP_THREAD) node = descend_to_task(builder, node, thread);
  builder->failed |=
      !view_stack(builder->view, builder->profile, total->key.stack, &builder->locations);
  VECTOR_EACH (location, &builder->locations) {
    uint32_t *start = &builder->starts.items[*location];
    if (!*start) *start = list_functions(builder, *location);
    for (const uint32_t *function = builder->functions.items + *start; *function; function++)
      node = descend(builder, node, *function);
  }
  builder->tree->nodes.items[node].self.of[side] += view_weight(builder->view, total);
  builder->tree->samples[side] += total->samples;
  if (total->key.is_waiting) builder->tree->waiting.of[side] += view_weight(builder->view, total);
}

bool call_tree_add(struct call_tree *tree, const struct profile *profile, const struct view *view,
                   enum side side) {
  struct builder builder = {tree, profile, .view = view};
  const struct profile_event *event =
      view->event && !view->counts_samples ? &profile->events.items[view->event - 1] : NULL;
  snprintf(tree->unit, sizeof tree->unit, "%s",
           event ? profile_text(profile, event->name) : "samples");
  tree->is_time = event && event->is_time;
  tree->is_bytes = event && event->is_bytes;
  tree->has_old |= side == SIDE_OLD;
  builder.failed = (!tree->nodes.count && !VECTOR_PUSH(&tree->nodes, (struct call_node){0})) ||
                   !VECTOR_RESERVE(&builder.starts, profile->locations.ids.highest + (size_t)1) ||
                   !VECTOR_PUSH(&builder.functions, 0);
  VECTOR_EACH (total, &profile->totals) {
    if (!builder.failed && view_shows(view, profile, total)) add_total(&builder, total, side);
  }
  VECTOR_FREE(&builder.locations);
  VECTOR_FREE(&builder.starts);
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
  for (; node && !nodes[node].next_sibling; --*depth) node = nodes[node].parent;
  return nodes[node].next_sibling;
}

// The function under which a node is summed, or zero.
static uint32_t key_of(const struct call_tree *tree, enum sum_kind kind, uint32_t subject,
                       uint32_t id) {
  uint32_t function = tree->nodes.items[id].function,
           caller = tree->nodes.items[tree->nodes.items[id].parent].function;
  if (kind == SUM_CALLERS) return function == subject ? caller : 0;
  return kind == SUM_FUNCTIONS || caller == subject ? function : 0;
}

struct function_sum *call_tree_sum(const struct call_tree *tree, enum sum_kind kind,
                                   uint32_t subject, size_t *count) {
  size_t size = tree->names.ids.highest + (size_t)1;
  AUTO_FREE uint32_t *on_path = calloc(size, sizeof *on_path);
  struct function_sum *sums = on_path ? calloc(size, sizeof *sums) : NULL;
  *count = 0;
  for (uint32_t depth = 0, last = 0, id; sums && (id = call_tree_next(tree, last, true, &depth));
       last = id) {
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
