#include "src/profiling/elf/elf_symbols.h"

#include "src/base/cursor.h"
#include "src/profiling/elf/plt_stubs.h"

enum { HIDDEN_VERSION = 0x8000 };

struct table {
  struct elf_bytes symbols;
  struct elf_bytes names;
  struct elf_bytes versions;
  bool is_exported;
};

// Where the code section of a symbol ends, or zero if it is in none.
static uint64_t code_end(const struct elf_file *file, const Elf64_Sym *symbol) {
  GElf_Shdr header;
  Elf_Scn *section = elf_getscn(file->elf, symbol->st_shndx);
  bool is_code = section && gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR);
  return is_code ? header.sh_addr + header.sh_size : 0;
}

static enum symbol_binding binding_of(const Elf64_Sym *symbol, const char *suffix,
                                      uint16_t version) {
  if ((version & HIDDEN_VERSION) || (suffix[0] == '@' && suffix[1] != '@')) return SYMBOL_OBSOLETE;
  if (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL) return SYMBOL_LOCAL;
  return ELF64_ST_BIND(symbol->st_info) == STB_WEAK ? SYMBOL_WEAK : SYMBOL_GLOBAL;
}

static bool read_symbol(const struct elf_file *file, struct cursor *symbols, Elf64_Sym *symbol) {
  if (file->header.e_ident[EI_CLASS] == ELFCLASS64)
    return cursor_read(symbols, symbol, sizeof *symbol);
  Elf32_Sym small;
  cursor_read(symbols, &small, sizeof small);
  Elf32_Addr thumb_bit = file->header.e_machine == EM_ARM;
  *symbol = (Elf64_Sym){
      small.st_name, small.st_info, small.st_other, small.st_shndx, small.st_value & ~thumb_bit,
      small.st_size};
  return !symbols->failed;
}

static void collect(const struct elf_file *file, const struct table *table,
                    struct symbol_collector *collector) {
  const char *names = (const char *)table->names.data;
  if (!names || !table->names.size || names[table->names.size - 1]) return;
  struct cursor symbols = cursor_over(table->symbols.data, table->symbols.size);
  struct cursor versions = cursor_over(table->versions.data, table->versions.size);
  // Only if no local function was stripped does a symbol reach as far as the next.
  bool has_locals = false;
  for (Elf64_Sym symbol; read_symbol(file, &symbols, &symbol);) {
    uint16_t version = cursor_u16(&versions);
    int type = ELF64_ST_TYPE(symbol.st_info);
    has_locals |= type == STT_FUNC && ELF64_ST_BIND(symbol.st_info) == STB_LOCAL && !symbol.st_size;
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= table->names.size) continue;
    const char *name = names + symbol.st_name;
    if (table->is_exported && type == STT_OBJECT)
      symbol_collector_add_data(collector, symbol.st_value, name);
    bool is_label = type == STT_NOTYPE && name[0] != '$' && name[0] != '.';
    if (type != STT_FUNC && type != STT_GNU_IFUNC && !(is_label && code_end(file, &symbol))) {
      continue;
    }
    size_t length = strcspn(name, "@");
    uint64_t limit = has_locals && !symbol.st_size ? code_end(file, &symbol) : 0;
    symbol_collector_add(
        collector, (struct symbol_candidate){symbol.st_value, symbol.st_size, limit, name, length,
                                             binding_of(&symbol, name + length, version)});
  }
}

// The dynamic segment does not say how many symbols there are, but its hash tables do.
static uint64_t count_dynamic_symbols(const struct elf_file *file) {
  uint64_t address = elf_file_dynamic(file, DT_HASH);
  if (address) {
    struct elf_bytes hash = elf_file_loaded(file, address, 8);
    struct cursor cursor = cursor_at(hash.data, hash.size, 4);
    return cursor_u32(&cursor);
  }
  address = elf_file_dynamic(file, DT_GNU_HASH);
  struct elf_bytes hash = elf_file_loaded(file, address, address ? 64 * MIB : 0);
  struct cursor cursor = cursor_over(hash.data, hash.size);
  uint32_t buckets = cursor_u32(&cursor), first = cursor_u32(&cursor), last = 0;
  uint32_t filter_words = cursor_u32(&cursor);
  cursor_take(&cursor, 4 + UINT64_C(8) * filter_words);
  for (uint32_t i = 0; i < buckets && !cursor.failed; i++) {
    uint32_t bucket = cursor_u32(&cursor);
    last = MAX(last, bucket);
  }
  if (last < first) return 0;
  cursor_take_array(&cursor, last - first, 4);
  while (!(cursor_u32(&cursor) & 1) && !cursor.failed) last++;
  return cursor.failed ? 0 : last + UINT64_C(1);
}

static struct table dynamic_table(const struct elf_file *file) {
  struct table table = {elf_file_section(file, ".dynsym"), elf_file_section(file, ".dynstr"),
                        elf_file_section(file, ".gnu.version"), true};
  if (table.symbols.data) return table;
  uint64_t count = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? count_dynamic_symbols(file) : 0;
  if (!count) return table;
  table.symbols =
      elf_file_loaded(file, elf_file_dynamic(file, DT_SYMTAB), count * sizeof(Elf64_Sym));
  table.names =
      elf_file_loaded(file, elf_file_dynamic(file, DT_STRTAB), elf_file_dynamic(file, DT_STRSZ));
  return table;
}

static struct table full_table(const struct elf_file *file) {
  return (struct table){elf_file_section(file, ".symtab"),
                        .names = elf_file_section(file, ".strtab")};
}

static uint64_t find(const struct elf_file *file, struct table table, const char *name) {
  size_t bytes = strlen(name) + 1;
  struct cursor symbols = cursor_over(table.symbols.data, table.symbols.size);
  for (Elf64_Sym symbol; table.names.data && read_symbol(file, &symbols, &symbol);) {
    if (symbol.st_shndx != SHN_UNDEF && symbol.st_name + bytes <= table.names.size &&
        !memcmp(table.names.data + symbol.st_name, name, bytes))
      return symbol.st_value;
  }
  return 0;
}

uint64_t elf_symbols_find(const struct elf_file *file, const char *name) {
  if (!file->elf) return 0;
  return find(file, dynamic_table(file), name) ?: find(file, full_table(file), name);
}

void elf_symbols_collect(const struct elf_file *file, struct symbol_collector *collector) {
  if (!file->elf) return;
  struct table full = full_table(file);
  collect(file, &full, collector);
  struct table dynamic = dynamic_table(file);
  collect(file, &dynamic, collector);
  plt_stubs_collect(file, collector);
}
