// Text from /proc and /sys.
#include "src/profiling/capture/perf/cpu_choice.h"
#include "src/profiling/memory/residence.h"
#include "src/profiling/process/address_space.h"
#include "src/profiling/process/cgroup_names.h"
#include "src/profiling/symbols/kallsyms.h"
#include "test/fuzz/fuzzer.h"

FUZZ() {
  static struct cpu_mask mask;
  AUTO_FREE char *text = fuzz_text(in);
  proc_parse_stat(text, &(struct proc_stat){0});
  proc_parse_owner(text, &(struct space_owner){0});
  proc_parse_blocked_call(text, &(struct proc_blocked_call){0});
  cgroup_names_parse(text);
  AUTO_FREE char *groups = fuzz_text(in);
  proc_parse_is_in_cgroup(groups, "*/a");
  AUTO_FREE char *maps = fuzz_text(in);
  free(proc_parse_regions(maps).items);
  AUTO_FREE char *areas = fuzz_text(in);
  for (char *rest = areas; rest && residence_parse_area(&rest, &(struct resident_area){0});)
    continue;
  proc_parse_auxv(in.at, in.left, in.left % 2 ? 4 : 8, 9);
  cpu_choice_parse_list(text, &mask);
  FILE *file = fmemopen(text, in.left + 1, "r");
  struct kallsyms table = {0};
  kallsyms_read(&table, file);
  kallsyms_deinit(&table);
  fclose(file);
  struct address_space *space = address_space_create();
  struct mapping_report report;
  for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
    if (proc_parse_mapping(line, &report)) address_space_map(&space, &report, 1, 0);
  }
  address_space_release(space);
}
