// Decodes the kernel's records, as perf_event_open(2) lays them out for the attributes that we
// set. The results point into the record.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/capture/capture.h"
#include "src/profiling/capture/perf/ring.h"

// Every event of ours asks for these, and for them on every other kind of record too.
#define BASE_SAMPLE_TYPE (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define BASE_READ_FORMAT \
  (PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

struct record_layout {
  uint64_t sample_type;
  uint64_t read_format;
};

// Where a task may have two events of a kind, each record has the id of its event after its time.
static inline size_t records_id_bytes(const struct record_layout *layout) {
  return layout->sample_type & PERF_SAMPLE_ID ? sizeof(uint64_t) : 0;
}

// The counters of a group, from a sample or from read(2).
struct group_reading {
  uint64_t count;
  uint64_t enabled_ns;
  uint64_t running_ns;    // Less than that, if the group was multiplexed on the PMU.
  const uint64_t *words;  // For each event its value, then with PERF_FORMAT_LOST its lost records.
  size_t stride;
};

struct sample_record {
  struct sample sample;  // Without its CPU, counts and real time.
  uint64_t event_id;
  uint64_t period;
  struct group_reading group;
  struct cursor raw;  // With its size in front.
};

// Any record but a sample. Each kind sets the fields that it has.
struct side_record {
  bool is_change;  // Otherwise the change has only its ids and its time.
  struct task_change change;
  uint64_t lost;
  uint64_t code_start;  // These are of the kernel's own code. Its name is empty if it is unloaded.
  uint32_t code_size;
  const char *code_name;
};

// These are false if the record is malformed.
bool records_parse_sample(const struct perf_event_header *header,
                          const struct record_layout *layout, struct sample_record *record);
bool records_parse_side(const struct perf_event_header *header, const struct record_layout *layout,
                        struct side_record *record);
bool records_take_group(struct cursor *in, const struct record_layout *layout,
                        struct group_reading *group);

// The time of the record at a position, which need not be copied for this.
static inline uint64_t records_time_at(const struct ring *ring, uint64_t position,
                                       size_t id_bytes) {
  const struct perf_event_header *header = ring_at(ring, position);
  size_t offset = header->type == PERF_RECORD_SAMPLE ? 16 : header->size - 8u - id_bytes;
  return *(const uint64_t *)ring_at(ring, position + offset);
}
