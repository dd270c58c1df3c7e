#include "test/bench/oracle.h"

#include <elf.h>
#include <fcntl.h>

#include "src/base/file.h"
#include "src/profiling/arch/cpu.h"

int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                       unw_proc_info_t *, int, void *);

static const struct oracle_module *module_at(const struct oracle *oracle, uint64_t address) {
  VECTOR_EACH (module, &oracle->modules) {
    if (address - module->start < module->size) return module;
  }
  return NULL;
}

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int need,
                          void *oracle) {
  const struct oracle_module *module = module_at(oracle, ip);
  if (!module) return -UNW_EINVALIDIP;
  uint32_t entries;
  memcpy(&entries, module->bytes + (module->table - module->start) + 8, sizeof entries);
  unw_dyn_info_t table = {
      .start_ip = module->start,
      .end_ip = module->start + module->size,
      .format = UNW_INFO_FORMAT_REMOTE_TABLE,
      .u.rti = {.segbase = module->table, .table_len = entries, .table_data = module->table + 12}};
  int result = UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, info, need, oracle);
  return result == -UNW_ENOINFO ? -UNW_EINVALIDIP : result;
}

static int access_mem(unw_addr_space_t space UNUSED, unw_word_t address, unw_word_t *value,
                      int write UNUSED, void *context) {
  const struct oracle *oracle = context;
  if (stack_read(&oracle->sample->stack, address, value)) return 0;
  const struct oracle_module *module = module_at(oracle, address);
  if (module) memcpy(value, module->bytes + (address - module->start), sizeof *value);
  return module ? 0 : -UNW_EINVAL;
}

static int access_reg(unw_addr_space_t space UNUSED, unw_regnum_t number, unw_word_t *value,
                      int write UNUSED, void *context) {
  int slot = cpu_slot_of(&cpu, number);
  *value = slot < 0 ? 0 : ((struct oracle *)context)->sample->registers.values[slot];
  return 0;
}

static int no_dynamic_info(unw_addr_space_t space UNUSED, unw_word_t *address UNUSED,
                           void *context UNUSED) {
  return -UNW_ENOINFO;
}

static void put_unwind_info(unw_addr_space_t space UNUSED, unw_proc_info_t *info UNUSED,
                            void *context UNUSED) {}

static void add_if_elf(struct oracle *oracle, int memory, uint64_t start) {
  struct {
    Elf64_Ehdr file;
    Elf64_Phdr segments[32];
  } head;
  if (pread(memory, &head, sizeof head, (off_t)start) != sizeof head ||
      memcmp(head.file.e_ident, ELFMAG, SELFMAG) != 0)
    return;
  struct oracle_module module = {start, .bias = head.file.e_type == ET_DYN ? start : 0};
  const Elf64_Phdr *end = head.segments + MIN(head.file.e_phnum, COUNT_OF(head.segments));
  for (const Elf64_Phdr *segment = head.segments; segment < end; segment++) {
    if (segment->p_type == PT_GNU_EH_FRAME) module.table = module.bias + segment->p_vaddr;
    if (segment->p_type == PT_LOAD)
      module.size = module.bias + segment->p_vaddr + segment->p_memsz - start;
  }
  if (!module.table) return;
  module.bytes = calloc(module.size + 8, 1);
  require(module.bytes && VECTOR_PUSH(&oracle->modules, module), "hold a module");
  for (const Elf64_Phdr *segment = head.segments; segment < end; segment++) {
    uint64_t at = module.bias + segment->p_vaddr;
    if (segment->p_type != PT_LOAD) continue;
    require(pread(memory, module.bytes + (at - start), segment->p_filesz, (off_t)at) >= 0,
            "read a module");
  }
}

void oracle_init(struct oracle *oracle, pid_t pid) {
  unw_accessors_t accessors = {.find_proc_info = find_proc_info,
                               .put_unwind_info = put_unwind_info,
                               .get_dyn_info_list_addr = no_dynamic_info,
                               .access_mem = access_mem,
                               .access_reg = access_reg};
  *oracle = (struct oracle){.space = unw_create_addr_space(&accessors, 0)};
  AUTO_BUFFER struct buffer text = {0};
  AUTO_CLOSE int memory = open(buffer_format(&text, "/proc/%d/mem", pid), O_RDONLY);
  require(oracle->space && memory >= 0 && file_read(&text, MIB, "/proc/%d/maps", pid),
          "read the process");
  unw_set_caching_policy(oracle->space, UNW_CACHE_GLOBAL);
  for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));) {
    if (strstr(line, "p 00000000 ") && (strchr(line, '/') || strstr(line, "[vdso]")))
      add_if_elf(oracle, memory, strtoull(line, NULL, 16));
  }
}

void oracle_deinit(struct oracle *oracle) {
  unw_destroy_addr_space(oracle->space);
  VECTOR_EACH (module, &oracle->modules) free(module->bytes);
  VECTOR_FREE(&oracle->modules);
}

size_t oracle_walk(struct oracle *oracle, const struct stack_sample *sample,
                   uint64_t addresses[MAX_USER_FRAMES]) {
  unw_cursor_t cursor;
  size_t depth = 0;
  oracle->sample = sample;
  for (bool has_frame = !unw_init_remote(&cursor, oracle->space, oracle);
       has_frame && depth<MAX_USER_FRAMES; has_frame = unw_step(&cursor)> 0) {
    unw_word_t pc;
    unw_get_reg(&cursor, UNW_REG_IP, &pc);
    const struct oracle_module *module = module_at(oracle, pc);
    if (!module) break;
    addresses[depth] = pc - module->bias - (depth ? cpu.call_bytes : 0);
    depth++;
  }
  return depth;
}
