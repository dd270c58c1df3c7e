// Reads and changes the dynamic symbols of the files that the loader has mapped into this process.
// The functions are for the start of a program, while that has one thread, and allocate nothing. In
// an attached library they change nothing, and see only files that are never unloaded.
#pragma once

#include <link.h>
#include <stdbool.h>

static inline void *at(uintptr_t address) {
  return (void *)address;  // NOLINT(performance-no-int-to-ptr)
}

struct loaded_file {
  uintptr_t base;  // What is added to the addresses in the file.
  const ElfW(Phdr) * segments;
  size_t segment_count;
  size_t rank;                // In the loader's search for a symbol. The program's is 1.
  const ElfW(Dyn) * dynamic;  // Only if it has no `segments`.
};

// The definition that one of ours hides, or null. dlsym would do, but before glibc 2.34 it is in a
// library that the program may lack.
void *loaded_file_find_next(const char *name);

// For an attached library, before any other code. False if a function is missing.
bool loaded_file_relocate_own(void);

// As the loader was given it.
const char *loaded_file_own_path(void);

// These give the next file that exports a name, or that contains an address. `file` starts as all
// zeros, or is an earlier result. False if no further file matches.
bool loaded_file_find_exporter(const char *name, struct loaded_file *file);
bool loaded_file_find_holder(const void *address, struct loaded_file *file);

bool loaded_file_contains(const struct loaded_file *file, const void *address);

// Returns the symbol if the file exports one of this name, or else null. Of several versions, it is
// the one that a new program would get.
const ElfW(Sym) * loaded_file_find_export(const struct loaded_file *file, const char *name);

// The address of such a symbol. Null unless it is a function, and not an indirect one.
void *loaded_file_find_function(const struct loaded_file *file, const char *name);

// Makes later look-ups that end at this exported function give the replacement. False if the
// system forbids the change, as it may where the symbols share a page with code.
bool loaded_file_replace_export(const struct loaded_file *file, const ElfW(Sym) * symbol,
                                const void *replacement);

// Asks `choose` about each file's references to symbols, giving the address that the loader has
// stored for each, and stores the answer.
void loaded_file_rebind_all(void *(*choose)(const char *name, void *address));
