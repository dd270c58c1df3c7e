// Adds samples to the profile of a reader, as far as they are in its range of time. All times count
// from the start of the recording.
#pragma once

#include "src/report/read/packet_reader.h"

// Also extends the profile's duration to that time.
bool read_range_has(struct packet_reader *reader, uint64_t time_ns);

// Cuts a wait, given by its end and its length, to the range. False if none of it is inside.
bool read_range_cut(struct packet_reader *reader, uint64_t *end_ns, uint64_t *length_ns);

// Adds a sample, or the part of a wait that ends at that time. Returns the id of its total.
uint32_t read_range_add(struct packet_reader *reader, struct profile_key key, uint64_t samples,
                        uint64_t time_ns, uint64_t length_ns, uint64_t weight);

// For a sample that has been added: counts it, and keeps it if single samples are wanted.
void read_range_count(struct packet_reader *reader, struct timed_sample sample);

// A file's first samples may be older than its clocks. One with no clocks starts at its first
// sample.
uint64_t read_range_time(struct packet_reader *reader, uint32_t clock, uint64_t timestamp);
