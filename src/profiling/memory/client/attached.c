#include "src/profiling/memory/client/attached.h"

#include <sys/mman.h>

#include "src/base/hash_map.h"
#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/sandbox.h"

enum { THREAD_SLOTS = 8192, MAX_PROBES = 8 };

struct heap_attachment attachment __attribute__((section(HEAP_ATTACH_SECTION)));

static struct thread_slot {
  _Alignas(64) _Atomic uintptr_t owner;  // Its thread pointer.
  struct client_thread thread;
} slots[THREAD_SLOTS];

// Nothing tells us of a thread's end, so after very many threads two may share a slot. They then
// share the distance to the next sample, which leaves the estimates as they are.
struct client_thread *attached_find_thread(void) {
  uintptr_t own = (uintptr_t)__builtin_thread_pointer();
  size_t first = hash_mix(own) % (THREAD_SLOTS - MAX_PROBES);
  for (struct thread_slot *slot = slots + first; slot < slots + first + MAX_PROBES; slot++) {
    uintptr_t owner = atomic_load_explicit(&slot->owner, memory_order_relaxed);
    if (owner == own || (!owner && atomic_compare_exchange_strong(&slot->owner, &owner, own)))
      return &slot->thread;
  }
  return &slots[first].thread;
}

bool attached_add_hook(const void *original, const void *wrapper, const void *symbol_value,
                       uint64_t base) {
  if (attachment.hook_count == HEAP_MAX_HOOKS) return false;
  attachment.hooks[attachment.hook_count++] = (struct heap_hook){
      (uintptr_t)original, (uintptr_t)wrapper, (uintptr_t)symbol_value, (uintptr_t)wrapper - base};
  return true;
}

// A program calls its own malloc and free directly, so we would see blocks come and not go.
static enum heap_link_state link_once(void) {
  if (!loaded_file_relocate_own()) return HEAP_LINK_LACKS_SYMBOL;
  if (client_find_obstacle()) return HEAP_LINK_FINDS_SANITIZER;
  KEEP_ERRNO;
  sandbox_trust((int)attachment.filters, attachment.forbidden_purposes);
  sandbox_link();
  regions_link();
  malloc_find_next();
  attachment.first_malloc = malloc_find_first();
  if (attachment.first_malloc == HEAP_MALLOC_IS_OURS)
    (void)(operator_new_wrap() && malloc_wrap_next());
  // Each thread's descriptor is as far from its thread pointer.
  uintptr_t distance = (uintptr_t)pthread_self() - (uintptr_t)__builtin_thread_pointer();
  stack_copy_find_layout(attachment.main_thread_pointer ? attachment.main_thread_pointer + distance
                                                        : 0);
  runtime_frames_find();
  madvise(&client, sizeof client, MADV_WIPEONFORK);
  return HEAP_LINKED;
}

static void replace_stored_pointers(void) {
  while (attachment.stored.count) {
    _Atomic uint64_t *place = at(attachment.stored.places[--attachment.stored.count]);
    uint64_t function = *place, wrapper = heap_wrapper_of(&attachment, function);
    if (wrapper) atomic_compare_exchange_strong(place, &function, wrapper);
  }
}

void attach_start(void) {
  replace_stored_pointers();
  enum heap_link_state state = attachment.state ?: link_once();
  if (state == HEAP_LINKED) client_start_attached(at(attachment.control));
  attachment.state = state;
}

// tperf restores the thread at a system call, where the kernel of arm64 will not let it set x7.
// clang-format off
__asm__(".pushsection .text; .globl attach_entry; .hidden attach_entry; .balign 16\n"
        "attach_entry:\n"
#if defined(__x86_64__)
        "jmp attach_start\n"
#else
        "stp x7, x30, [sp, -16]!; bl attach_start; ldp x7, x30, [sp], 16; ret\n"
#endif
        ".popsection");
// clang-format on
