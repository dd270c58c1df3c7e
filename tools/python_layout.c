// Prints one entry of known_layouts.inc, for the CPython whose headers it is compiled with.
#define Py_BUILD_CORE
#include <Python.h>
// These need the one above.
#include <frameobject.h>
#include <internal/pycore_pystate.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#endif
#if PY_MINOR_VERSION >= 13
#include <internal/pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif

#define NUMBER(name, value) printf(" ." #name " = %zu,", (size_t)(value))
#define OFFSET(name, type, field) NUMBER(name, offsetof(type, field))
#define PUBLISHED(name, field) OFFSET(name, _Py_DebugOffsets, field)

static void print_text_and_bytes(void) {
  PyASCIIObject text = {.state.kind = 1};
  unsigned state;
  memcpy(&state, &text.state, sizeof state);
  OFFSET(object_type, PyObject, ob_type);
  OFFSET(text_length, PyASCIIObject, length);
  OFFSET(text_state, PyASCIIObject, state);
  NUMBER(text_kind_bit, __builtin_ctz(state));
  NUMBER(ascii_bytes, sizeof(PyASCIIObject));
  NUMBER(compact_bytes, sizeof(PyCompactUnicodeObject));
  OFFSET(bytes_length, PyVarObject, ob_size);
  OFFSET(bytes_data, PyBytesObject, ob_sval);
}

static void print_dictionaries(void) {
  OFFSET(dict_keys, PyDictObject, ma_keys);
  OFFSET(dict_values, PyDictObject, ma_values);
#if PY_MINOR_VERSION >= 11
  OFFSET(type_keys, PyHeapTypeObject, ht_cached_keys);
  OFFSET(keys_index_bits, PyDictKeysObject, dk_log2_index_bytes);
  OFFSET(keys_kind, PyDictKeysObject, dk_kind);
  OFFSET(keys_count, PyDictKeysObject, dk_nentries);
  OFFSET(keys_indexes, PyDictKeysObject, dk_indices);
  OFFSET(values_items, PyDictValues, values);
#endif
#if PY_MINOR_VERSION >= 13
  NUMBER(dict_before_object, -MANAGED_DICT_OFFSET);
#elif PY_MINOR_VERSION >= 11
  NUMBER(dict_before_object, 3 * sizeof(PyObject *));
#endif
}

static void print_tasks(void) {
#if PY_MINOR_VERSION >= 11
  OFFSET(set_mask, PySetObject, mask);
  OFFSET(set_table, PySetObject, table);
  OFFSET(coroutine_state, PyCoroObject, cr_frame_state);
  OFFSET(coroutine_frame, PyCoroObject, cr_iframe);
  printf(" .state_created = %d,", FRAME_CREATED);
#endif
#if PY_MINOR_VERSION >= 13
  printf(" .state_awaiting = %d,", FRAME_SUSPENDED_YIELD_FROM);
#elif PY_MINOR_VERSION >= 11
  printf(" .state_awaiting = %d,", FRAME_SUSPENDED);
#endif
#if PY_MINOR_VERSION >= 14
  OFFSET(frame_stack_top, _PyInterpreterFrame, stackpointer);
  OFFSET(thread_tasks, _PyThreadStateImpl, asyncio_tasks_head);
#elif PY_MINOR_VERSION >= 11
  OFFSET(frame_stack_top, _PyInterpreterFrame, stacktop);
#endif
}

static void print_objects(void) {
  printf(" .objects = {");
  NUMBER(head_bytes, sizeof(PyObject));
  OFFSET(type_name, PyTypeObject, tp_name);
  OFFSET(type_bytes, PyTypeObject, tp_basicsize);
  OFFSET(type_dict_offset, PyTypeObject, tp_dictoffset);
#if PY_MINOR_VERSION <= 11
  OFFSET(runtime_gil, _PyRuntimeState, ceval.gil);
#endif
  OFFSET(gil_holder, struct _gil_runtime_state, last_holder);
  OFFSET(gil_is_locked, struct _gil_runtime_state, locked);
  print_dictionaries();
  print_tasks();
  printf("},\n");
}

#if PY_MINOR_VERSION >= 13
static void print_frames(void) {
  printf("},\n .published = {");
  PUBLISHED(first_interpreter, runtime_state.interpreters_head);
  PUBLISHED(interpreter_next, interpreter_state.next);
  PUBLISHED(interpreter_first_thread, interpreter_state.threads_head);
  PUBLISHED(interpreter_modules, interpreter_state.imports_modules);
  PUBLISHED(interpreter_gil, interpreter_state.ceval_gil);
  PUBLISHED(thread_next, thread_state.next);
  PUBLISHED(thread_interpreter, thread_state.interp);
  PUBLISHED(thread_id, thread_state.thread_id);
  PUBLISHED(thread_frame, thread_state.current_frame);
  PUBLISHED(frame_bytes, interpreter_frame.localsplus);
  PUBLISHED(frame_previous, interpreter_frame.previous);
  PUBLISHED(frame_code, interpreter_frame.executable);
  PUBLISHED(frame_instruction, interpreter_frame.instr_ptr);
  PUBLISHED(frame_owner, interpreter_frame.owner);
  PUBLISHED(code_bytes, code_object.co_code_adaptive);
  PUBLISHED(code_name, code_object.qualname);
  PUBLISHED(code_file, code_object.filename);
  PUBLISHED(code_first_line, code_object.firstlineno);
  PUBLISHED(code_lines, code_object.linetable);
  PUBLISHED(object_type, pyobject.ob_type);
  PUBLISHED(text_length, unicode_object.length);
  PUBLISHED(text_state, unicode_object.state);
  PUBLISHED(ascii_bytes, unicode_object.asciiobject_size);
  PUBLISHED(bytes_length, bytes_object.ob_size);
  PUBLISHED(bytes_data, bytes_object.ob_sval);
#if PY_MINOR_VERSION >= 14
  PUBLISHED(frame_code_copy, interpreter_frame.tlbc_index);
  PUBLISHED(code_copies, code_object.co_tlbc);
#endif
#if PY_MINOR_VERSION >= 15
  PUBLISHED(thread_base_frame, thread_state.base_frame);
#endif
}
#else
static void print_frames(void) {
  OFFSET(first_interpreter, _PyRuntimeState, interpreters.head);
  OFFSET(interpreter_next, PyInterpreterState, next);
#if PY_MINOR_VERSION == 12
  OFFSET(interpreter_modules, PyInterpreterState, imports.modules);
  OFFSET(interpreter_gil, PyInterpreterState, ceval.gil);
#else
  OFFSET(interpreter_modules, PyInterpreterState, modules);
#endif
  OFFSET(thread_next, PyThreadState, next);
  OFFSET(thread_interpreter, PyThreadState, interp);
  OFFSET(thread_id, PyThreadState, thread_id);
  OFFSET(code_file, PyCodeObject, co_filename);
  OFFSET(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION >= 10
  OFFSET(code_lines, PyCodeObject, co_linetable);
#else
  OFFSET(code_lines, PyCodeObject, co_lnotab);
#endif
#if PY_MINOR_VERSION >= 11
  OFFSET(interpreter_first_thread, PyInterpreterState, threads.head);
  OFFSET(thread_frame, PyThreadState, cframe);
  OFFSET(cframe_frame, _PyCFrame, current_frame);
  OFFSET(cframe_previous, _PyCFrame, previous);
  OFFSET(frame_bytes, _PyInterpreterFrame, localsplus);
  OFFSET(frame_previous, _PyInterpreterFrame, previous);
  OFFSET(frame_code, _PyInterpreterFrame, f_code);
  OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
  OFFSET(code_bytes, PyCodeObject, co_code_adaptive);
  OFFSET(code_name, PyCodeObject, co_qualname);
#else
  OFFSET(interpreter_first_thread, PyInterpreterState, tstate_head);
  OFFSET(thread_frame, PyThreadState, frame);
  OFFSET(frame_bytes, PyFrameObject, f_blockstack);
  OFFSET(frame_previous, PyFrameObject, f_back);
  OFFSET(frame_code, PyFrameObject, f_code);
  OFFSET(frame_instruction, PyFrameObject, f_lasti);
  NUMBER(code_bytes, sizeof(PyCodeObject));
  OFFSET(code_name, PyCodeObject, co_name);
#endif
#if PY_MINOR_VERSION == 11
  OFFSET(frame_owner, _PyInterpreterFrame, is_entry);
  OFFSET(thread_stack_top, PyThreadState, datastack_top);
#elif PY_MINOR_VERSION == 12
  OFFSET(frame_owner, _PyInterpreterFrame, owner);
#endif
}
#endif

int main(void) {
  printf("{.minor = %d,\n", PY_MINOR_VERSION);
#ifdef Py_GIL_DISABLED
  printf(" .is_free_threaded = true,\n");
#endif
  print_objects();
  printf(" .fixed = {");
  print_text_and_bytes();
  print_frames();
  printf("}},\n");
  return 0;
}
