#include "src/report/read/read_range.h"

#include "protos/trace.pb-c.h"

bool read_range_has(struct packet_reader *reader, uint64_t time_ns) {
  struct profile *profile = reader->profile;
  uint64_t from_ns = reader->options.from_ns, to_ns = reader->options.to_ns ?: UINT64_MAX;
  uint64_t epoch_ns = reader->starts_ns[PB__TRACE_CLOCK__REALTIME];
  if (epoch_ns && !profile->started_at_ns)
    profile->started_at_ns = epoch_ns - reader->offset_ns + from_ns;
  reader->latest_ns = MAX(reader->latest_ns, time_ns);
  profile->duration_ns = MAX(profile->duration_ns, MAX(from_ns, MIN(time_ns, to_ns)) - from_ns);
  return time_ns >= from_ns && time_ns < to_ns;
}

bool read_range_cut(struct packet_reader *reader, uint64_t *end_ns, uint64_t *length_ns) {
  uint64_t from_ns = reader->options.from_ns, to_ns = reader->options.to_ns ?: UINT64_MAX;
  bool ends_inside = read_range_has(reader, *end_ns);
  if (*end_ns < from_ns) return false;
  *length_ns -= MIN(*end_ns - MIN(*end_ns, to_ns), *length_ns);
  *end_ns = MIN(*end_ns, to_ns);
  if (from_ns) *length_ns = MIN(*length_ns, *end_ns - from_ns);
  return ends_inside || *length_ns;
}

uint32_t read_range_add(struct packet_reader *reader, struct profile_key key, uint64_t samples,
                        uint64_t time_ns, uint64_t length_ns, uint64_t weight) {
  struct profile *profile = reader->profile;
  uint32_t total = profile_add_sample(profile, key, samples, weight);
  if (!total || !reader->options.timeline_intervals) return total;
  profile->timeline.max_intervals = reader->options.timeline_intervals;
  profile->is_out_of_memory |= !timeline_add(&profile->timeline, total, samples,
                                             time_ns - reader->options.from_ns, length_ns, weight);
  return total;
}

void read_range_count(struct packet_reader *reader, struct timed_sample sample) {
  struct profile *profile = reader->profile;
  if (reader->options.keeps_samples)
    profile->is_out_of_memory |= !VECTOR_PUSH(&profile->timed_samples, sample);
  profile->samples++;
}

uint64_t read_range_time(struct packet_reader *reader, uint32_t clock, uint64_t timestamp) {
  uint64_t *start_ns = &reader->starts_ns[clock < COUNT_OF(reader->starts_ns) ? clock : 0];
  if (!*start_ns) *start_ns = timestamp;
  uint64_t time_ns = timestamp + reader->offset_ns;
  return time_ns - MIN(*start_ns, time_ns);
}
