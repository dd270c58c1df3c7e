#include "src/push/pusher.h"

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/report/import/import.h"

// Pyroscope takes 16,000 samples and 4 MiB, and may hold a profile in more bytes than we send.
enum { MAX_SAMPLES = 16000, MAX_BYTES = 2 * 1024 * 1024 };

bool pusher_init(struct pusher *pusher, const struct push_settings *settings, struct error *error) {
  *pusher =
      (struct pusher){settings, sender_create(settings, error), .limits = {MAX_SAMPLES, MAX_BYTES}};
  return pusher->sender;
}

void pusher_deinit(struct pusher *pusher) { sender_destroy(pusher->sender); }

static bool send_profile(struct pusher *pusher, const struct profile *profile, const char *name,
                         struct error *error) {
  AUTO_VECTOR request_order order = {0};
  AUTO_BUFFER struct buffer request = {0};
  if (!request_order_init(&order, profile)) return error_out_of_memory(error);
  while (pusher->position < order.count) {
    size_t end = pusher->position;
    if (!request_encode(&request, profile, &order, &end, pusher->limits, pusher->settings))
      return error_out_of_memory(error);
    enum send_result result = sender_send(pusher->sender, &request, error);
    if (result == SEND_FAILED) return false;
    if (result == SEND_TOO_LARGE && end - pusher->position > 1) {
      pusher->limits.bytes = MIN(pusher->limits.bytes, request.size) / 2;
      continue;
    }
    if (result) log_line("%s: %s", name, error->message);
    pusher->requests++;
    pusher->rejected_requests += result != SEND_ACCEPTED;
    pusher->position = end;
    if (pusher->on_progress && !pusher->on_progress(pusher, error)) return false;
  }
  return true;
}

static bool read_profile(struct profile *profile, int fd, const char *path, struct error *error) {
  struct packet_reader reader = {profile, .options = {.by_thread = true}};
  AUTO_INPUT_FILE struct input_file input;
  packet_reader_next_file(&reader, false, 0);
  bool is_read = input_file_start(&input, fd, path, error) && import_file(&input, &reader, error);
  profile->covered_ns = profile->duration_ns = MAX(reader.file_length_ns, reader.latest_ns);
  packet_reader_deinit(&reader);
  // A server files a profile by its time, so one that has none counts as ending now.
  profile->started_at_ns = profile->started_at_ns ?: clock_ns(CLOCK_REALTIME) - profile->covered_ns;
  if (!is_read) return false;
  if (profile->is_out_of_memory) return error_out_of_memory(error);
  return profile->events.count || error_set(error,
                                            "%s has no samples and no heap profile; give a trace "
                                            "of `tperf record` or `tperf heap`",
                                            input.name);
}

enum push_result pusher_send_file(struct pusher *pusher, int fd, const char *path,
                                  struct error *error) {
  struct profile profile = {0};
  enum push_result result = PUSH_DONE;
  if (!read_profile(&profile, fd, path, error)) {
    result = profile.is_out_of_memory ? PUSH_FAILED : PUSH_UNREADABLE;
  } else if (!send_profile(pusher, &profile, input_file_name(path), error)) {
    result = PUSH_FAILED;
  }
  profile_deinit(&profile);
  return result;
}
