// Which CPUs a config samples on.
#pragma once

#include "src/profiling/capture/capture.h"

enum { MAX_CPUS = 8192 };  // The most that a kernel can be built for.

struct cpu_mask {
  bool has[MAX_CPUS];
  uint32_t end;  // One past the highest.
};

// Parses a list such as "0-3,8".
bool cpu_choice_parse_list(const char *text, struct cpu_mask *mask);
bool cpu_choice_read_online(struct cpu_mask *mask);

// Whether an Arm CPU with this MIDR_EL1 has an id that starts with the prefix.
bool cpu_choice_matches_id(uint64_t midr, const char *prefix);

// Whether the event's PMU serves this CPU. A hybrid CPU has a PMU for each kind of core.
bool cpu_choice_has_event(const struct event_spec *spec, uint32_t number);

// Whether to sample on a CPU: it has the timebase, and passes `target_cpu` and `cpuid`.
bool cpu_choice_wants(const struct capture_config *config, uint32_t number);
size_t cpu_choice_count(const struct capture_config *config, const struct cpu_mask *online);
