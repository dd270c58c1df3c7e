#include "src/profiling/dwarf/dwarf_tree.h"

#include "src/base/buffer.h"

enum {
  MAX_NESTING = 128,
  MAX_REFERENCES = 16,       // From a copy to its declaration. A compiler needs three.
  MAX_SCOPES = 1000 * 1000,  // 40 MB. Then all are forgotten, and found again when needed.
};

// The entries inside it lie between its own address and `end`.
struct scope {
  Dwarf_Die entry;
  uintptr_t end;
};

struct scope_list {
  size_t count;
  struct scope items[];
};

void dwarf_tree_deinit(struct dwarf_tree *tree) {
  hash_map_free_all(&tree->scopes);
  tree->scope_count = 0;
}

static const struct scope_list *scopes_in(struct dwarf_tree *tree, Dwarf_Die *parent) {
  const struct scope_list *known = hash_map_get(&tree->scopes, (uintptr_t)parent->addr);
  if (known) return known;
  if (tree->scope_count > MAX_SCOPES) dwarf_tree_deinit(tree);
  AUTO_BUFFER struct buffer list = {0};
  size_t count = 0;
  buffer_append(&list, &count, sizeof count);
  Dwarf_Die next;
  for (bool is_last = dwarf_child(parent, &next); !is_last;) {
    struct scope scope = {.entry = next};
    is_last = dwarf_siblingof(&scope.entry, &next);
    scope.end = is_last ? UINTPTR_MAX : (uintptr_t)next.addr;
    if (dwarf_haschildren(&scope.entry) > 0) count += buffer_append(&list, &scope, sizeof scope);
  }
  if (list.failed) return NULL;
  memcpy(list.data, &count, sizeof count);
  tree->scope_count += count + 1;
  hash_map_put_copy(&tree->scopes, (uintptr_t)parent->addr, list.data, list.size);
  return hash_map_get(&tree->scopes, (uintptr_t)parent->addr);
}

static int compare_to_scope(const void *address, const void *item) {
  const struct scope *scope = item;
  return (uintptr_t)address <= (uintptr_t)scope->entry.addr ? -1 : (uintptr_t)address >= scope->end;
}

bool dwarf_tree_parent(struct dwarf_tree *tree, Dwarf_Die *entry, Dwarf_Die *parent) {
  const void *address = entry->addr;
  Dwarf_Die at;
  if (!dwarf_diecu(entry, &at, NULL, NULL)) return false;
  for (int depth = 0; depth < MAX_NESTING; depth++) {
    if (dwarf_tag(&at) != DW_TAG_lexical_block) *parent = at;
    const struct scope_list *list = scopes_in(tree, &at);
    if (!list) return false;
    const struct scope *inner =
        bsearch(address, list->items, list->count, sizeof *list->items, compare_to_scope);
    if (!inner) return true;
    at = inner->entry;
  }
  return false;
}

// From a copy to its original, or from a definition to its declaration.
static bool step_back(Dwarf_Die *entry) {
  Dwarf_Attribute attribute;
  Dwarf_Die target;
  if (!dwarf_formref_die(dwarf_attr(entry, DW_AT_abstract_origin, &attribute), &target) &&
      !dwarf_formref_die(dwarf_attr(entry, DW_AT_specification, &attribute), &target)) {
    return false;
  }
  *entry = target;
  return true;
}

Dwarf_Die dwarf_tree_declaration(Dwarf_Die entry) {
  for (int i = 0; i < MAX_REFERENCES && step_back(&entry);) i++;
  return entry;
}

Dwarf_Die dwarf_tree_description(Dwarf_Die entry) {
  Dwarf_Die best = entry;
  for (int i = 0; i < MAX_REFERENCES && step_back(&entry); i++) {
    if (dwarf_haschildren(&entry) > 0) best = entry;
  }
  return best;
}

const char *dwarf_tree_text(Dwarf_Die *entry, unsigned attribute) {
  Dwarf_Attribute value;
  return dwarf_formstring(dwarf_attr_integrate(entry, attribute, &value));
}

bool dwarf_tree_follow(Dwarf_Die *entry, unsigned attribute, Dwarf_Die *target) {
  Dwarf_Attribute value;
  return dwarf_formref_die(dwarf_attr_integrate(entry, attribute, &value), target);
}
