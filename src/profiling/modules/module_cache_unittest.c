// This program is its own helper process.
#include "src/profiling/modules/module_cache.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "src/base/clock.h"
#include "src/profiling/helper/helper_main.h"
#include "src/profiling/jit/jit_code.h"
#include "src/profiling/process/proc.h"
#include "src/profiling/unwind/rule_finder.h"
#include "test/unit/unit.h"

__attribute__((constructor)) static void become_helper(int argc, char **argv) {
  helper_main_if_asked(argc, argv);
}

struct rig {
  struct module_cache cache;
  struct address_space *space;
  struct buffer definitions;
};

static void add_file(void *space, const struct mapping_report *report) {
  if (report->identity.inode)
    address_space_map(space, report, report->start, clock_ns(CLOCK_REALTIME));
}

// Its files are this program and its libraries.
static void set_up(struct rig *rig, size_t budget_bytes) {
  *rig = (struct rig){
      {.budget_bytes = budget_bytes, .context = {&jit_code_operations, .symbol_folders = ""}},
      .space = address_space_create()};
  address_space_set_owner(&rig->space, &(struct space_owner){.pid = getpid()});
  assert_true(proc_read_mappings(&(struct proc){0}, getpid(), add_file, &rig->space));
  assert_in_range(rig->space->count, 6, 100);
  definitions_begin(&rig->cache.context.definitions, &rig->definitions);
}

static void tear_down(struct rig *rig) {
  module_cache_clear(&rig->cache);
  definition_writer_deinit(&rig->cache.context.definitions);
  address_space_release(rig->space);
  buffer_deinit(&rig->definitions);
}

// Returns how many files have their tables.
static uint32_t use_all(struct rig *rig) {
  uint32_t loaded = 0;
  for (uint32_t i = 0; i < rig->space->count; i++) {
    rig->cache.context.now_ns++;
    const struct module *module =
        module_cache_find(&rig->cache, rig->space, &rig->space->mappings[i]);
    assert_present(module);
    loaded += module->image != NULL;
  }
  return loaded;
}

static void sweep_after(struct rig *rig, uint64_t seconds) {
  rig->cache.context.now_ns += seconds * NS_PER_S;
  module_cache_sweep(&rig->cache);
}

TEST(a_sweep_keeps_the_budget_and_drops_what_is_idle) {
  struct rig rig;
  set_up(&rig, MODULE_BUDGET_BYTES);
  assert_int_equal(use_all(&rig), rig.space->count);
  rig.cache.budget_bytes = module_cache_memory_bytes(&rig.cache) - 1;
  sweep_after(&rig, 2);
  assert_int_equal(rig.cache.modules.count, rig.space->count - 1);
  assert_in_range(module_cache_memory_bytes(&rig.cache), 1, rig.cache.budget_bytes);
  sweep_after(&rig, 120);
  assert_int_equal(module_cache_memory_bytes(&rig.cache), 0);
  tear_down(&rig);
}

TEST(files_larger_than_the_budget_do_not_pile_up) {
  struct rig rig;
  set_up(&rig, 1);
  assert_int_equal(use_all(&rig), 1);
  sweep_after(&rig, 0);
  assert_int_equal(rig.cache.modules.count, 1);
  sweep_after(&rig, 2);
  assert_int_equal(use_all(&rig), 1);
  tear_down(&rig);
}

TEST(a_jit_map_is_not_read_once_too_much_has_been_loaded) {
  struct rig rig;
  set_up(&rig, 1);
  const struct mapping generated = {.kind = MAPPING_ANONYMOUS};
  assert_false(module_cache_find(&rig.cache, rig.space, &generated)->is_over_budget);
  use_all(&rig);
  assert_true(module_cache_find(&rig.cache, rig.space, &generated)->is_over_budget);
  sweep_after(&rig, 2);
  assert_false(module_cache_find(&rig.cache, rig.space, &generated)->is_over_budget);
  tear_down(&rig);
}

TEST(no_file_is_read_on_the_way_out) {
  struct rig rig;
  set_up(&rig, MODULE_BUDGET_BYTES);
  rig.cache.context.is_ending = true;
  assert_true(!use_all(&rig) && !rig.cache.context.helper.pid);
  tear_down(&rig);
}

TEST(an_exported_variable_is_found_by_its_name) {
  struct rig rig;
  set_up(&rig, MODULE_BUDGET_BYTES);
  Dl_info libc;
  const void *variable = dlsym(RTLD_NEXT, "_IO_2_1_stdin_");
  assert_true(dladdr(variable, &libc));
  const struct module *module = module_cache_find(
      &rig.cache, rig.space, address_space_find(rig.space, (uintptr_t)dlsym(RTLD_NEXT, "getppid")));
  assert_int_equal(module_find_data_symbol(module, "_IO_2_1_stdin_"),
                   (uintptr_t)variable - (uintptr_t)libc.dli_fbase);
  assert_int_equal(module_find_data_symbol(module, "getppid"), 0);
  tear_down(&rig);
}

TEST(code_that_could_not_be_read_for_a_moment_is_read_again_and_so_are_its_rules) {
  struct rig rig;
  set_up(&rig, MODULE_BUDGET_BYTES);
  uintptr_t pc = (uintptr_t)dlsym(RTLD_NEXT, "getppid");
  struct module_view view = {&rig.cache.context, .space = rig.space,
                             .mapping = address_space_find(rig.space, pc)};
  view.module = module_cache_find(&rig.cache, rig.space, view.mapping);
  uint8_t code[8];
  rig.cache.context.is_ending = true;  // Then every request fails.
  assert_false(module_read_code(&view, pc, code, sizeof code));
  assert_true(rule_finder_find(NULL, &view, pc, false).location && view.module->rules[0].count);
  rig.cache.context.is_ending = false;
  sweep_after(&rig, 2);
  assert_int_equal(view.module->rules[0].count, 0);
  assert_true(module_read_code(&view, pc, code, sizeof code));
  assert_true(!memcmp(code, dlsym(RTLD_NEXT, "getppid"), sizeof code));
  tear_down(&rig);
}

TEST(a_file_that_seemed_bad_is_tried_again_though_it_stays_in_use) {
  char path[] = "/tmp/tperf-no-elf-XXXXXX";
  AUTO_CLOSE int fd = mkstemp(path);
  void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
  struct rig rig;
  set_up(&rig, MODULE_BUDGET_BYTES);
  const struct mapping *mapping = address_space_find(rig.space, (uintptr_t)page);
  const struct module *module = module_cache_find(&rig.cache, rig.space, mapping);
  unlink(path);
  munmap(page, 1);
  assert_true(module->key.inode && !module->image && module->retry_at_ns);
  sweep_after(&rig, 1);
  assert_int_equal(rig.cache.modules.count, 1);
  rig.cache.context.now_ns = module->retry_at_ns;
  module_cache_find(&rig.cache, rig.space, mapping);
  sweep_after(&rig, 0);
  assert_int_equal(rig.cache.modules.count, 0);
  tear_down(&rig);
}
