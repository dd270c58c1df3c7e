// Counts C++'s new and delete where they do not reach malloc and free.
//
// The library must not export these operators. A program or a plug-in may replace any of them, and
// one more definition would change which replacement the loader picks. Nor does it need to, since
// the C++ runtime's call malloc. But jemalloc, tcmalloc and mimalloc define their own, so we put a
// wrapper in the place of each of those: exactly the calls that would reach it reach the wrapper.
//
// After the size or the block, an operator has up to two more words: a size, an alignment or a tag.
// Both CPUs pass them in registers, so one signature serves for all. An exception passes through
// these frames, which hold nothing.
#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/loaded_file.h"

typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

// clang-format off
#define NEW_FORMS(X) \
  X(_Znwm) X(_ZnwmRKSt9nothrow_t) X(_ZnwmSt11align_val_t) X(_ZnwmSt11align_val_tRKSt9nothrow_t) \
  X(_Znam) X(_ZnamRKSt9nothrow_t) X(_ZnamSt11align_val_t) X(_ZnamSt11align_val_tRKSt9nothrow_t)
#define DELETE_FORMS(X) \
  X(_ZdlPv) X(_ZdlPvm) X(_ZdlPvRKSt9nothrow_t) \
  X(_ZdaPv) X(_ZdaPvm) X(_ZdaPvRKSt9nothrow_t) \
  X(_ZdlPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
  X(_ZdaPvSt11align_val_t) X(_ZdaPvmSt11align_val_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define AS_INDEX(name) FORM##name,
enum { NEW_FORMS(AS_INDEX) DELETE_FORMS(AS_INDEX) FORM_COUNT };
// clang-format on

static void *originals[FORM_COUNT];  // The allocator's. Null for a form that is not wrapped.

static __attribute__((noinline)) void *counted_new(size_t size, size_t second, size_t third,
                                                   new_function *original) {
  client_make_ready();
  uint32_t generation = client_begin();
  return client_count(generation, original(size, second, third), size);
}

static __attribute__((noinline)) void counted_delete(void *block, size_t second, size_t third,
                                                     delete_function *original) {
  client_make_ready();
  client_note_free(block);
  original(block, second, third);
}

#define DEFINE_NEW(name)                                                  \
  static void *wrap##name(size_t size, size_t second, size_t third) {     \
    new_function *original = (new_function *)originals[FORM##name];       \
    return client_is_idle() ? original(size, second, third)               \
                            : counted_new(size, second, third, original); \
  }

#define DEFINE_DELETE(name)                                               \
  static void wrap##name(void *block, size_t second, size_t third) {      \
    delete_function *original = (delete_function *)originals[FORM##name]; \
    if (client_is_idle()) {                                               \
      original(block, second, third);                                     \
    } else {                                                              \
      counted_delete(block, second, third, original);                     \
    }                                                                     \
  }

NEW_FORMS(DEFINE_NEW)
DELETE_FORMS(DEFINE_DELETE)

#define AS_FORM(name) {#name, (void *)wrap##name},
static const struct {
  const char *symbol;
  void *wrapper;
} forms[FORM_COUNT] = {NEW_FORMS(AS_FORM) DELETE_FORMS(AS_FORM)};

// An allocator may give several operators, and free too, one address.
static void *choose_wrapper(const char *name, void *address) {
  for (size_t i = 0; address && i < FORM_COUNT; i++) {
    if (address == originals[i] && !strcmp(name, forms[i].symbol)) return forms[i].wrapper;
  }
  return address;
}

// Changing the allocator's symbols serves the calls that the loader binds from now on, as in a
// plug-in. Those that it has bound already are bound again.
bool operator_new_wrap(void) {
  bool is_whole = true, has_wrapped = false;
  for (struct loaded_file file = {0}; loaded_file_find_exporter("malloc", &file);) {
    for (size_t i = 0; i < FORM_COUNT; i++) {
      const ElfW(Sym) *symbol = loaded_file_find_export(&file, forms[i].symbol);
      void *original = symbol ? loaded_file_find_next(forms[i].symbol) : NULL;
      if (!loaded_file_contains(&file, original)) continue;  // Another library replaces it.
      originals[i] = original;
      is_whole &= loaded_file_replace_export(&file, symbol, forms[i].wrapper);
      has_wrapped = true;
    }
  }
  if (has_wrapped) loaded_file_rebind_all(choose_wrapper);
  return is_whole;
}
