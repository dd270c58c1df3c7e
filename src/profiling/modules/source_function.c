#include "src/profiling/modules/source_function.h"

static const struct module_definition no_file;

struct source_function source_function_define(struct definition_writer *writer, const char *name,
                                              const char *file) {
  return (struct source_function){
      .module = definitions_add_module(writer, *file ? file : JIT_MODULE_PATH, &no_file),
      .name = definitions_add_name(writer, name),
      .file = *file ? definitions_add_name(writer, file) : 0};
}

void source_function_retire(struct source_function *function, struct definition_writer *writer) {
  definitions_retire_all(writer, &function->locations);
  definitions_retire(writer, function->module);
  definitions_retire(writer, function->name);
  definitions_retire(writer, function->file);
}

uint32_t source_function_add_location(const struct source_function *function,
                                      struct definition_writer *writer, uint32_t line,
                                      enum frame_role role) {
  if (!function->module || !function->name) return 0;
  return definitions_add_location(
      writer, (struct location_definition){function->module, function->name, .address = line,
                                           .file = function->file, line, role});
}

uint32_t source_function_locate(struct source_function *function, struct definition_writer *writer,
                                uint64_t key, uint32_t line, enum frame_role role) {
  return definitions_keep_id(writer, &function->locations, key,
                             source_function_add_location(function, writer, line, role));
}

uint32_t source_function_add_label(struct definition_writer *writer, const char *module,
                                   const char *name, enum frame_role role) {
  struct source_function label = {.module = definitions_add_module(writer, module, &no_file),
                                  .name = definitions_add_name(writer, name)};
  uint32_t location = source_function_add_location(&label, writer, 0, role);
  source_function_retire(&label, writer);
  return location;
}

uint32_t source_function_marker(struct definition_writer *writer, const char *name) {
  return hash_map_get_id(&writer->markers, (uintptr_t)name)
             ?: definitions_keep_id(
                    writer, &writer->markers, (uintptr_t)name,
                    source_function_add_label(writer, MARKER_MODULE_PATH, name, ROLE_PLAIN));
}
