#include "src/profiling/capture/perf/cpu_choice.h"

#include <glob.h>
#include <libgen.h>
#include <stdio.h>

#include "src/base/file.h"
#include "src/base/text.h"

bool cpu_choice_parse_list(const char *text, struct cpu_mask *mask) {
  *mask = (struct cpu_mask){0};
  for (char *end;; text = end + 1) {
    unsigned long first = strtoul(text, &end, 10), last = first;
    if (end != text && *end == '-') last = strtoul(text = end + 1, &end, 10);
    if (end == text || last >= MAX_CPUS) return false;
    for (unsigned long number = first; number <= last; number++) mask->has[number] = true;
    mask->end = MAX(mask->end, last + 1);
    if (*end != ',') return true;
  }
}

bool cpu_choice_read_online(struct cpu_mask *mask) {
  AUTO_BUFFER struct buffer text = {0};
  return file_read(&text, 64 * KIB, "/sys/devices/system/cpu/online") &&
         cpu_choice_parse_list((const char *)text.data, mask);
}

// The id is the implementer, part, variant and revision, in hexadecimal without padding.
bool cpu_choice_matches_id(uint64_t midr, const char *prefix) {
  char id[16];
  unsigned bits = (unsigned)midr;
  snprintf(id, sizeof id, "%x%x%x%x", bits >> 24, bits >> 4 & 0xfff, bits >> 20 & 0xf, bits & 0xf);
  return text_starts_with(id, prefix);
}

// Only a raw event names a PMU. For a generic one, the kernel takes that of each CPU.
bool cpu_choice_has_event(const struct event_spec *spec, uint32_t number) {
  glob_t lists;
  if (!spec->raw || glob("/sys/bus/event_source/devices/*/cpus", 0, NULL, &lists)) return true;
  bool has_event = true;
  for (size_t i = 0; i < lists.gl_pathc; i++) {
    AUTO_BUFFER struct buffer text = {0};
    struct cpu_mask mask;
    int64_t type;
    if (file_read(&text, 64 * KIB, "%s", lists.gl_pathv[i]) &&
        file_read_number(&type, "%s/type", dirname(lists.gl_pathv[i])) && type == spec->attr.type)
      has_event = cpu_choice_parse_list((const char *)text.data, &mask) && mask.has[number];
  }
  globfree(&lists);
  return has_event;
}

bool cpu_choice_wants(const struct capture_config *config, uint32_t number) {
  bool is_target = !config->cpu_count;
  for (size_t i = 0; i < config->cpu_count; i++) is_target |= config->cpus[i] == number;
  is_target = is_target && cpu_choice_has_event(config->events.items, number);
  if (!is_target || !config->cpu_ids.count) return is_target;
  AUTO_BUFFER struct buffer text = {0};
  if (!file_read(&text, 64, "/sys/devices/system/cpu/cpu%u/regs/identification/midr_el1", number))
    return false;
  for (size_t i = 0; i < config->cpu_ids.count; i++) {
    if (cpu_choice_matches_id(strtoull((const char *)text.data, NULL, 16),
                              config->cpu_ids.items[i]))
      return true;
  }
  return false;
}

size_t cpu_choice_count(const struct capture_config *config, const struct cpu_mask *online) {
  size_t count = 0;
  for (uint32_t number = 0; number < online->end; number++)
    count += online->has[number] && cpu_choice_wants(config, number);
  return count;
}
