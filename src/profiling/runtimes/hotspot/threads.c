#include "src/profiling/runtimes/hotspot/threads.h"

#include <stdio.h>

#include "src/base/vector.h"
#include "src/profiling/runtimes/hotspot/objects.h"

struct java_thread {
  uint64_t address, object;
  pid_t tid;
};

struct listing {
  struct loaded_library library;
  struct inspection *inspection;
  struct vm_layout layout;
  struct java_heap heap;
  VECTOR(struct java_thread) threads;
};

static uint64_t find_variable(const struct loaded_library *library, const char *name) {
  const struct inspection_request *request =
      &((const struct listing *)library)->inspection->request;
  for (size_t i = 0; vm_layout_variables[i]; i++) {
    if (!strcmp(vm_layout_variables[i], name))
      return request->layout.words[FIRST_VARIABLE_WORD + i] + request->bias;
  }
  return 0;
}

static uint64_t field_of(const struct listing *listing, uint64_t object, struct vm_field field) {
  return vm_read(listing->library.memory, object, field);
}

static bool add_thread(struct listing *listing, uint64_t address) {
  const struct vm_layout *layout = &listing->layout;
  struct java_thread thread = {
      address, java_heap_handle(&listing->heap, address + layout->thread_object.offset),
      (pid_t)field_of(listing, field_of(listing, address, layout->thread_system),
                      layout->system_id)};
  return thread.tid > 0 && listing->threads.count < MAX_INSPECTED_THREADS &&
         VECTOR_PUSH(&listing->threads, thread);
}

// Version 11 links its threads, and later ones have an array.
static void find_threads(struct listing *listing) {
  const struct vm_layout *layout = &listing->layout;
  uint64_t list = field_of(listing, 0, layout->thread_list);
  uint64_t items = field_of(listing, list, layout->list_items);
  uint64_t count = field_of(listing, list, layout->list_length);
  for (uint64_t i = 0; i < MIN(count, MAX_INSPECTED_THREADS); i++)
    add_thread(listing, inspection_word(listing->inspection, items + 8 * i));
  uint64_t thread = count ? 0 : field_of(listing, 0, layout->first_thread);
  while (thread && add_thread(listing, thread))
    thread = field_of(listing, thread, layout->thread_next);
}

// The top of a thread's stack of locks counts from the start of the thread.
static bool has_on_lock_stack(const struct listing *listing, uint64_t thread, uint64_t object) {
  enum { MAX_LOCKS = 8 };
  const struct vm_layout *layout = &listing->layout;
  uint64_t locks = thread + layout->thread_locks.offset;
  uint64_t first = locks + layout->locks_first.offset;
  uint64_t end = MIN(thread + field_of(listing, locks, layout->locks_top), first + 8 * MAX_LOCKS);
  for (uint64_t at = first; object && at < end; at += 8)
    if (inspection_word(listing->inspection, at) == object) return true;
  return false;
}

// A monitor names its owner by an id from version 24, and before that by its JavaThread. One that
// was inflated under its owner has only an address on that thread's stack, or no owner at all.
static bool owns_monitor(const struct listing *listing, uint64_t thread, uint64_t monitor) {
  enum { ANONYMOUS = 1 };
  const struct vm_layout *layout = &listing->layout;
  uint64_t owner = field_of(listing, monitor, layout->monitor_owner);
  if (!owner) return false;
  if (layout->thread_owner_id.bytes && owner != ANONYMOUS)
    return owner == field_of(listing, thread, layout->thread_owner_id);
  uint64_t place =
      owner == ANONYMOUS ? field_of(listing, monitor, layout->monitor_stack_lock) : owner;
  if (!place)
    return has_on_lock_stack(
        listing, thread, java_heap_handle(&listing->heap, monitor + layout->monitor_object.offset));
  return place == thread || field_of(listing, thread, layout->thread_stack_end) - place <
                                field_of(listing, thread, layout->thread_stack_bytes);
}

static void name_lock(const struct listing *listing, const char *prefix, uint64_t object,
                      struct thread_record *record) {
  char name[MAX_FULL_NAME_BYTES / 2];
  java_object_class_name(&listing->heap, object, name, sizeof name);
  snprintf(record->lock, sizeof record->lock, "%s%s", prefix, *name ? name : "object");
}

static void find_owner(const struct listing *listing, const struct java_thread *thread,
                       struct thread_record *record) {
  const struct java_heap *heap = &listing->heap;
  uint64_t monitor = field_of(listing, thread->address, listing->layout.thread_monitor);
  uint64_t blocker = java_object_field(heap, thread->object, "java/lang/Thread", "parkBlocker");
  uint64_t holder =
      java_object_field(heap, blocker, "java/util/concurrent/locks/AbstractOwnableSynchronizer",
                        "exclusiveOwnerThread");
  if (!monitor && !holder) return;
  VECTOR_EACH (other, &listing->threads) {
    if (monitor ? owns_monitor(listing, other->address, monitor) : other->object == holder)
      record->owner = other->tid;
  }
  if (!monitor) return name_lock(listing, "a ", blocker, record);
  name_lock(listing, "the monitor of a ",
            java_heap_handle(heap, monitor + listing->layout.monitor_object.offset), record);
}

void hotspot_threads_list(struct inspection *inspection) {
  struct listing listing = {{&inspection->memory, find_variable}, .inspection = inspection};
  if (!vm_layout_read(&listing.layout, &listing.library)) return;
  listing.heap = java_heap_open(&inspection->memory, &listing.layout);
  find_threads(&listing);
  VECTOR_EACH (thread, &listing.threads) {
    struct thread_record record = {.tid = thread->tid};
    AUTO_BUFFER struct buffer name = {0};
    java_object_append_text(
        &listing.heap, java_object_field(&listing.heap, thread->object, "java/lang/Thread", "name"),
        sizeof record.name, &name);
    if (inspection->request.wants_owners) find_owner(&listing, thread, &record);
    inspection_add_thread(inspection, record, &name);
  }
  VECTOR_FREE(&listing.threads);
}
