#include "src/profiling/memory/client/loaded_file.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "src/base/macros.h"
#include "src/profiling/memory/client/attached.h"
#include "src/profiling/memory/relocations.h"

static const ElfW(Phdr) *
    find_segment(const struct loaded_file *file, uint32_t type, uintptr_t address) {
  for (size_t i = 0; i < file->segment_count; i++) {
    const ElfW(Phdr) *segment = &file->segments[i];
    if (segment->p_type == type && address - file->base - segment->p_vaddr < segment->p_memsz)
      return segment;
  }
  return NULL;
}

bool loaded_file_contains(const struct loaded_file *file, const void *address) {
  return find_segment(file, PT_LOAD, (uintptr_t)address);
}

// Zero if the file has no such entry.
static uintptr_t dynamic_value(const struct loaded_file *file, int64_t tag) {
  const ElfW(Dyn) *entry = file->dynamic;
  for (size_t i = 0; i < file->segment_count; i++)
    if (file->segments[i].p_type == PT_DYNAMIC) entry = at(file->base + file->segments[i].p_vaddr);
  while (entry && entry->d_tag && entry->d_tag != tag) entry++;
  return entry && entry->d_tag ? entry->d_un.d_val : 0;
}

// glibc's loader has added the base to these entries, unless they are read-only.
static const void *dynamic_table(const struct loaded_file *file, int64_t tag) {
  uintptr_t address = dynamic_value(file, tag);
  return at(address && address < file->base ? file->base + address : address);
}

// Symbols are chained in lists, by the hash of their names. Returns where this name's list starts,
// or zero. `hashes` gets a word for each symbol, in which the lowest bit marks the end of a list.
static uint32_t find_gnu_chain(const uint32_t *table, const char *name, const uint32_t **hashes) {
  uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2], hash = 5381;
  const uint32_t *buckets = table + 4 + filter_words * (sizeof(ElfW(Addr)) / sizeof *table);
  for (; *name; name++) hash = hash * 33 + (uint8_t)*name;
  *hashes = buckets + bucket_count - first_hashed;
  return bucket_count ? buckets[hash % bucket_count] : 0;
}

// A sanitizer that is starting calls us before its own strcmp works.
static bool is_same_name(const char *left, const char *right) {
  for (; *left && *left == *right; right++) left++;
  return *left == *right;
}

const ElfW(Sym) * loaded_file_find_export(const struct loaded_file *file, const char *name) {
  enum { OLD_VERSION = 0x8000 };
  const ElfW(Sym) *symbols = dynamic_table(file, DT_SYMTAB);
  const char *names = dynamic_table(file, DT_STRTAB);
  const uint32_t *gnu_table = dynamic_table(file, DT_GNU_HASH), *hashes = NULL;
  const ElfW(Versym) *versions = dynamic_table(file, DT_VERSYM);
  const uint32_t *old_table = dynamic_table(file, DT_HASH);
  uint32_t first = 0, end = 0;
  if (gnu_table) {
    first = end = find_gnu_chain(gnu_table, name, &hashes);
    while (first && !(hashes[end++] & 1)) continue;
  } else if (old_table) {
    end = old_table[1];  // The count of all symbols.
  }
  const ElfW(Sym) *found = NULL;
  for (uint32_t i = first; i < end; i++) {
    if (symbols[i].st_shndx != SHN_UNDEF && is_same_name(names + symbols[i].st_name, name) &&
        (!found || (versions && !(versions[i] & OLD_VERSION))))
      found = &symbols[i];
  }
  return found;
}

// Hidden symbols need no relocation.
extern const char own_header[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-redundant-declaration)
extern ElfW(Dyn) _DYNAMIC[] __attribute__((visibility("hidden")));

// Each loader keeps a list of its files for debuggers. The second name is musl's.
#pragma weak _r_debug
extern struct r_debug *musl_debug __asm__("_dl_debug_addr") __attribute__((weak));

static const struct link_map *find_own_link(void) {
  const struct link_map *link = (&_r_debug ? &_r_debug : musl_debug)->r_map;
  while (link->l_ld != _DYNAMIC) link = link->l_next;
  return link;
}

const char *loaded_file_own_path(void) { return find_own_link()->l_name; }

// An attached library may not take the loader's lock. So it keeps to the files up to the C library
// and the loader, which came with the program.
struct lasting_walk {
  const struct link_map *link;
  bool has_libc, has_loader;
};

static const struct link_map *next_lasting(struct lasting_walk *walk) {
  const struct r_debug *loader = at(attachment.loader);
  if (walk->has_libc && walk->has_loader) return NULL;
  const struct link_map *link = walk->link = walk->link ? walk->link->l_next : loader->r_map;
  if (!link) return NULL;
  walk->has_loader |= link->l_addr == loader->r_ldbase;
  walk->has_libc |= !!loaded_file_find_export(
      &(struct loaded_file){link->l_addr, .dynamic = link->l_ld}, "gnu_get_libc_version");
  return link;
}

static uint64_t hardware_abilities;

// An indirect function returns the address of the one that suits the CPU. The vDSO has namesakes
// of the C library's functions, and no path.
static void *find_in(const struct link_map *link, const char *name) {
  const ElfW(Sym) *symbol =
      loaded_file_find_export(&(struct loaded_file){link->l_addr, .dynamic = link->l_ld}, name);
  if (!symbol || (link->l_name[0] == 'l' && is_same_name(link->l_name, "linux-vdso.so.1")))
    return NULL;
  void *address = at(link->l_addr + symbol->st_value);
  if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC) return address;
  return ((void *(*)(uint64_t))address)(attachment.loader ? hardware_abilities
                                                          : getauxval(AT_HWCAP));
}

void *loaded_file_find_next(const char *name) {
  struct lasting_walk walk = {0};
  void *address = NULL;
  const struct link_map *link = attachment.loader ? NULL : find_own_link();
  while (!address && (link = attachment.loader ? next_lasting(&walk) : link->l_next))
    address = find_in(link, name);
  return address;
}

// The offset of our thread-local storage is left out, since an attached library uses none.
static bool relocate_table(const struct loaded_file *own, int64_t table_tag, int64_t size_tag) {
  const ElfW(Sym) *symbols = dynamic_table(own, DT_SYMTAB);
  const char *names = dynamic_table(own, DT_STRTAB);
  const ElfW(Rela) *entry = dynamic_table(own, table_tag);
  for (size_t count = dynamic_value(own, size_tag) / sizeof *entry; count--; entry++) {
    const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
    uint32_t type = ELF64_R_TYPE(entry->r_info);
    if (type != RELOCATION(RELATIVE) && !relocation_holds_symbol(type)) continue;
    uintptr_t address = type == RELOCATION(RELATIVE) || symbol->st_shndx != SHN_UNDEF
                            ? own->base + symbol->st_value
                            : (uintptr_t)loaded_file_find_next(names + symbol->st_name);
    if (!address && ELF64_ST_BIND(symbol->st_info) != STB_WEAK) return false;
    *(uintptr_t *)at(own->base + entry->r_offset) = address + entry->r_addend;
  }
  return true;
}

bool loaded_file_relocate_own(void) {
  struct loaded_file own = {(uintptr_t)own_header, .dynamic = _DYNAMIC};
  unsigned long (*get_auxiliary)(unsigned long) =
      (unsigned long (*)(unsigned long))loaded_file_find_next("getauxval");
  if (!get_auxiliary) return false;
  hardware_abilities = get_auxiliary(AT_HWCAP);
  return relocate_table(&own, DT_RELA, DT_RELASZ) && relocate_table(&own, DT_JMPREL, DT_PLTRELSZ);
}

typedef int file_visitor(struct dl_phdr_info *info, size_t size, void *context);

// A library's header lies at its base.
static int visit_files(file_visitor *visit, void *context) {
  if (!attachment.loader) return dl_iterate_phdr(visit, context);
  struct lasting_walk walk = {0};
  int result = 0;
  for (const struct link_map *link; !result && (link = next_lasting(&walk));) {
    const ElfW(Ehdr) *header = at(link->l_addr);
    struct dl_phdr_info info = {link->l_addr, .dlpi_phdr = at(getauxval(AT_PHDR)),
                                getauxval(AT_PHNUM)};
    if (link->l_prev && !header) continue;
    if (link->l_prev) info.dlpi_phdr = at(link->l_addr + header->e_phoff);
    if (link->l_prev) info.dlpi_phnum = header->e_phnum;
    result = visit(&info, sizeof info, context);
  }
  return result;
}

struct search {
  const char *name;  // Null in a search by address.
  const void *address;
  struct loaded_file *file;
  size_t rank;
};

static int stop_at_match(struct dl_phdr_info *info, size_t size UNUSED, void *untyped) {
  struct search *search = untyped;
  struct loaded_file *file = search->file;
  if (++search->rank <= file->rank) return false;
  *file = (struct loaded_file){info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum,
                               .rank = search->rank};
  return search->name ? !!loaded_file_find_export(file, search->name)
                      : loaded_file_contains(file, search->address);
}

bool loaded_file_find_exporter(const char *name, struct loaded_file *file) {
  return visit_files(stop_at_match, &(struct search){name, .file = file});
}

bool loaded_file_find_holder(const void *address, struct loaded_file *file) {
  return visit_files(stop_at_match, &(struct search){.address = address, file});
}

void *loaded_file_find_function(const struct loaded_file *file, const char *name) {
  const ElfW(Sym) *symbol = loaded_file_find_export(file, name);
  bool is_plain = symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
  return is_plain ? at(file->base + symbol->st_value) : NULL;
}

// The loader protects only those pages of the RELRO segment that end within it.
static int protection_of(const struct loaded_file *file, uintptr_t address, uintptr_t page_bytes) {
  const ElfW(Phdr) *segment = find_segment(file, PT_LOAD, address);
  if (!segment) return PROT_NONE;
  if (find_segment(file, PT_GNU_RELRO, address | (page_bytes - 1))) return PROT_READ;
  return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
         (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

// A page of code stays executable throughout, since a security policy might not let it become so
// again. The bytes must lie in one page.
static bool overwrite(const struct loaded_file *file, const void *place, const void *bytes,
                      size_t size) {
  uintptr_t page_bytes = getpagesize(), address = (uintptr_t)place;
  int protection = protection_of(file, address, page_bytes);
  void *page = at(address & -page_bytes);
  bool is_locked = !(protection & PROT_WRITE);
  if (!protection || (is_locked && mprotect(page, page_bytes, protection | PROT_WRITE)))
    return false;
  memcpy(at(address), bytes, size);
  if (is_locked) mprotect(page, page_bytes, protection);
  return true;
}

bool loaded_file_replace_export(const struct loaded_file *file, const ElfW(Sym) * symbol,
                                const void *replacement) {
  if (attachment.loader) {
    return ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
           attached_add_hook(at(file->base + symbol->st_value), replacement, &symbol->st_value,
                             file->base);
  }
  ElfW(Addr) value = (uintptr_t)replacement - file->base;
  // The symbol may have been an indirect function, whose value the loader would call to get the
  // address.
  uint8_t kind = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), STT_FUNC);
  return overwrite(file, &symbol->st_value, &value, sizeof value) &&
         (symbol->st_info == kind || overwrite(file, &symbol->st_info, &kind, sizeof kind));
}

static void rebind_table(const struct loaded_file *file, int64_t table_tag, int64_t size_tag,
                         size_t first, void *(*choose)(const char *name, void *address)) {
  const ElfW(Sym) *symbols = dynamic_table(file, DT_SYMTAB);
  const char *names = dynamic_table(file, DT_STRTAB);
  const ElfW(Rela) *table = dynamic_table(file, table_tag);
  size_t count = table ? dynamic_value(file, size_tag) / sizeof *table : 0;
  for (size_t i = first; i < count; i++) {
    uint32_t type = ELF64_R_TYPE(table[i].r_info);
    void **slot = at(file->base + table[i].r_offset);
    if (!relocation_holds_symbol(type) || (uintptr_t)slot % sizeof *slot) continue;
    void *chosen = choose(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, *slot);
    if (chosen != *slot) overwrite(file, slot, &chosen, sizeof chosen);
  }
}

static int rebind_file(struct dl_phdr_info *info, size_t size UNUSED, void *choose) {
  struct loaded_file file = {info->dlpi_addr, info->dlpi_phdr, .segment_count = info->dlpi_phnum};
  // The relocations that name no symbol come first, and a large library has very many.
  rebind_table(&file, DT_RELA, DT_RELASZ, dynamic_value(&file, DT_RELACOUNT), choose);
  rebind_table(&file, DT_JMPREL, DT_PLTRELSZ, 0, choose);
  return 0;
}

void loaded_file_rebind_all(void *(*choose)(const char *name, void *address)) {
  if (!attachment.loader) dl_iterate_phdr(rebind_file, choose);
}
