#include "src/profiling/elf/plt_stubs.h"

#include "src/base/cursor.h"

enum { MAX_SLOTS = 1000 * 1000 };  // The largest libraries have some tens of thousands.

// The name of the code to which stubs go on, mostly to have their function bound at its first call.
#define COMMON_CODE "(common)"

struct stub {
  uint64_t slot;  // The address of its slot. Zero if the code is no stub.
  uint64_t size;
};

struct machine {
  uint16_t id;
  uint32_t relocations[3];  // The types that fill a slot. The first is for IFUNCs.
  uint32_t stub_alignment;
  struct stub (*decode)(struct cursor code, uint64_t address, uint64_t table_base);
};

struct reading {
  const struct elf_file *file;
  const struct machine *machine;
  struct hash_map slots;  // By address.
};

#define TAKE(code, bytes) take_bytes(code, bytes, sizeof(bytes) - 1)

static bool take_bytes(struct cursor *code, const char *bytes, size_t size) {
  return code->left >= size && !memcmp(code->at, bytes, size) && cursor_take(code, size);
}

// A stub takes 16 bytes, or 8 if the next one starts there.
static struct stub decode_x86_64(struct cursor code, uint64_t address, uint64_t table_base UNUSED) {
  uint64_t end = address + code.left;
  TAKE(&code, "\xf3\x0f\x1e\xfa");                 // endbr64
  if (TAKE(&code, "\x41\xbb")) cursor_u32(&code);  // mold's mov $INDEX, %r11d
  TAKE(&code, "\xf2");                             // bnd
  // jmp *SLOT(%rip), or before a retpoline, mov SLOT(%rip), %r11
  if (!TAKE(&code, "\xff\x25") && !TAKE(&code, "\x4c\x8b\x1d")) return (struct stub){0};
  int32_t distance = (int32_t)cursor_u32(&code);
  return (struct stub){end - code.left + distance, 16};
}

static struct stub decode_x86(struct cursor code, uint64_t address UNUSED, uint64_t table_base) {
  TAKE(&code, "\xf3\x0f\x1e\xfb");             // endbr32
  if (TAKE(&code, "\xb9")) cursor_u32(&code);  // mold's mov $INDEX, %ecx
  if (TAKE(&code, "\xff\x25")) return (struct stub){cursor_u32(&code), 16};  // jmp *SLOT
  if (!TAKE(&code, "\xff\xa3")) return (struct stub){0};                     // jmp *OFFSET(%ebx)
  return (struct stub){(uint32_t)(table_base + cursor_u32(&code)), 16};
}

static struct stub decode_arm64(struct cursor code, uint64_t address, uint64_t table_base UNUSED) {
  size_t size = code.left;
  if (TAKE(&code, "\x5f\x24\x03\xd5")) address += 4;  // bti c
  // adrp x16, PAGE, and ldr x17, [x16, OFFSET]
  uint32_t page = cursor_u32(&code), load = cursor_u32(&code);
  if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
    return (struct stub){0};
  int64_t pages = (int32_t)((page >> 5 & 0x7ffff) << 13 | (page >> 29 & 3) << 11) >> 11;
  uint64_t slot = (address & ~UINT64_C(0xfff)) + pages * 4096 + (load >> 10 & 0xfff) * UINT64_C(8);
  // An addition and a check of the pointer's signature may come before br x17.
  for (int i = 0; i < 3; i++) {
    if (cursor_u32(&code) == 0xd61f0220) return (struct stub){slot, size - code.left};
  }
  return (struct stub){0};
}

static const struct machine machines[] = {
    {EM_X86_64, {R_X86_64_IRELATIVE, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT}, 8, decode_x86_64},
    {EM_386, {R_386_IRELATIVE, R_386_JMP_SLOT, R_386_GLOB_DAT}, 8, decode_x86},
    {EM_AARCH64, {R_AARCH64_IRELATIVE, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT}, 4, decode_arm64},
};

static const struct machine *machine_of(const struct elf_file *file) {
  for (size_t i = 0; i < COUNT_OF(machines); i++)
    if (machines[i].id == file->header.e_machine) return &machines[i];
  return NULL;
}

static struct got_slot slot_of_symbol(const struct elf_file *file, size_t table, uint32_t index) {
  Elf_Scn *section = elf_getscn(file->elf, table);
  GElf_Shdr header;
  GElf_Sym symbol;
  if (!gelf_getshdr(section, &header) || header.sh_size > MAX_SECTION_BYTES ||
      !gelf_getsym(elf_getdata(section, NULL), (int)index, &symbol)) {
    return (struct got_slot){0};
  }
  bool is_own = symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC;
  return (struct got_slot){elf_strptr(file->elf, header.sh_link, symbol.st_name),
                           .definition = is_own ? symbol.st_value : 0};
}

static bool read_relocation(Elf_Data *data, int index, GElf_Rela *relocation) {
  if (data->d_type == ELF_T_RELA) return gelf_getrela(data, index, relocation);
  GElf_Rel plain;
  if (!gelf_getrel(data, index, &plain)) return false;
  *relocation = (GElf_Rela){plain.r_offset, plain.r_info, 0};
  return true;
}

// 32-bit x86 keeps the resolver's address in the slot itself.
static uint64_t resolver_of(const struct elf_file *file, const GElf_Rela *relocation) {
  if (file->header.e_machine != EM_386) return relocation->r_addend;
  struct elf_bytes slot = elf_file_loaded(file, relocation->r_offset, sizeof(uint32_t));
  struct cursor cursor = cursor_over(slot.data, slot.size);
  return cursor_u32(&cursor);
}

void plt_stubs_read_slots(const struct elf_file *file, struct hash_map *slots) {
  const struct machine *machine = machine_of(file);
  GElf_Shdr header;
  GElf_Rela relocation;
  for (Elf_Scn *section = NULL; machine && (section = elf_nextscn(file->elf, section));) {
    if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
        (header.sh_type != SHT_RELA && header.sh_type != SHT_REL) ||
        header.sh_size > MAX_SECTION_BYTES)
      continue;
    Elf_Data *data = elf_getdata(section, NULL);
    for (int i = 0; data && slots->count < MAX_SLOTS && read_relocation(data, i, &relocation);
         i++) {
      uint32_t type = GELF_R_TYPE(relocation.r_info);
      struct got_slot slot = {0};
      if (type == machine->relocations[0]) slot.resolver = resolver_of(file, &relocation);
      if (type == machine->relocations[1] || type == machine->relocations[2])
        slot = slot_of_symbol(file, header.sh_link, GELF_R_SYM(relocation.r_info));
      if (slot.name || slot.resolver)
        hash_map_put_copy(slots, relocation.r_offset, &slot, sizeof slot);
    }
  }
}

// The size is zero unless a stub with a known slot starts at this offset.
static struct stub stub_at(const struct reading *reading, struct elf_bytes code, uint64_t offset,
                           uint64_t table_base) {
  if (offset >= code.size) return (struct stub){0};
  struct stub stub = reading->machine->decode(cursor_at(code.data, code.size, offset),
                                              code.address + offset, table_base);
  if (!hash_map_get(&reading->slots, stub.slot)) stub.size = 0;
  return stub;
}

// On 32-bit x86, stubs count from the start of .got.plt, or with mold from that of .got. The right
// one leads the most stubs to a slot.
static uint64_t find_table_base(const struct reading *reading, const struct elf_bytes *sections,
                                size_t count) {
  static const char *const names[] = {".got.plt", ".got"};
  uint64_t best = elf_file_dynamic(reading->file, DT_PLTGOT), bases[] = {best, 0, 0}, most = 0;
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    GElf_Shdr header;
    if (elf_file_find_section(reading->file, names[i], &header)) bases[i + 1] = header.sh_addr;
  }
  for (const uint64_t *base = bases; base < bases + COUNT_OF(bases); base++) {
    uint64_t found = 0;
    for (const struct elf_bytes *code = sections; code < sections + count; code++) {
      for (uint64_t at = 0; at < code->size; at += reading->machine->stub_alignment)
        found += stub_at(reading, *code, at, *base).size > 0;
    }
    if (found > most) best = *base;
    most = MAX(most, found);
  }
  return best;
}

static void add(struct symbol_collector *collector, uint64_t start, uint64_t end,
                struct got_slot slot) {
  struct stub_candidate stub = {start, end - start, slot.name, slot.resolver};
  if (start < end) symbol_collector_add_stub(collector, stub);
}

static void name_stubs(const struct reading *reading, struct elf_bytes code, uint64_t table_base,
                       struct symbol_collector *collector) {
  const struct got_slot common = {.name = COMMON_CODE};
  uint64_t named_to = 0;
  for (uint64_t at = 0; at < code.size; at += reading->machine->stub_alignment) {
    struct stub stub = at < named_to ? (struct stub){0} : stub_at(reading, code, at, table_base);
    if (!stub.size) continue;
    add(collector, code.address + named_to, code.address + at, common);
    if (stub_at(reading, code, at + 8, table_base).size) stub.size = 8;
    named_to = MIN(at + stub.size, code.size);
    add(collector, code.address + at, code.address + named_to,
        *(const struct got_slot *)hash_map_get(&reading->slots, stub.slot));
  }
  add(collector, code.address + named_to, code.address + code.size, common);
}

void plt_stubs_collect(const struct elf_file *file, struct symbol_collector *collector) {
  static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"};
  struct reading reading = {file, .machine = machine_of(file)};
  struct elf_bytes sections[COUNT_OF(names)];
  size_t count = 0;
  for (size_t i = 0; reading.machine && i < COUNT_OF(names); i++) {
    sections[count] = elf_file_section(file, names[i]);
    count += sections[count].data != NULL;
  }
  if (!count) return;
  plt_stubs_read_slots(file, &reading.slots);
  uint64_t base = file->header.e_machine == EM_386 ? find_table_base(&reading, sections, count) : 0;
  for (size_t i = 0; i < count; i++) name_stubs(&reading, sections[i], base, collector);
  hash_map_free_all(&reading.slots);
}
