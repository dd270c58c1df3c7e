// tperf symbolize: copies a trace, and appends the names and lines that its frames lack.
#include <errno.h>
#include <inttypes.h>

#include "src/base/file.h"
#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/arguments.h"
#include "src/profiling/common/module_symbols.h"
#include "src/report/annotation/symbol_source.h"
#include "src/report/read/packet_reader.h"
#include "src/session/output_file.h"
#include "src/tracing/packet_compressor.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

static const char help[] =
    "Usage: tperf symbolize [OPTION]... [TRACE]\n"
    "\n"
    "Adds function names, inlined functions and lines to a trace, from debug files that were not\n"
    "there when it was recorded. It matches them by build id, and fetches them if DEBUGINFOD_URLS\n"
    "is set. The default TRACE is " DEFAULT_TRACE
    ", and - is the standard input.\n"
    "\n"
    "  -o, --out FILE        Write the result here. Default: replace TRACE\n"
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --timeout TIME    Give up on a file that takes longer to read. Default: 5m\n"
    "\n"
    "Example:\n"
    "  tperf symbolize --symbol-dir build/debug server.pftrace\n";

enum { DEFAULT_TIMEOUT_MS = 5 * 60 * 1000 };

struct job {
  char folders[MAX_SYMBOL_FOLDERS_BYTES];
  uint64_t timeout_ms;
  struct profile profile;
  struct packet_reader reader;
  struct output_file output;
  struct buffer pending;
  struct packet_compressor compressor;
  int failure;        // Of a write.
  uint64_t improved;  // Addresses.
};

static void write_pending(struct job *job) {
  if (job->pending.failed) job->failure = ENOMEM;
  packet_compressor_run(&job->compressor, &job->pending, 0);
  if (!job->failure && !file_write_all(job->output.fd, job->pending.data, job->pending.size))
    job->failure = errno;
  buffer_clear(&job->pending);
}

static bool copy_packet(void *context, struct cursor packet) {
  struct job *job = context;
  if (!packet_reader_visit(&job->reader, packet)) return false;
  wire_bytes(&job->pending, TRACE_PACKET, packet.at, packet.left);
  if (job->pending.size >= PACKET_RUN_BYTES) write_pending(job);
  return true;
}

static int compare_places(const void *left, const void *right) {
  const struct profile_location *a = left, *b = right;
  return COMPARE(a->place.module, b->place.module) ?: COMPARE(a->place.address, b->place.address);
}

static void end_packet(struct job *job, struct buffer *packet, size_t start) {
  if (!packet->size) return;
  wire_end(packet, start);
  wire_bytes(&job->pending, TRACE_PACKET, packet->data, packet->size);
  job->pending.failed |= packet->failed;
  buffer_clear(packet);
  write_pending(job);
}

static bool lacks_name(const struct profile *profile, const struct profile_location *location) {
  return !location->name && !profile_lines_at(profile, location->place);
}

// Returns how many addresses got their first name.
static size_t write_answers(struct job *job, const struct symbol_source *source,
                            const struct profile_location *locations, size_t count,
                            struct cursor answers) {
  AUTO_BUFFER struct buffer packet = {0};
  size_t start = 0, named = 0;
  for (struct address_answer answer; address_query_next_answer(&answers, count, &answer);) {
    const struct profile_location *location = &locations[answer.index];
    bool is_first_name = lacks_name(&job->profile, location), has_line = *answer.lines->file;
    bool has_lines_already = profile_lines_at(&job->profile, location->place);
    if (!is_first_name && !has_line && (answer.count == 1 || has_lines_already)) continue;
    if (location->name)
      answer.lines[answer.count - 1].function = profile_text(&job->profile, location->name);
    if (!packet.size) {
      start = module_symbols_begin(&packet, source->path, source->build_id.bytes,
                                   source->build_id.size);
    }
    module_symbols_add(&packet, location->place.address, answer.lines, answer.count);
    named += is_first_name;
    job->improved++;
    if (packet.size >= MODULE_SYMBOLS_PACKET_BYTES) end_packet(job, &packet, start);
  }
  end_packet(job, &packet, start);
  return named;
}

// Takes the locations of one module, in order, with one for each address.
static void symbolize_module(struct job *job, const struct profile_location *locations,
                             size_t count) {
  const struct profile *profile = &job->profile;
  struct symbol_source source =
      symbol_source_of(profile, locations->place.module, job->folders, job->timeout_ms);
  if (!symbol_source_is_file(source.path)) return;

  AUTO_BUFFER struct buffer addresses = {0}, answers = {0};
  size_t unnamed = 0;
  for (const struct profile_location *at = locations; at < locations + count; at++) {
    buffer_append(&addresses, &at->place.address, sizeof at->place.address);
    unnamed += lacks_name(profile, at);
  }
  bool has_debug_file = source.build_id.size && symbol_source_ask(&source, &addresses, &answers);
  unnamed -= write_answers(job, &source, locations, count, cursor_over(answers.data, answers.size));
  if (unnamed && !has_debug_file) {
    log_line(
        "%zu addresses of %s have no name: %s", unnamed, source.path,
        source.build_id.size
            ? "no debug file matches; give its folder with --symbol-dir, or set DEBUGINFOD_URLS"
            : "it has no build id; link it with -Wl,--build-id");
  }
}

static void symbolize_all(struct job *job) {
  const struct profile *profile = &job->profile;
  AUTO_VECTOR VECTOR(struct profile_location) wanted = {0};
  for (uint32_t id = 1; id <= profile->locations.ids.highest; id++) {
    const struct profile_location *location = profile_location(profile, id);
    const struct profile_lines *known = profile_lines_at(profile, location->place);
    if ((!known || !known->items->file) && !VECTOR_PUSH(&wanted, *location)) job->failure = ENOMEM;
  }
  VECTOR_SORT(&wanted, compare_places);
  size_t count = 0;
  VECTOR_EACH (location, &wanted) {
    if (!count || compare_places(location, &wanted.items[count - 1]))
      wanted.items[count++] = *location;
  }
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && wanted.items[end].place.module == wanted.items[first].place.module) end++;
    symbolize_module(job, wanted.items + first, end - first);
  }
}

static bool run(struct job *job, const char *input, const char *output, struct error *error) {
  if (!output_file_open(&job->output, output ?: input, 0600, error)) return false;
  if (isatty(job->output.fd))
    return error_set(error, "a trace is binary, and this is a terminal; give -o FILE");
  AUTO_INPUT_FILE struct input_file file;
  if (!input_file_start(&file, input_file_open(input, error), input, error)) return false;
  enum trace_state state = trace_stream_read(&file, copy_packet, job, error);
  if (state == TRACE_UNREADABLE) return false;
  if (state == TRACE_DAMAGED && !output)
    return error_set(error, "replacing %s would lose what follows the damage; give -o FILE", input);
  if (job->profile.is_out_of_memory) return error_out_of_memory(error);
  write_pending(job);
  symbolize_all(job);
  if (job->failure) return output_file_fail(&job->output, job->failure, error);
  if ((job->improved || output) && !output_file_publish(&job->output, error)) return false;
  log_line("added names or lines for %" PRIu64 " addresses", job->improved);
  return true;
}

int symbolize_main(int argc, char **argv) {
  struct arguments arguments = {argc, argv, .help = help};
  struct job job = {.timeout_ms = DEFAULT_TIMEOUT_MS, .reader.profile = &job.profile};
  const char *output = NULL;
  while (arguments_next(&arguments)) {
    if (arguments_is(&arguments, "out")) output = optarg;
    if (arguments_is(&arguments, "timeout")) job.timeout_ms = arguments_duration_ms(&arguments);
    if (arguments_is(&arguments, "symbol-dir"))
      arguments_folder(&arguments, job.folders, sizeof job.folders);
  }
  struct error error;
  bool is_done = run(&job, arguments_operand(&arguments, DEFAULT_TRACE), output, &error);
  output_file_deinit(&job.output);
  buffer_deinit(&job.pending);
  packet_compressor_deinit(&job.compressor);
  packet_reader_deinit(&job.reader);
  profile_deinit(&job.profile);
  return exit_status_of(is_done, &error);
}
