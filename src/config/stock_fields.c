#include "src/config/stock_fields.h"

#include <fnmatch.h>
#include <string.h>

#include "protos/session.pb-c.h"

// clang-format off
static const char *const of_session[] = {
    "builtin_data_sources", "prefer_suspend_clock_for_duration", "enable_extra_guardrails",
    "lockdown_mode", "producers", "statsd_metadata", "write_into_file", "output_path",
    "file_write_period_ms", "max_file_size_bytes", "guardrail_overrides", "deferred_start",
    "flush_period_ms", "flush_timeout_ms", "data_source_stop_timeout_ms", "notify_traceur",
    "bugreport_score", "bugreport_filename", "trigger_config", "activate_triggers",
    "incremental_state_config", "allow_user_build_tracing", "unique_session_name",
    "compression_type", "compression", "compress_from_cli", "incident_report_config",
    "statsd_logging", "trace_uuid_msb", "trace_uuid_lsb", "trace_filter", "android_report_config",
    "cmd_trace_start_delay", "session_semaphores", "priority_boost", "exclusive_prio",
    "write_flush_mode", "fflush_post_write", "trace_all_machines", "trace_attributes", NULL
};
static const char *const of_buffer[] = {
    "transfer_on_clone", "clear_before_clone", "name", "experimental_mode", NULL
};
static const char *const of_source[] = {
    "producer_name_filter", "producer_name_regex_filter", "machine_name_filter", NULL
};
static const char *const of_source_config[] = {
    "target_buffer_name", "trace_duration_ms", "prefer_suspend_clock_for_duration",
    "enable_extra_guardrails", "session_initiator", "buffer_exhausted_policy", "priority_boost",
    "chromium_system_metrics", "chromium_histogram_samples", "chromium_stack_sampling_profiler",
    "chromium_sampling_heap_profiler", "for_testing", NULL
};
// clang-format on

bool stock_fields_have(const ProtobufCMessageDescriptor *message, struct spelling *spelling) {
  bool is_source_config = message == &pb__data_source_config__descriptor;
  // Each release of Perfetto adds data sources, and each has a field of this form.
  if (is_source_config && spelling->edits > 3 && !fnmatch("*_config", spelling->word, 0))
    return true;
  const char *const *names = message == &pb__trace_config__descriptor    ? of_session
                             : message == &pb__buffer_config__descriptor ? of_buffer
                             : message == &pb__data_source__descriptor   ? of_source
                             : is_source_config                          ? of_source_config
                                                                         : NULL;
  for (; names && *names; names++) {
    if (!strcmp(*names, spelling->word)) return true;
    spelling_offer(spelling, *names);
  }
  return false;
}
