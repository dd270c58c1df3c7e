// What a call tree's functions are called in text, and which of them somebody means by a word.
#pragma once

#include "src/report/analysis/call_tree.h"

// By a function's id, its name for a terminal. No two of one module look alike.
typedef VECTOR(char *) tree_names;

// With zero for the length, names are given whole. False when out of memory.
bool tree_names_init(tree_names *names, const struct call_tree *tree, size_t max_bytes);
void tree_names_deinit(tree_names *names);

enum name_match { MATCH_NONE, MATCH_GLOB, MATCH_LAST_PART, MATCH_BASE, MATCH_WHOLE };

// Marks by id the functions that match best: by their whole or shown names, their names without
// parameters, the last parts of those, or a glob. A source line after a name does not count. In a
// tree that folds runtimes away, a function of the language comes before those of its runtime.
enum name_match tree_names_find(const tree_names *names, const struct call_tree *tree,
                                const char *wanted, bool *is_found);
