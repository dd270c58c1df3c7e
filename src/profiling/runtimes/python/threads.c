#include "src/profiling/runtimes/python/threads.h"

#include "src/profiling/runtimes/python/objects.h"

// Its pthread_t, or zero.
static uint64_t find_gil_holder(const struct python_objects *objects) {
  const struct python_layout *layout = &objects->build.layout;
  uint64_t gil = objects->layout->runtime_gil
                     ? objects->runtime + objects->layout->runtime_gil
                     : python_word(objects, objects->interpreter + layout->interpreter_gil);
  uint64_t state = python_word(objects, gil + objects->layout->gil_holder);
  bool is_held = (uint32_t)python_word(objects, gil + objects->layout->gil_is_locked) == 1 &&
                 python_word(objects, state + layout->thread_interpreter) == objects->interpreter;
  return is_held ? python_word(objects, state + layout->thread_id) : 0;
}

// `threading._active` has each thread's object under its pthread_t.
void python_threads_list(struct inspection *inspection) {
  struct python_objects objects;
  struct inspection_request *request = &inspection->request;
  if (!python_objects_open(&objects, inspection)) return;
  request->hint = request->hint ?: python_global(&objects, "threading", "_active");
  uint64_t holder = request->wants_owners ? find_gil_holder(&objects) : 0;
  for (struct python_items items = {.dict = request->hint}; python_items_next(&objects, &items);) {
    struct thread_record record = {
        (pid_t)python_number(&objects, python_attribute(&objects, items.value, "_native_id")),
        .holds_interpreter_lock = holder && python_number(&objects, items.key) == holder};
    AUTO_BUFFER struct buffer name = {0};
    python_append_text(&objects, python_attribute(&objects, items.value, "_name"),
                       sizeof record.name, &name);
    if (record.tid > 0) inspection_add_thread(inspection, record, &name);
  }
}
