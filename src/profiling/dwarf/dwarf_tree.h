// The ways through DWARF's tree of entries that libdw lacks: up to an entry's parent, and back to
// its declaration.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "src/base/hash_map.h"

// What the searches for parents have learned. All zeros is an empty cache.
struct dwarf_tree {
  struct hash_map scopes;  // The scopes inside each scope that was searched, by its address.
  size_t scope_count;
};

void dwarf_tree_deinit(struct dwarf_tree *tree);

// The namespace, class, function or unit that holds an entry. Blocks do not count.
bool dwarf_tree_parent(struct dwarf_tree *tree, Dwarf_Die *entry, Dwarf_Die *parent);

// The entry that declares what this one defines or is a copy of, or else this one. Only that stands
// in its true scope.
Dwarf_Die dwarf_tree_declaration(Dwarf_Die entry);
// The entry that lists a function's parameters. That is its declaration, unless its class is in a
// type unit and the declaration is only a stub. An optimized copy may lack some.
Dwarf_Die dwarf_tree_description(Dwarf_Die entry);

static inline bool dwarf_tree_is_class(int tag) {
  return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

// An attribute of an entry or of its declaration. Null if neither has it.
const char *dwarf_tree_text(Dwarf_Die *entry, unsigned attribute);
// Follows an attribute that refers to another entry. The two may be the same variable.
bool dwarf_tree_follow(Dwarf_Die *entry, unsigned attribute, Dwarf_Die *target);

// Declares `child`, and sets it to each child in turn.
#define DWARF_EACH_CHILD(child, parent)                                                            \
  for (Dwarf_Die child, *child##_at = dwarf_child(parent, &(child)) ? NULL : &(child); child##_at; \
       child##_at = dwarf_siblingof(&(child), &(child)) ? NULL : &(child))
