// Prints one entry of known_layouts.inc, for the CRuby whose headers it is compiled with.
#include <stddef.h>
#include <stdio.h>

// The order of these is that of Ruby's own files.
// clang-format off
#include "vm_core.h"
#include "iseq.h"
#include "internal/class.h"
#include "internal/imemo.h"
#include "ruby/version.h"
// clang-format on

#define NUMBER(name, value) printf(" ." #name " = %zu,", (size_t)(value))
#define OFFSET(name, type, field) NUMBER(name, offsetof(type, field))
#define IS_AT(offset, type, field) \
  _Static_assert(offsetof(type, field) == (offset), "walk.h has this")
#define IS(value, name) _Static_assert((name) == (value), "walk.h has this")

typedef struct rb_iseq_constant_body body;

IS_AT(0, rb_thread_t, lt_node);
IS_AT(0, rb_execution_context_t, vm_stack);
IS_AT(8, rb_execution_context_t, vm_stack_size);
IS_AT(16, rb_execution_context_t, cfp);
IS_AT(0, rb_control_frame_t, pc);
IS_AT(16, rb_control_frame_t, iseq);
IS_AT(32, rb_control_frame_t, ep);
IS_AT(16, rb_iseq_t, body);
IS_AT(4, body, iseq_size);
IS_AT(8, body, iseq_encoded);
IS_AT(0, struct iseq_insn_info_entry, line_no);
IS_AT(16, rb_callable_method_entry_t, def);
IS_AT(32, rb_callable_method_entry_t, owner);
IS_AT(8, struct vm_svar, cref_or_me);
IS_AT(24, struct RString, as.heap.ptr);
IS_AT(16, struct RArray, as.heap.len);
IS_AT(32, struct RArray, as.heap.ptr);
IS(0, VM_METHOD_TYPE_ISEQ);
IS(0x7fff0001, VM_FRAME_MAGIC_MASK);
IS(0x11110001, VM_FRAME_MAGIC_METHOD);
IS(0x55550001, VM_FRAME_MAGIC_CFUNC);
IS(0x66660001, VM_FRAME_MAGIC_IFUNC);
IS(0x77770001, VM_FRAME_MAGIC_EVAL);
IS(0x79990001, VM_FRAME_MAGIC_DUMMY);
IS(0x2, VM_ENV_FLAG_LOCAL);
IS(0x20, VM_FRAME_FLAG_FINISH);
IS(0x40, VM_FRAME_FLAG_BMETHOD);
IS(-2, VM_ENV_DATA_INDEX_ME_CREF);
IS(0x1a, RUBY_T_IMEMO);
IS(12, RUBY_FL_USHIFT);
IS(0x2000, RSTRING_NOEMBED);
IS(0x2000, RARRAY_EMBED_FLAG);
IS(15, RARRAY_EMBED_LEN_SHIFT);
IS(4, RUBY_ID_SCOPE_SHIFT);
IS(2, VM_INSN_INFO_TABLE_IMPL);

static void print_class(void) {
#if RUBY_API_VERSION_CODE >= 30300
#ifdef RCLASS_EXT_PRIME
  size_t extension = (size_t)RCLASS_EXT_PRIME((VALUE)0);
#else
  size_t extension = (size_t)RCLASS_EXT((VALUE)0);
#endif
  NUMBER(class_path, extension + offsetof(rb_classext_t, classpath));
  NUMBER(class_attached, extension + offsetof(rb_classext_t, as.singleton_class.attached_object));
#elif RUBY_API_VERSION_CODE >= 30200
  NUMBER(class_variables, sizeof(struct RClass) + offsetof(rb_classext_t, iv_ptr));
  OFFSET(vm_shapes, rb_vm_t, shape_list);
  IS_AT(offsetof(rb_vm_t, shape_list) + 8, rb_vm_t, root_shape);
  IS_AT(8, rb_shape_t, edge_name);
  IS_AT(16, rb_shape_t, next_iv_index);
  IS_AT(28, rb_shape_t, parent_id);
  IS(32, sizeof(rb_shape_t));
#else
  OFFSET(class_extension, struct RClass, ptr);
  OFFSET(class_variables, rb_classext_t, iv_tbl);
#endif
  NUMBER(singleton_flag, RUBY_FL_SINGLETON);
}

int main(int count, char **words) {
  printf("{%d, %d, %s, {", RUBY_API_VERSION_MAJOR, RUBY_API_VERSION_MINOR, words[count - 1]);
  OFFSET(vm_ractors, rb_vm_t, ractor.set);
  OFFSET(vm_main_thread, rb_vm_t, ractor.main_thread);
  OFFSET(thread_vm, rb_thread_t, vm);
  OFFSET(thread_context, rb_thread_t, ec);
  OFFSET(context_stack_start, rb_execution_context_t, machine.stack_start);
  OFFSET(context_stack_bytes, rb_execution_context_t, machine.stack_maxsize);
  NUMBER(frame_bytes, sizeof(rb_control_frame_t));
  OFFSET(body_path, body, location.pathobj);
  OFFSET(body_base_label, body, location.base_label);
  OFFSET(body_label, body, location.label);
  OFFSET(body_lines, body, insns_info.body);
  OFFSET(body_line_count, body, insns_info.size);
  OFFSET(body_line_index, body, insns_info.succ_index_table);
  NUMBER(line_bytes, sizeof(struct iseq_insn_info_entry));
  OFFSET(definition_code, rb_method_definition_t, body.cfunc.func);
  OFFSET(definition_name, rb_method_definition_t, original_id);
  OFFSET(definition_serial, rb_method_definition_t, method_serial);
  print_class();
  OFFSET(string_embedded, struct RString, as.embed.ary);
  NUMBER(array_length_mask, RARRAY_EMBED_LEN_MASK >> RARRAY_EMBED_LEN_SHIFT);
  NUMBER(last_operator, tLAST_OP_ID);
  NUMBER(symbols_at_start, tNEXT_ID - (RUBY_API_VERSION_MAJOR < 4));
  NUMBER(memo_variables, imemo_svar);
  NUMBER(memo_method, imemo_ment);
  NUMBER(memo_code, imemo_iseq);
  puts("}},");
}
