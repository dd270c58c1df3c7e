#include "src/profiling/common/interner.h"

#include <string.h>

enum { FIRST_SLOTS = 16, KEPT_SLOTS = 1024 };  // With no more than the second, it never shrinks.

// The slot that has the value, or the free one where it belongs. There must be slots.
static struct interner_slot *slot_of(const struct interner *interner, uint32_t hash,
                                     const void *value, size_t size) {
  for (size_t index = hash;; index++) {
    struct interner_slot *slot = &interner->slots[index & (interner->slot_count - 1)];
    if (!slot->id) return slot;
    if (slot->hash != hash) continue;
    const struct interned *entry = interner_get(interner, slot->id);
    if (entry->size == size && !memcmp(entry->bytes, value, size)) return slot;
  }
}

static bool resize(struct interner *interner, size_t count) {
  struct interner_slot *slots = hash_allocate_slots(count, sizeof *slots);
  if (!slots) return false;
  for (size_t i = 0; i < interner->slot_count; i++) {
    if (!interner->slots[i].id) continue;
    size_t index = interner->slots[i].hash;
    while (slots[index & (count - 1)].id) index++;
    slots[index & (count - 1)] = interner->slots[i];
  }
  free(interner->slots);
  interner->slots = slots;
  interner->slot_count = count;
  return true;
}

uint32_t interner_find(const struct interner *interner, const void *value, size_t size) {
  return interner->count ? slot_of(interner, hash_bytes(value, size), value, size)->id : 0;
}

static uint32_t add(struct interner *interner, const void *value, size_t size, bool is_kept) {
  uint32_t hash = hash_bytes(value, size);
  uint32_t id = interner->count ? slot_of(interner, hash, value, size)->id : 0;
  if (id) return interner_retain(interner, id);
  if (!VECTOR_RESERVE(&interner->by_id, interner->ids.highest + (size_t)2) ||
      (4 * interner->count >= 3 * interner->slot_count &&
       !resize(interner, 2 * interner->slot_count ?: FIRST_SLOTS)))
    return 0;
  size_t bytes = sizeof(struct interned) + size + 1;
  struct interned *entry = is_kept ? arena_take(&interner->kept, bytes) : malloc(bytes);
  if (!entry) return 0;
  *entry = (struct interned){hash, 1, size};
  *(uint8_t *)mempcpy(entry->bytes, value, size) = 0;
  id = id_pool_take(&interner->ids);
  interner->by_id.items[id] = entry;
  *slot_of(interner, hash, value, size) = (struct interner_slot){hash, id};
  interner->count++;
  return id;
}

uint32_t interner_add(struct interner *interner, const void *value, size_t size) {
  return add(interner, value, size, false);
}

uint32_t interner_keep(struct interner *interner, const void *value, size_t size) {
  return add(interner, value, size, true);
}

// Later slots move back into the hole, so that no search stops short of them.
static void free_slot(struct interner *interner, uint32_t hash, uint32_t id) {
  struct interner_slot *slots = interner->slots;
  size_t mask = interner->slot_count - 1, hole = hash & mask;
  while (slots[hole].id != id) hole = (hole + 1) & mask;
  for (size_t next = (hole + 1) & mask; slots[next].id; next = (next + 1) & mask) {
    if (((next - slots[next].hash) & mask) < ((next - hole) & mask)) continue;
    slots[hole] = slots[next];
    hole = next;
  }
  slots[hole].id = 0;
}

void interner_release(struct interner *interner, uint32_t id) {
  struct interned *entry = id ? interner_get(interner, id) : NULL;
  if (!entry || --entry->references) return;
  free_slot(interner, entry->hash, id);
  interner->by_id.items[id] = NULL;
  id_pool_give_back(&interner->ids, id);
  free(entry);
  if (!--interner->count) interner_deinit(interner);
  if (interner->slot_count > KEPT_SLOTS && 16 * interner->count < interner->slot_count)
    resize(interner, interner->slot_count / 4);
}

void interner_deinit(struct interner *interner) {
  for (size_t id = 0; !interner->kept.newest && id < interner->by_id.capacity; id++)
    free(interner->by_id.items[id]);
  arena_deinit(&interner->kept);
  free(interner->slots);
  VECTOR_FREE(&interner->by_id);
  id_pool_deinit(&interner->ids);
  *interner = (struct interner){0};
}
