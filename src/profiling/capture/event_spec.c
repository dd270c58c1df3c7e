#include "src/profiling/capture/event_spec.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <tracefs/tracefs.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/tracing/event_names.h"

static bool use_if_tracefs(const char *path) {
  struct statfs system;
  return path && !statfs(path, &system) && system.f_type == TRACEFS_MAGIC &&
         !tracefs_set_tracing_dir((char *)path);
}

// Left to itself, libtracefs would mount tracefs, and would take a mount that another hides.
const char *event_spec_find_tracefs(void) {
  AUTO_FREE const char *elsewhere = NULL;
  bool is_found =
      use_if_tracefs("/sys/kernel/tracing") ||
      (tracefs_tracing_dir_is_mounted(false, &elsewhere) > 0 && use_if_tracefs(elsewhere));
  return is_found ? tracefs_tracing_dir() : NULL;
}

static bool resolve_counter(struct event_spec *spec, struct error *error) {
  struct counter_facts counter = event_names_of_counter(spec->counter);
  if (!counter.name) {
    return error_about(
        error, FIELD_EVENT, spec->index,
        "{}.counter is %d, which is no counter that we know; choose one such as SW_CPU_CLOCK",
        spec->counter);
  }
  spec->attr.type = counter.type;
  spec->attr.config = counter.config;
  return true;
}

static bool resolve_tracepoint(struct event_spec *spec, struct error *error) {
  const char *name = spec->tracepoint->name ? spec->tracepoint->name : "";
  int group = (int)strcspn(name, ":/");
  if (!group || !name[group] || !name[group + 1] || strchr(name + group + 1, '/') ||
      strstr(name, "..")) {
    return error_about(error, FIELD_TRACEPOINT_NAME, spec->index,
                       "{} is '%.80s'; write it as group/event, such as sched/sched_switch", name);
  }
  const char *tracefs = event_spec_find_tracefs();
  if (!tracefs) {
    return error_about(error, FIELD_TRACEPOINT, spec->index,
                       "{} needs tracefs, which is not mounted; run: sudo mount -t "
                       "tracefs none /sys/kernel/tracing");
  }
  AUTO_FREE char *system = strndup(name, group);
  AUTO_FREE char *id =
      system ? tracefs_event_file_read(NULL, system, name + group + 1, "id", NULL) : NULL;
  if (!id) {
    return errno == EACCES ? error_about(error, FIELD_TRACEPOINT, spec->index,
                                         "{} needs %s, which we may not read; run as root", tracefs)
                           : error_about(error, FIELD_TRACEPOINT_NAME, spec->index,
                                         "{} is '%.80s', which this kernel lacks; choose one "
                                         "from %s/available_events",
                                         name, tracefs);
  }
  spec->attr.type = PERF_TYPE_TRACEPOINT;
  spec->attr.config = strtoull(id, NULL, 10);
  return true;
}

static bool resolve_raw(struct event_spec *spec, struct error *error) {
  const Pb__RawEvent *raw = spec->raw;
  const char *pmu = raw->pmu_name && *raw->pmu_name ? raw->pmu_name : NULL;
  int64_t type = raw->type;
  if (raw->has_type ? pmu != NULL : !raw->pmu_name) {
    return error_about(error, FIELD_EVENT, spec->index,
                       "{}.raw_event needs exactly one of type and pmu_name; set one");
  }
  if (pmu && (strchr(pmu, '/') || text_starts_with(pmu, "..") ||
              !file_read_number(&type, "/sys/bus/event_source/devices/%s/type", pmu))) {
    return error_about(error, FIELD_PMU, spec->index,
                       "{} is '%.80s', which this machine lacks; choose one from "
                       "/sys/bus/event_source/devices",
                       pmu);
  }
  spec->attr.type = type;
  spec->attr.config = raw->config;
  spec->attr.config1 = raw->config1;
  spec->attr.config2 = raw->config2;
  return true;
}

static bool resolve_modifiers(struct event_spec *spec, struct error *error) {
  struct perf_event_attr *attr = &spec->attr;
  attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = spec->modifier_count > 0;
  for (size_t i = 0; i < spec->modifier_count; i++) {
    if (spec->modifiers[i] == PB__MODIFIER__EVENT_MODIFIER_COUNT_USERSPACE) {
      attr->exclude_user = false;
    } else if (spec->modifiers[i] == PB__MODIFIER__EVENT_MODIFIER_COUNT_KERNEL) {
      attr->exclude_kernel = false;
    } else if (spec->modifiers[i] == PB__MODIFIER__EVENT_MODIFIER_COUNT_HYPERVISOR) {
      attr->exclude_hv = false;
    } else {
      return error_about(error, FIELD_EVENT, spec->index,
                         "{}.modifiers has %d, which we do not know; use "
                         "EVENT_MODIFIER_COUNT_USERSPACE, _KERNEL or _HYPERVISOR",
                         spec->modifiers[i]);
    }
  }
  return true;
}

bool event_spec_resolve(struct event_spec *spec, struct error *error) {
  spec->attr = (struct perf_event_attr){.size = sizeof spec->attr};
  if (!resolve_modifiers(spec, error)) return false;
  if (spec->tracepoint) return resolve_tracepoint(spec, error);
  return spec->raw ? resolve_raw(spec, error) : resolve_counter(spec, error);
}

bool event_spec_is_clock(const struct event_spec *spec) {
  return spec->attr.type == PERF_TYPE_SOFTWARE && (spec->attr.config == PERF_COUNT_SW_CPU_CLOCK ||
                                                   spec->attr.config == PERF_COUNT_SW_TASK_CLOCK);
}
