#include "src/profiling/runtimes/v8/build.h"

#include <string.h>

#include "src/base/macros.h"

// What V8 does not export in every version. It is from objects/code.h, code-kind.h,
// shared-function-info.tq, bytecode-array.tq, interpreter/bytecodes.h and wasm/wasm-objects.h.
// clang-format off
static const struct v8_layout versions[] = {
  {.major = 11, .minor = 3, .shared_name = 16, .shared_script = 32, .code_data = 16, .code_positions = 24,
   .code_flags = 48, .code_size = 56, .bytecodes_positions = 32, .regexp_kind = 3, .bytecode_count = 198,
   .wasm_instance_link = 208},
  {.major = 12, .minor = 4, .shared_name = 16, .shared_script = 32, .code_data = 8, .code_positions = 16,
   .code_flags = 48, .code_size = 52, .bytecodes_positions = 24, .regexp_kind = 3, .bytecode_count = 203,
   .loop_bytecode = 142, .wasm_instance_link = 160},
  {.major = 13, .minor = 6, .shared_name = 24, .shared_script = 40, .code_data = 8, .code_positions = 16,
   .code_flags = 52, .code_size = 56, .bytecodes_positions = 24, .regexp_kind = 3, .bytecode_count = 208,
   .loop_bytecode = 146, .wasm_instance_link = 152},
  {.major = 14, .minor = 6, .shared_name = 24, .shared_script = 40, .code_data = 8, .code_positions = 16,
   .code_flags = 52, .code_size = 56, .bytecodes_positions = 24, .regexp_kind = 4, .bytecode_count = 212,
   .loop_bytecode = 149, .wasm_instance_link = 104},
};
// clang-format on

#define EXPORTED(field, name) \
  { offsetof(struct v8_layout, field), "v8dbg_" name }
static const struct exported_value {
  size_t field;
  const char *symbol;
} exported_values[] = {
    EXPORTED(script_type, "type_Script__SCRIPT_TYPE"),
    EXPORTED(debug_info_type, "type_DebugInfo__DEBUG_INFO_TYPE"),
    EXPORTED(shared_type, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"),
    EXPORTED(scope_info_type, "type_ScopeInfo__SCOPE_INFO_TYPE"),
    EXPORTED(code_type, "type_Code__CODE_TYPE"),
    EXPORTED(stream_type, "type_InstructionStream__INSTRUCTION_STREAM_TYPE"),
    EXPORTED(bytecodes_type, "type_BytecodeArray__BYTECODE_ARRAY_TYPE"),
    EXPORTED(interpreter_data_type, "type_InterpreterData__INTERPRETER_DATA_TYPE"),
    EXPORTED(regexp_type, "type_JSRegExp__JS_REG_EXP_TYPE"),
    EXPORTED(function_shared, "class_JSFunction__shared__SharedFunctionInfo"),
    EXPORTED(shared_flags, "class_SharedFunctionInfo__flags__int"),
    EXPORTED(stream_header_bytes, "class_InstructionStream__instruction_start__uintptr_t"),
    EXPORTED(bytecodes_data, "class_BytecodeArray__data__uintptr_t"),
    EXPORTED(literals_index, "DeoptimizationDataLiteralArrayIndex"),
    EXPORTED(optimization_id_index, "DeoptimizationDataOptimizationIdIndex"),
    EXPORTED(inlinings_index, "DeoptimizationDataInliningPositionsIndex"),
    EXPORTED(baseline_kind, "CodeKindBaseline"),
    EXPORTED(wasm_frame_type, "frametype_WasmFrame"),
};

// Zero if the file has no such variable.
static uint16_t read_variable(const struct runtime_file *file, const char *name) {
  uint64_t address = file->find_symbol(file, name);
  const void *bytes = address ? file->read(file, address, sizeof(int32_t)) : NULL;
  int32_t value = 0;
  if (bytes) memcpy(&value, bytes, sizeof value);
  return value;
}

// A build that compresses its pointers has other offsets throughout.
static bool complete(const struct runtime_file *file, struct v8_layout *layout) {
  for (const struct exported_value *each = exported_values;
       each < exported_values + COUNT_OF(exported_values); each++) {
    uint16_t value = read_variable(file, each->symbol);
    if (!value) return false;
    memcpy((uint8_t *)layout + each->field, &value, sizeof value);
  }
  if (layout->major >= V8_FIRST_WITH_REGEXP_DATA)
    layout->regexp_type = read_variable(file, "v8dbg_type_IrRegExpData__IR_REG_EXP_DATA_TYPE");
  layout->bytecode_sizes =
      file->find_symbol(file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
  return read_variable(file, "v8dbg_TaggedSize") == sizeof(uint64_t);
}

bool v8_build_recognize(const struct runtime_file *file, struct runtime_layout *layout) {
  if (!file->has_function(file, V8_VERSION_FUNCTION)) return false;
  struct v8_layout own = {.major = read_variable(file, "_ZN2v88internal7Version6major_E"),
                          .minor = read_variable(file, "_ZN2v88internal7Version6minor_E")};
  for (const struct v8_layout *each = versions; each < versions + COUNT_OF(versions); each++) {
    if (each->major != own.major || each->minor != own.minor) continue;
    own = *each;
    own.is_known = complete(file, &own);
  }
  memcpy(layout->words, &own, sizeof own);
  return true;
}
