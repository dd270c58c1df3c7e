// An ELF file, as far as a runtime looks into it. The helper gives a file's own addresses. The heap
// library gives all the loaded files as one, with the addresses of the process and no sections.
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "src/profiling/runtimes/list.h"

struct file_section {
  uint64_t address;
  uint64_t size;  // Zero if the file has no such section.
};

struct runtime_file {
  bool (*has_function)(const struct runtime_file *file, const char *name);
  // The address of a function or a variable, or zero. This is slower than has_function.
  uint64_t (*find_symbol)(const struct runtime_file *file, const char *name);
  struct file_section (*find_section)(const struct runtime_file *file, const char *name);
  // Null unless so many bytes are there. They last as long as the file is open.
  const void *(*read)(const struct runtime_file *file, uint64_t address, size_t bytes);
};

// Takes the address of its symbol.
static inline struct runtime_variable runtime_file_find_variable(const struct runtime_file *file,
                                                                 uint64_t address) {
  struct file_section table = file->find_section(file, ".rela.dyn");
  uint64_t symbols = file->find_section(file, ".dynsym").address;
  const uint8_t *relocations = table.size ? file->read(file, table.address, table.size) : NULL;
  for (size_t i = 0; address && relocations && i < table.size / sizeof(Elf64_Rela); i++) {
    Elf64_Rela relocation;
    memcpy(&relocation, relocations + i * sizeof relocation, sizeof relocation);
    uint64_t type = ELF64_R_TYPE(relocation.r_info);
    if (type != R_X86_64_GLOB_DAT && type != R_AARCH64_GLOB_DAT) continue;
    uint64_t symbol = symbols + ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym);
    const void *value = file->read(file, symbol + offsetof(Elf64_Sym, st_value), sizeof address);
    if (value && !memcmp(value, &address, sizeof address))
      return (struct runtime_variable){relocation.r_offset, .is_slot = true};
  }
  return (struct runtime_variable){.address = address};
}
