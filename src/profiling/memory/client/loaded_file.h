// Reads and changes the dynamic symbols of the files that the loader has mapped into this process.
// The functions are for the start of a program, while that has one thread, and allocate nothing.
#pragma once

#include <link.h>
#include <stdbool.h>

struct loaded_file {
  uintptr_t base;  // What is added to the addresses in the file.
  const ElfW(Phdr) * segments;
  size_t segment_count;
};

// Calls `visit` for each file, in the order in which the loader searches them for a symbol, until
// it returns true. Returns whether it did.
bool loaded_file_each(bool (*visit)(const struct loaded_file *file, void *context), void *context);

bool loaded_file_contains(const struct loaded_file *file, const void *address);

// Returns the symbol if the file exports one of this name, in any version, or else null.
const ElfW(Sym) * loaded_file_find_export(const struct loaded_file *file, const char *name);

// The address of such a symbol. Null unless it is a function, and not an indirect one.
void *loaded_file_find_function(const struct loaded_file *file, const char *name);

// Makes later look-ups that end at this exported function give the replacement. False if the
// system forbids the change, as it may where the symbols share a page with code.
bool loaded_file_replace_export(const struct loaded_file *file, const ElfW(Sym) * symbol,
                                const void *replacement);

// Asks `choose` about each of the file's references to a symbol, giving the address that the loader
// has stored for it, and stores the answer.
void loaded_file_rebind(const struct loaded_file *file,
                        void *(*choose)(const char *name, void *address));
