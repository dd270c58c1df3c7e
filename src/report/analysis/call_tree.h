// The stacks of a view, merged by the names of their functions. A diff has both of its profiles in
// one tree. All zeros is an empty tree.
#pragma once

#include "src/report/analysis/frame_owners.h"

enum side { SIDE_NEW, SIDE_OLD, SIDE_COUNT };

struct weights {
  uint64_t of[SIDE_COUNT];
};

// Node zero is the root, and a parent comes before its children.
struct call_node {
  uint32_t parent;
  uint32_t function;
  uint32_t first_child;  // The heaviest. Zero if there is none.
  uint32_t next_sibling;
  uint32_t child_count;
  uint32_t latest_child;  // The child that the last stack went through. The next often does too.
  struct weights self;
  struct weights total;
};

struct call_function {
  uint32_t module;  // Zero if it is in several, or in none.
  bool is_unnamed;
  bool is_known;  // False for an id that only names a module or a file.
  bool is_language;
  bool is_runtime;
  bool is_start_up;
  bool is_partly_folded;  // The view hides this function in stacks of a language.
  uint8_t owner;          // A frame_owner. Only a view for people tells.
  bool is_label;          // The name of a group or of a row of columns, and not a function.
  // For one line of a function. `base` is that function, if the view has `links_lines`.
  uint32_t base, file, line;
};

struct function_sum {
  uint32_t function;
  struct weights self;
  struct weights total;  // A stack counts once, however often it recurses.
};

struct call_tree {
  // Of functions, modules and files. A view for people appends a zero and the module to a
  // function's.
  struct interner names;
  VECTOR(struct call_function) functions;
  VECTOR(struct call_node) nodes;
  struct hash_map children;
  // Of each function, if the view wants only these. Then each node has its true total, but has the
  // weight of the nodes that were left out as its own.
  VECTOR(struct function_sum) sums;
  VECTOR(uint32_t) leaves;  // By total, for the profile that was added last: its stack's last node.
  uint64_t samples[SIDE_COUNT];
  struct weights waiting, of_tasks;  // Parts of the whole.
  bool is_time;                      // Whether weights are nanoseconds.
  bool is_bytes;
  bool has_old;
  bool folds_runtimes;
  uint32_t group_depth;  // How many labels lead to each stack.
  char unit[64];         // What is counted: "samples", or the event's name.
};

void call_tree_deinit(struct call_tree *tree);  // Leaves an empty tree.
#define AUTO_CALL_TREE __attribute__((cleanup(call_tree_deinit)))

// Add each profile, and then finish the tree, which sums and sorts it. False when out of memory.
bool call_tree_add(struct call_tree *tree, const struct profile *profile, const struct view *view,
                   enum side side);
// That has done this for its own view.
void call_tree_take_unit(struct call_tree *tree, const struct profile *profile,
                         const struct view *view);
bool call_tree_finish(struct call_tree *tree);

// The function of a frame, in a tree that was made with this view and no lines. Zero if it has
// none.
uint32_t call_tree_find(const struct call_tree *tree, const struct view *view,
                        struct named_frame frame);

static inline const char *call_tree_name(const struct call_tree *tree, uint32_t id) {
  return id ? (const char *)interner_get(&tree->names, id)->bytes : "";
}

// The function that a line is of, if the view links them. Otherwise `id` itself.
static inline uint32_t call_tree_base(const struct call_tree *tree, uint32_t id) {
  return tree->functions.items[id].base ?: id;
}

static inline double percent_of(uint64_t part, uint64_t whole) {
  return whole ? 100.0 * (double)part / (double)whole : 0;
}

static inline double call_tree_percent(const struct call_tree *tree, struct weights weights,
                                       enum side side) {
  return percent_of(weights.of[side], tree->nodes.items->total.of[side]);
}

static inline double call_tree_larger_percent(const struct call_tree *tree,
                                              struct weights weights) {
  return MAX(call_tree_percent(tree, weights, SIDE_NEW),
             call_tree_percent(tree, weights, SIDE_OLD));
}

// The node after this one, depth first, or zero at the end. The walk keeps `depth` up to date, and
// climbs no higher than where that is zero.
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool enters, uint32_t *depth);

enum sum_kind { SUM_FUNCTIONS, SUM_CALLERS, SUM_CALLEES };

// Sums every function below a node, or the calls to or from `subject`. The caller frees the array,
// which is null when out of memory.
struct function_sum *call_tree_sum(const struct call_tree *tree, uint32_t root, enum sum_kind kind,
                                   uint32_t subject, size_t *count);

// The trunk is the chain of calls through which nearly all the weight below `root` passes. Returns
// its last node, but none inside a standard library that the program called. The result may be
// `root`.
uint32_t call_tree_trunk_end(const struct call_tree *tree, uint32_t root);

// Turns a finished tree round, so that a node's children are its callers, up to a depth unless that
// is zero. The new roots are the functions that have weight of their own, or those that
// `is_subject` marks by id. False when out of memory.
bool call_tree_invert(struct call_tree *tree, const bool *is_subject, uint32_t max_depth);
