// Prints one entry of known_layouts.inc, for the PHP whose headers it is compiled with.
#include <stddef.h>
#include <stdio.h>

// The order of these is that of PHP's own files.
// clang-format off
#include <main/php_version.h>
#include <Zend/zend.h>
#include <Zend/zend_API.h>
#include <Zend/zend_generators.h>
// clang-format on

#define OFFSET(name, type, field) printf(" ." #name " = %zu,", offsetof(type, field))
#define IS_AT(offset, type, field) \
  _Static_assert(offsetof(type, field) == (offset), "walk.h has this")
#define IS(value, name) _Static_assert((name) == (value), "walk.h has this")

IS_AT(0, zend_execute_data, opline);
IS_AT(16, zend_execute_data, return_value);
IS_AT(24, zend_execute_data, func);
IS_AT(32, zend_execute_data, This.value);
IS_AT(40, zend_execute_data, This.u1.type_info);
IS_AT(48, zend_execute_data, prev_execute_data);
IS_AT(0, zend_function, type);
IS_AT(8, zend_function, common.function_name);
IS_AT(16, zend_function, common.scope);
IS_AT(8, zend_class_entry, name);
IS_AT(4, zend_string, gc.u.type_info);
IS_AT(8, zend_string, h);
IS_AT(16, zend_string, len);
IS_AT(24, zend_string, val);
IS_AT(0, zend_generator, std);
IS_AT(24, zend_op, lineno);
IS(32, sizeof(zend_op));
IS(1 << 17, ZEND_CALL_TOP);
IS(1 << 24, ZEND_CALL_GENERATOR);
IS(1, ZEND_INTERNAL_FUNCTION);
IS(2, ZEND_USER_FUNCTION);
IS(4, ZEND_EVAL_CODE);
IS(6, IS_STRING);
IS(8, IS_OBJECT);

int main(void) {
  printf("{%d, %d, \"API%d,NTS\", {", PHP_MAJOR_VERSION, PHP_MINOR_VERSION, ZEND_MODULE_API_NO);
  OFFSET(globals_frame, zend_executor_globals, current_execute_data);
  OFFSET(function_handler, zend_internal_function, handler);
  OFFSET(function_instructions, zend_op_array, opcodes);
  OFFSET(function_instruction_count, zend_op_array, last);
  OFFSET(function_file, zend_op_array, filename);
  OFFSET(function_first_line, zend_op_array, line_start);
  OFFSET(generator_frame, zend_generator, execute_data);
  OFFSET(generator_parent, zend_generator, node.parent);
  OFFSET(generator_flags, zend_generator, flags);
  puts("}},");
}
