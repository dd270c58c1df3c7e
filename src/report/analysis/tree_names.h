// What a call tree's functions are called in text, and which of them somebody means by a word.
#pragma once

#include "src/base/error.h"
#include "src/report/analysis/call_tree.h"

enum { USUAL_NAME_BYTES = 96 };

// By a function's id, its name for a terminal. No two of one module look alike.
typedef VECTOR(char *) tree_names;

// With zero for the length, names are given whole. In a tree of only sums, a function with less
// than `least_percent` gets none. False when out of memory.
bool tree_names_init(tree_names *names, const struct call_tree *tree, size_t max_bytes,
                     double least_percent);
void tree_names_deinit(tree_names *names);

// Marks by id the functions that match best: by their whole or shown names, their names without
// parameters, the last parts of those, or a glob. A source line after a name does not count. In a
// tree that folds runtimes away, a function of the language comes before those of its runtime. The
// caller frees the array, which is null if none matches.
bool *tree_names_find(const tree_names *names, const struct call_tree *tree, const char *wanted,
                      struct error *error);

// Whether the marked functions have one name, as namesakes in several modules do.
bool tree_names_are_one(const struct call_tree *tree, const bool *is_found);

// Marks by id the locations of the functions that `wanted` names, for a view's `unfolded`: a report
// on one function must have all the stacks that it is in, also where the view folds it away. The
// caller frees the array, which is null when out of memory.
bool *tree_names_find_locations(const struct profile *profile, const struct view *view,
                                const char *wanted);
