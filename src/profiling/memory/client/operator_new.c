// Every form of C++'s new and delete, under its mangled name. jemalloc and tcmalloc define their
// own, which never reach malloc. An exception passes through these frames, which hold nothing.
//
// After the size or the block, a form has up to two more words: a size, an alignment or a tag. Both
// CPUs pass them in registers, so one signature serves for all.
#include <dlfcn.h>

#include "src/profiling/memory/client/client.h"

typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

struct form {
  const char *symbol;
  bool is_aligned;
  void *next;  // Null if the program started with no C++ runtime.
};

// clang-format off
#define NEW_FORMS(X) \
  X(_Znwm, false) X(_ZnwmRKSt9nothrow_t, false) \
  X(_Znam, false) X(_ZnamRKSt9nothrow_t, false) \
  X(_ZnwmSt11align_val_t, true) X(_ZnwmSt11align_val_tRKSt9nothrow_t, true) \
  X(_ZnamSt11align_val_t, true) X(_ZnamSt11align_val_tRKSt9nothrow_t, true)
#define DELETE_FORMS(X) \
  X(_ZdlPv, false) X(_ZdlPvm, false) X(_ZdlPvRKSt9nothrow_t, false) \
  X(_ZdaPv, false) X(_ZdaPvm, false) X(_ZdaPvRKSt9nothrow_t, false) \
  X(_ZdlPvSt11align_val_t, true) X(_ZdlPvmSt11align_val_t, true) \
  X(_ZdlPvSt11align_val_tRKSt9nothrow_t, true) \
  X(_ZdaPvSt11align_val_t, true) X(_ZdaPvmSt11align_val_t, true) \
  X(_ZdaPvSt11align_val_tRKSt9nothrow_t, true)

#define AS_INDEX(name, is_aligned) FORM##name,
#define AS_FORM(name, is_aligned) {#name, is_aligned, NULL},
enum { NEW_FORMS(AS_INDEX) DELETE_FORMS(AS_INDEX) };
static struct form forms[] = {NEW_FORMS(AS_FORM) DELETE_FORMS(AS_FORM)};
// clang-format on

void operator_new_find_next(void) {
  for (size_t i = 0; i < COUNT_OF(forms) && (!i || forms[0].next); i++)
    forms[i].next = dlsym(RTLD_NEXT, forms[i].symbol);
  dlerror();  // A failure here is not the program's to see.
}

// A runtime that came with a plug-in is visible only from there. It is needed when memory has run
// out, to call the handler and to throw.
static new_function *find_runtime(const struct form *form, const void *caller) {
  Dl_info place = {0};
  dladdr(caller, &place);
  const char *files[] = {place.dli_fname, "libstdc++.so.6", "libc++abi.so.1"};
  for (size_t i = 0; i < COUNT_OF(files); i++) {
    void *library = files[i] ? dlopen(files[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = library ? dlsym(library, form->symbol) : NULL;
    if (library) dlclose(library);
    Dl_info found, own;
    if (function && dladdr(function, &found) && dladdr(forms, &own) &&
        found.dli_fbase != own.dli_fbase) {
      return (new_function *)function;
    }
  }
  return NULL;
}

static void *new_from_malloc(const struct form *form, const void *caller, size_t size,
                             size_t second, size_t third) {
  void *block = NULL;
  if (!form->is_aligned) {
    block = malloc(size ?: 1);
  } else if (posix_memalign(&block, MAX(second, sizeof block), size ?: 1)) {
    block = NULL;
  }
  if (block) return block;
  new_function *runtime = find_runtime(form, caller);
  if (!runtime && !strstr(form->symbol, "nothrow")) abort();
  return runtime ? runtime(size, second, third) : NULL;
}

static __attribute__((noinline)) void *counted_new(size_t size, size_t second, size_t third,
                                                   const struct form *form, const void *caller) {
  client_is_ready();
  uint32_t generation = client_begin();
  return client_count(generation,
                      form->next ? ((new_function *)form->next)(size, second, third)
                                 : new_from_malloc(form, caller, size, second, third),
                      size);
}

static __attribute__((noinline)) void counted_delete(void *block, size_t second, size_t third,
                                                     const struct form *form) {
  client_is_ready();
  if (form->next) {
    client_note_free(block);
    ((delete_function *)form->next)(block, second, third);
  } else {
    free(block);
  }
}

#define DEFINE_NEW(name, is_aligned)                                                              \
  EXPORTED new_function name;                                                                     \
  void *name(size_t size, size_t second, size_t third) {                                          \
    const struct form *form = &forms[FORM##name];                                                 \
    if (client_is_idle() && form->next) return ((new_function *)form->next)(size, second, third); \
    return counted_new(size, second, third, form, __builtin_return_address(0));                   \
  }

#define DEFINE_DELETE(name, is_aligned)                      \
  EXPORTED delete_function name;                             \
  void name(void *block, size_t second, size_t third) {      \
    const struct form *form = &forms[FORM##name];            \
    if (client_is_idle() && form->next) {                    \
      ((delete_function *)form->next)(block, second, third); \
    } else {                                                 \
      counted_delete(block, second, third, form);            \
    }                                                        \
  }

NEW_FORMS(DEFINE_NEW)
DELETE_FORMS(DEFINE_DELETE)
