#include "src/profiling/runtimes/v8/script_places.h"

#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/v8/jit_names.h"
#include "src/profiling/source_maps/script_url.h"

bool script_places_init(struct script_places *places, struct runtime_reader *reader UNUSED,
                        const struct address_space *space UNUSED,
                        const struct script_facts *facts) {
  *places = (struct script_places){.path = script_url_to_path(facts->name)};
  return places->path;
}

void script_places_deinit(struct script_places *places) {
  free(places->path);
  *places = (struct script_places){0};
}

uint32_t script_places_add_location(const struct script_places *places,
                                    struct definition_writer *writer, const char *name,
                                    struct text_position start, struct text_position at,
                                    enum frame_role role) {
  struct original_position origin = position_table_find(&places->map, start);
  struct original_position running = position_table_find(&places->map, at);
  if (!running.path) running = origin.path ? origin : (struct original_position){places->path, at};
  if (!origin.path) origin = (struct original_position){places->path, start};
  AUTO_BUFFER struct buffer text = {0};
  if (!*name && !start.line && !start.column) {
    name = v8_name_anonymous(running.path, 1, 1, &text);
  } else if (!*name) {
    name =
        v8_name_anonymous(origin.path, origin.position.line + 1, origin.position.column + 1, &text);
  }
  struct source_function function = source_function_define(writer, name, running.path);
  uint32_t location =
      source_function_add_location(&function, writer, running.position.line + 1, role);
  source_function_retire(&function, writer);
  return location;
}
