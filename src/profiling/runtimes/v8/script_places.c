#include "src/profiling/runtimes/v8/script_places.h"

#include "src/base/file.h"
#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/runtimes/v8/jit_names.h"
#include "src/profiling/source_maps/script_code.h"
#include "src/profiling/source_maps/script_url.h"

// For all the scripts of all processes.
#define MAP_BUDGET_BYTES (128 * MIB)

static bool take_table(struct script_places *places, int fd, struct file_reply *reply) {
  size_t *held = &places->context->source_map_bytes;
  off_t size = lseek(fd, 0, SEEK_END);
  if (size < 0 || (size_t)size > MAP_BUDGET_BYTES - *held)
    return file_reply_fail(reply, FILE_BAD, "the source maps in use take over 128 MiB");
  struct buffer *bytes = &places->map_bytes;
  bytes->data = malloc(size);
  if (!bytes->data || pread(fd, bytes->data, size, 0) != size)
    return file_reply_fail(reply, FILE_BAD, "there was no memory for it");
  *held += bytes->size = size;
  return position_table_init(&places->map, bytes) ||
         file_reply_fail(reply, FILE_BAD, "it is damaged");
}

static bool load_map(struct script_places *places, const struct address_space *space,
                     const struct script_code *code, struct file_reply *reply) {
  struct file_request request;
  file_request_init(&request, FILE_READ_SOURCE_MAP, &space->owner, NULL);
  snprintf(request.path, sizeof request.path, "%s", places->path);
  request.offset = script_code_bytes(code);
  request.is_two_byte = code->is_two_byte;
  AUTO_CLOSE int data = file_in_memory("script", code->bytes, request.offset);
  if (data < 0) return file_reply_fail(reply, FILE_BAD, "there was no memory for it");
  AUTO_CLOSE int table = module_ask_with_data(
      &(struct module_view){places->context, .space = space}, &request, data, reply);
  return table >= 0 && take_table(places, table, reply);
}

bool script_places_init(struct script_places *places, struct runtime_reader *reader,
                        const struct address_space *space, const struct script_facts *facts) {
  *places =
      (struct script_places){script_url_to_path(facts->name), .context = &reader->cache->context};
  if (!places->path) return false;
  struct script_code code = {facts->code.at, facts->code.left >> facts->is_two_byte,
                             facts->is_two_byte};
  struct script_code url = script_code_find_map_url(&code);
  if (!url.length) return true;
  struct file_reply reply = {0};
  if (load_map(places, space, &code, &reply)) {
    places->is_transformed = position_table_has_path(&places->map, places->path);
    return true;
  }
  places->is_transformed = script_code_is_data_url(&url);
  // Many packages are published without their maps, or with wrong ones.
  if (*reply.problem && !names_match(places->path, v8_names.package_folders))
    runtime_findings_add_note(reader->findings, "the source map of %s is not used: %s",
                              places->path, reply.problem);
  return true;
}

void script_places_deinit(struct script_places *places) {
  if (places->context) places->context->source_map_bytes -= places->map_bytes.size;
  buffer_deinit(&places->map_bytes);
  free(places->path);
  *places = (struct script_places){0};
}

uint32_t script_places_add_location(const struct script_places *places,
                                    struct definition_writer *writer, const char *name,
                                    struct text_position start, const struct text_position *at,
                                    enum frame_role role) {
  struct original_position origin = position_table_find(&places->map, start);
  struct text_position place = at ? *at : start;
  struct original_position running = position_table_find(&places->map, place);
  bool has_line = at && (running.path || origin.path || !places->is_transformed);
  if (!running.path)
    running = origin.path ? origin : (struct original_position){places->path, place};
  bool has_start = origin.path || !places->is_transformed;
  if (!origin.path) origin = (struct original_position){places->path, start};
  AUTO_BUFFER struct buffer text = {0};
  if (!*name && !start.line && !start.column) {
    name = v8_name_anonymous(running.path, 1, 1, &text);
  } else if (!*name) {
    name = v8_name_anonymous(origin.path, has_start ? origin.position.line + 1 : 0,
                             origin.position.column + 1, &text);
  }
  struct source_function function = source_function_define(writer, name, running.path);
  uint32_t location = source_function_add_location(&function, writer,
                                                   has_line ? running.position.line + 1 : 0, role);
  source_function_retire(&function, writer);
  return location;
}
