// The text of `perf script`. A sample is a line such as
//
//   COMMAND [PID/]TID [CPU] SECONDS: PERIOD EVENT: FIELDS
//
// of which -F may leave out any part, and then a line for each frame, the innermost first:
//
//   ADDRESS FUNCTION+OFFSET (MODULE)
//
// With no stack, the one frame is in the place of the fields.
#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/profiling/waits/time_counters.h"
#include "src/report/import/importer.h"
#include "src/report/import/text_lines.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
enum { MAX_WORDS = 24 };

struct header {
  struct cursor command, event;
  int32_t pid, tid;
  uint32_t cpu;
  uint64_t time_ns, period;
  bool has_time;
  const char *rest;
};

struct script {
  struct importer *importer;
  struct interner frames;      // The lines as they are written.
  VECTOR(uint32_t) locations;  // By frame.
  struct hash_map names;       // Of the processes, by pid.
  struct timed_sample sample;
  bool is_open, has_time;
  uint32_t lone_frame;  // From the sample's own line.
  size_t inlined;       // How many frames at the end of the stack are inlined.
  uint64_t samples;
};

// In a shape, 9 stands for one digit or more.
static bool has_shape(struct cursor word, const char *shape) {
  const char *at = (const char *)word.at, *end = at + word.left;
  for (; *shape && at < end; shape++) {
    size_t length = *shape == '9' ? strspn(at + (*at == '-'), DIGITS) : *shape == *at;
    if (!length) return false;
    at += length + (*shape == '9' && *at == '-');
  }
  return !*shape && at == end;
}

static uint64_t read_time(const char *text) {
  char *fraction;
  uint64_t time_ns = strtoull(text, &fraction, 10) * NS_PER_S;
  for (uint64_t unit = NS_PER_S / 10; isdigit((unsigned char)*++fraction); unit /= 10)
    time_ns += unit * (*fraction - '0');
  return time_ns;
}

static size_t split_words(const char *line, struct cursor *words) {
  size_t count = 0;
  for (; count < MAX_WORDS && *(line += strspn(line, " \t")); count++) {
    words[count] = cursor_over(line, strcspn(line, " \t"));
    line += words[count].left;
  }
  return count;
}

static const char *text_of(struct cursor word) { return (const char *)word.at; }
static bool is_event(struct cursor word) { return word.left > 1 && word.at[word.left - 1] == ':'; }

// Takes the words from the one after the time. Returns how many it has used.
static size_t read_event(const struct cursor *words, size_t count, struct header *header) {
  size_t used = count && has_shape(*words, "9") && (count == 1 || is_event(words[1]));
  if (used) header->period = strtoull(text_of(*words), NULL, 10);
  if (used == count || !is_event(words[used])) return used;
  header->event = cursor_over(words[used].at, words[used].left - 1);
  return used + 1;
}

// A command may have blanks and numbers, so the words are read outwards from the time or the event.
static struct header read_header(const char *line) {
  struct cursor words[MAX_WORDS];
  size_t count = split_words(line, words), at = 0;
  struct header header = {.rest = ""};
  while (at < count && !has_shape(words[at], "9.9:")) at++;
  if ((header.has_time = at < count)) {
    header.time_ns = read_time(text_of(words[at]));
  } else {
    for (at = MIN(count, 1); at < count && !is_event(words[at]);) at++;
    at -= at < count && at > 2 && has_shape(words[at - 1], "9") &&
          strchr(DIGITS "[", *words[at - 2].at);
  }
  size_t after = at + header.has_time;
  after += read_event(words + after, count - after, &header);
  if (after < count) header.rest = text_of(words[after]);
  if (at && has_shape(words[at - 1], "[9]"))
    header.cpu = strtoul(text_of(words[--at]) + 1, NULL, 10);
  if (at && (has_shape(words[at - 1], "9") || has_shape(words[at - 1], "9/9"))) {
    char *end;
    header.tid = header.pid = (int32_t)strtol(text_of(words[--at]), &end, 10);
    if (*end == '/') header.tid = (int32_t)strtol(end + 1, NULL, 10);
  }
  if (at)
    header.command = cursor_over(words->at, words[at - 1].at + words[at - 1].left - words->at);
  return header;
}

static bool is_frame(const char *text) {
  text += strspn(text, " \t");
  size_t digits = strspn(text, HEX_DIGITS);
  return digits && digits <= 16 && strchr(" \t", text[digits]);
}

// An editor may have turned the tab into spaces. A sample with no stack has spaces before it too.
static bool is_frame_line(const char *line) {
  if (*line != ' ') return *line == '\t' && is_frame(line);
  return is_frame(line) && strchr(line + strspn(line, " "), ' ') && !read_header(line).has_time;
}

bool script_has_start(const char *first_line, const char *second_line) {
  struct header header = read_header(first_line);
  if (strstr(first_line, " PERF_RECORD_")) return true;
  return (header.has_time && header.event.left) ||
         (second_line && is_frame_line(second_line) && !is_frame_line(first_line)) ||
         (header.has_time && header.tid && !folded_is_line(first_line));
}

// A function's name may end in brackets too, but has no blank before those.
static char *cut_module(char *text) {
  char *end = strchr(text, '\0');
  if (end == text || end[-1] != ')') return end;
  int depth = 0;
  for (char *at = end - 1; at >= text; at--) {
    depth += (*at == ')') - (*at == '(');
    if (depth) continue;
    if (at > text && at[-1] != ' ') break;
    end[-1] = *(at > text ? at - 1 : at) = '\0';
    return at + 1;
  }
  return end;
}

static uint32_t add_location(struct importer *importer, char *text) {
  struct profile_location location = {.place = {.address = strtoull(text, &text, 16)}};
  text += strspn(text, " \t");
  const char *module = cut_module(text);
  char *offset = strrchr(text, '+');
  if (offset && text_starts_with(offset, "+0x") && !offset[3 + strspn(offset + 3, HEX_DIGITS)])
    *offset = '\0';
  if (!strcmp(module, "[unknown]") || !strcmp(module, "inlined")) module = "";
  location.place.module = importer_module(importer, module, 0);
  if (!*module && !*text) text = "[unknown]";
  if (!*module || strcmp(text, "[unknown]") != 0)
    location.name = profile_add_name(importer->profile, text);
  return profile_add_location(importer->profile, location);
}

static uint32_t find_location(struct script *script, const char *text) {
  text += strspn(text, " \t");
  uint32_t id = interner_keep(&script->frames, text, strlen(text));
  if (!id || !VECTOR_RESERVE(&script->locations, id + (size_t)1)) return 0;
  uint32_t *location = &script->locations.items[id];
  AUTO_FREE char *copy = *location ? NULL : strdup(text);
  return *location = copy ? add_location(script->importer, copy) : *location;
}

// The functions that are inlined at an address come before the one that holds it, and lack its
// module.
static void place_inlined(struct script *script, struct profile_place place) {
  struct importer *importer = script->importer;
  for (size_t i = importer->stack.count; script->inlined; script->inlined--) {
    struct profile_location inlined =
        *profile_location(importer->profile, importer->stack.items[--i]);
    if (inlined.place.address != place.address) break;
    inlined.place = place;
    if (importer->reader->options.hides_inlined)
      importer->stack.count--;
    else
      importer->stack.items[i] =
          profile_add_location(importer->profile, inlined) ?: importer->stack.items[i];
  }
  script->inlined = 0;
}

static bool push_frame(struct script *script, const char *line) {
  uint32_t location = find_location(script, line);
  bool is_inlined = strstr(line, " (inlined)");
  if (location && !is_inlined)
    place_inlined(script, profile_location(script->importer->profile, location)->place);
  script->inlined += is_inlined;
  return importer_push(script->importer, location);
}

static bool end_sample(struct script *script) {
  struct importer *importer = script->importer;
  struct timed_sample *sample = &script->sample;
  bool is_wanted = script->is_open && sample->key.event;
  script->is_open = false;
  script->inlined = 0;
  uint64_t time_ns = is_wanted ? read_range_time(importer->reader, 0, sample->time_ns) : 0;
  if (!is_wanted || !read_range_has(importer->reader, time_ns))
    return importer->stack.count = 0, true;
  if ((!importer->stack.count && script->lone_frame &&
       !importer_push(importer, script->lone_frame)) ||
      !importer_take_stack(importer, true, &sample->key.stack))
    return false;
  read_range_add(importer->reader, sample->key, 1, time_ns, 0, sample->weight);
  read_range_count(importer->reader, *sample);
  return true;
}

// An event may end in modifiers, as "cycles:Pu" does, and a tracepoint has a colon of its own.
static uint32_t find_event(struct importer *importer, struct cursor word) {
  static const char *const clocks[] = {"cpu-clock", "task-clock", WALL_EVENT_NAME,
                                       OFF_CPU_EVENT_NAME, ON_CPU_EVENT_NAME};
  char name[256];
  snprintf(name, sizeof name, "%.*s", (int)word.left, text_of(word) ?: "");
  char *colon = strrchr(name, ':');
  if (colon && !colon[1 + strspn(colon + 1, "ukhIGHpPSDWeb")]) *colon = '\0';
  struct profile_event event = {.name =
                                    profile_add_name(importer->profile, *name ? name : "samples")};
  for (size_t i = 0; i < COUNT_OF(clocks); i++) event.is_time |= !strcmp(name, clocks[i]);
  return importer_event(importer, event);
}

// A process is called as its main thread is, or until that is seen as its first.
static uint32_t find_thread(struct script *script, const struct header *header) {
  struct profile *profile = script->importer->profile;
  uint32_t name = profile_add_text(profile, header->command);
  uint32_t process = header->pid == header->tid ? 0 : hash_map_get_id(&script->names, header->pid);
  profile->is_out_of_memory |=
      !process && name && !hash_map_put_id(&script->names, header->pid, name);
  return importer_thread(script->importer,
                         (struct profile_task){header->pid, .name = process ?: name},
                         (struct profile_task){header->tid, .name = name});
}

static bool start_sample(struct script *script, const char *line, uint64_t number) {
  struct importer *importer = script->importer;
  struct header header = read_header(line);
  if (strstr(line, "PERF_RECORD_") || text_starts_with(header.rest, "lost ")) return true;
  if (!script->samples++) script->has_time = header.has_time;
  if (script->has_time && !header.has_time)
    return error_set(importer->error,
                     "line %" PRIu64
                     " of %s is neither a sample nor a frame; give only what `perf "
                     "script` prints on its standard output",
                     number, importer->input->name);
  if (!header.has_time && importer->reader->options.needs_times)
    return error_set(importer->error, "%s has no times; add `-F +time` to `perf script`",
                     importer->input->name);
  script->is_open = true;
  script->sample = (struct timed_sample){
      {.thread = find_thread(script, &header), .event = find_event(importer, header.event)},
      header.cpu,
      .time_ns = header.time_ns,
      header.period};
  script->lone_frame = is_frame(header.rest) ? find_location(script, header.rest) : 0;
  return true;
}

static bool read_lines(struct script *script) {
  AUTO_TEXT_LINES struct text_lines lines = {.input = script->importer->input};
  for (const char *line; (line = text_lines_next(&lines));) {
    if (text_lines_is_comment(line)) continue;
    if (is_frame_line(line)) {
      if (!push_frame(script, line)) return false;
    } else if (isblank((unsigned char)*line) && script->is_open && !read_header(line).has_time) {
      continue;  // A frame's source line, or registers.
    } else if (!end_sample(script) || !start_sample(script, line, lines.number)) {
      return false;
    }
  }
  return end_sample(script) && text_lines_check(&lines, script->importer->error);
}

bool script_import(struct importer *importer) {
  struct script script = {.importer = importer};
  bool is_read = read_lines(&script);
  interner_deinit(&script.frames);
  VECTOR_FREE(&script.locations);
  hash_map_deinit(&script.names);
  return is_read;
}
