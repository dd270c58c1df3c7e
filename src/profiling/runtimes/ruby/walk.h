// Copies a Ruby thread's frames into a chain. script/walk.h says how this is included.
#pragma once

#include "src/profiling/runtimes/ruby/layout.h"
#include "src/profiling/runtimes/script/walk.h"

// What no version has changed. tools/ruby_layout.c checks those that a header has.
enum {
  RUBY_CONTEXT_STACK = 0,
  RUBY_CONTEXT_STACK_WORDS = 8,
  RUBY_CONTEXT_FRAME = 16,
  RUBY_FRAME_PC = 0,
  RUBY_FRAME_CODE = 16,
  RUBY_FRAME_ENVIRONMENT = 32,
  RUBY_CODE_BODY = 16,
  RUBY_BODY_WORDS = 4,
  RUBY_BODY_BYTECODE = 8,
  RUBY_METHOD_DEFINITION = 16,
  RUBY_METHOD_OWNER = 32,
  RUBY_VARIABLES_METHOD = 8,
  RUBY_DEFINED_IN_RUBY = 0,

  RUBY_MAGIC_MASK = 0x7fff0001,
  RUBY_MAGIC_METHOD = 0x11110001,
  RUBY_MAGIC_NATIVE = 0x55550001,
  RUBY_MAGIC_NATIVE_BLOCK = 0x66660001,
  RUBY_MAGIC_EVAL = 0x77770001,
  RUBY_MAGIC_DUMMY = 0x79990001,
  RUBY_IS_LOCAL = 0x2,
  RUBY_ENTERS_LOOP = 0x20,
  RUBY_IS_METHODS_BLOCK = 0x40,

  RUBY_TYPE_MASK = 0x1f,
  RUBY_CLASS = 0x02,
  RUBY_MODULE = 0x03,
  RUBY_STRING = 0x05,
  RUBY_ARRAY = 0x07,
  RUBY_MEMO = 0x1a,
  RUBY_USER_SHIFT = 12,
  RUBY_EMBEDDING_FLAG = 0x2000,  // An array has it if it is embedded, and a string if it is not.

  RUBY_HINT_SLOTS = 256,
  RUBY_MAX_VM_DISTANCE = 1024,
};

struct ruby_walk {
  struct script_walk script;
  struct ruby_build build;
  __u64 vm, vm_searches, vm_distance;             // The last is a hint.
  __u64 thread, first_thread, ractor, main_list;  // For the search of the thread.
  __u64 frame, frames_end;
  __u64 method, definition, owner, serial, definition_kind, definition_code,
      is_evaluated;  // Of the present frame.
  __u64 style, shape;
  struct script_text text;
  __u64 hints[RUBY_HINT_SLOTS];  // The thread that a native one ran last, which saves a search.
};

WALK_INLINE __u64 ruby_field(const struct ruby_walk *walk, __u32 offset) {
  return script_field(&walk->script, offset);
}

WALK_INLINE bool ruby_read_object(struct ruby_walk *walk, __u64 object, __u32 bytes, __u64 type) {
  return object && !(object & 7) && script_read_struct(&walk->script, object, bytes) &&
         (ruby_field(walk, 0) & RUBY_TYPE_MASK) == type;
}

// The kind of the object that was read last.
WALK_INLINE __u64 ruby_memo_kind(const struct ruby_walk *walk) {
  return ruby_field(walk, 0) >> RUBY_USER_SHIFT & 15;
}

// Sets the walk's text.
WALK_STEP long ruby_find_text(struct ruby_walk *walk, __u64 string) {
  enum { OLD_EMBEDDED = 16, OLD_LENGTH_SHIFT = 14, OLD_LENGTH_MASK = 31 };
  if (!walk) return false;
  walk->text = (struct script_text){0};
  if (!ruby_read_object(walk, string, 32, RUBY_STRING)) return false;
  __u64 flags = ruby_field(walk, 0), embedded = walk->build.layout.string_embedded;
  walk->text = (struct script_text){ruby_field(walk, 24), ruby_field(walk, 16)};
  if (flags & RUBY_EMBEDDING_FLAG) return true;
  walk->text.address = string + embedded;
  if (embedded == OLD_EMBEDDED) walk->text.bytes = flags >> OLD_LENGTH_SHIFT & OLD_LENGTH_MASK;
  return true;
}

WALK_STEP __u64 ruby_item_of(struct ruby_walk *walk, __u64 array, __u64 index) {
  enum { LENGTH_SHIFT = 15 };
  if (!walk || !ruby_read_object(walk, array, 40, RUBY_ARRAY)) return 0;
  __u64 flags = ruby_field(walk, 0), items = ruby_field(walk, 32), length = ruby_field(walk, 16);
  if (flags & RUBY_EMBEDDING_FLAG) {
    items = array + 16;
    length = flags >> LENGTH_SHIFT & walk->build.layout.array_length_mask;
  }
  return index < length ? script_read_word(&walk->script, items + index * 8) : 0;
}

// Sets the walk's text to the name of a symbol. Each array of the table has the strings and the
// symbols of 512 ids, in turn.
WALK_STEP long ruby_find_symbol(struct ruby_walk *walk, __u64 id) {
  enum { SCOPE_BITS = 4, IDS_IN_ARRAY = 512, TABLE_ARRAYS = 16 };
  if (!walk || !walk->build.symbols) return false;
  const struct ruby_layout *layout = &walk->build.layout;
  __u64 serial = id > layout->last_operator ? id >> SCOPE_BITS : id;
  __u64 arrays =
      script_read_word(&walk->script, walk->build.script.bias + walk->build.symbols + TABLE_ARRAYS);
  return ruby_find_text(walk, ruby_item_of(walk, ruby_item_of(walk, arrays, serial / IDS_IN_ARRAY),
                                           serial % IDS_IN_ARRAY * 2));
}

enum { RUBY_SEARCHED_VARIABLES = 8 };  // A class gets those that we want early.

// Whether the name of an id starts with these 8 bytes.
WALK_INLINE bool ruby_has_name(struct ruby_walk *walk, __u64 id, __u64 start_of_name) {
  return ruby_find_symbol(walk, id) && walk->text.bytes >= 8 &&
         script_read_word(&walk->script, walk->text.address) == start_of_name;
}

WALK_STEP __u64 ruby_find_in_table(struct ruby_walk *walk, __u64 class, __u64 start_of_name) {
  enum { TABLE_BOUND = 40, TABLE_ENTRIES = 48, ENTRY_BYTES = 24 };
  if (!walk) return 0;
  const struct ruby_layout *layout = &walk->build.layout;
  struct script_walk *script = &walk->script;
  __u64 table = script_read_word(
      script, script_read_word(script, class + layout->class_extension) + layout->class_variables);
  if (!script_read_struct(script, table, TABLE_ENTRIES + 8)) return 0;
  __u64 count = ruby_field(walk, TABLE_BOUND), entry = ruby_field(walk, TABLE_ENTRIES);
  for (__u64 i = 0; i < RUBY_SEARCHED_VARIABLES && i < count; i++, entry += ENTRY_BYTES)
    if (ruby_has_name(walk, script_read_word(script, entry + 8), start_of_name))
      return script_read_word(script, entry + 16);
  return 0;
}

// The list's address is followed by that of its first shape. Locks come before them, which are
// larger on arm64.
WALK_STEP __u64 ruby_find_shapes(struct ruby_walk *walk) {
  enum { SEARCHED_WORDS = 16 };
  if (!walk || !script_read_struct(&walk->script, walk->vm + walk->build.layout.vm_shapes,
                                   SEARCHED_WORDS * 8 + 8))
    return 0;
  for (__u32 at = 0; at < SEARCHED_WORDS * 8; at += 8)
    if (ruby_field(walk, at) >> 16 && ruby_field(walk, at) == ruby_field(walk, at + 8) &&
        ruby_field(walk, at) - walk->vm > 4096)
      return ruby_field(walk, at);
  return 0;
}

// A shape adds one variable to its parent. This leaves the parent's id in the walk's `shape`.
WALK_STEP __u64 ruby_try_shape(struct ruby_walk *walk, __u64 shapes, __u64 start_of_name) {
  enum { SHAPE_NAME = 8, SHAPE_COUNT = 16, SHAPE_PARENT = 28, SHAPE_BYTES = 32 };
  if (!walk) return 0;
  __u64 id = walk->shape;
  walk->shape = 0;
  if (!script_read_struct(&walk->script, shapes + id * SHAPE_BYTES, SHAPE_BYTES)) return 0;
  __u64 count = script_half_field(&walk->script, SHAPE_COUNT);
  if (count) walk->shape = script_half_field(&walk->script, SHAPE_PARENT);
  return count <= RUBY_SEARCHED_VARIABLES &&
                 ruby_has_name(walk, ruby_field(walk, SHAPE_NAME), start_of_name)
             ? count
             : 0;
}

WALK_INLINE __u64 ruby_find_by_shape(struct ruby_walk *walk, __u64 class, __u64 start_of_name) {
  enum { MOST_VARIABLES = 128 };
  __u64 shapes = ruby_find_shapes(walk), count = 0;
  walk->shape = script_read_word(&walk->script, class) >> 32;
  for (int i = 0; i < MOST_VARIABLES && walk->shape && !count; i++)
    count = ruby_try_shape(walk, shapes, start_of_name);
  return count ? script_read_word(
                     &walk->script,
                     script_read_word(&walk->script, class + walk->build.layout.class_variables) +
                         (count - 1) * 8)
               : 0;
}

WALK_INLINE __u64 ruby_field_of_class(struct ruby_walk *walk, __u64 class, __u32 offset,
                                      __u64 start_of_name) {
  if (offset) return script_read_word(&walk->script, class + offset);
  return walk->build.layout.vm_shapes ? ruby_find_by_shape(walk, class, start_of_name)
                                      : ruby_find_in_table(walk, class, start_of_name);
}

WALK_INLINE __u64 ruby_flags_of_class(struct ruby_walk *walk, __u64 class) {
  __u64 flags = class & 7 ? 0 : script_read_word(&walk->script, class),
        type = flags & RUBY_TYPE_MASK;
  return type == RUBY_CLASS || type == RUBY_MODULE ? flags : 0;
}

// Sets the scope and the style. As in Ruby's backtraces, a class with no lasting name gives
// neither.
WALK_STEP long ruby_find_scope(struct ruby_walk *walk) {
  const __u64 classpath = 0x707373616c635f5f,
              attached = 0x6863617474615f5f;  // "__classp", "__attach"
  if (!walk) return false;
  const struct ruby_layout *layout = &walk->build.layout;
  __u64 class = walk->owner, flags = ruby_flags_of_class(walk, class);
  bool is_singleton = (flags & RUBY_TYPE_MASK) == RUBY_CLASS && flags & layout->singleton_flag;
  if (is_singleton) class = ruby_field_of_class(walk, class, layout->class_attached, attached);
  if (!ruby_flags_of_class(walk, class) ||
      !ruby_find_text(walk, ruby_field_of_class(walk, class, layout->class_path, classpath)) ||
      (__u8)script_read_word(&walk->script, walk->text.address) == '#')
    return false;
  walk->script.parts[SCRIPT_SCOPE] = walk->text;
  walk->style = is_singleton ? RUBY_OF_SINGLETON : RUBY_OF_INSTANCES;
  return true;
}

// Takes the word of an environment that may lead to a method. Returns whether it does.
WALK_STEP long ruby_try_method(struct ruby_walk *walk, __u64 object) {
  if (!walk) return false;
  const struct ruby_layout *layout = &walk->build.layout;
  if (!ruby_read_object(walk, object, RUBY_METHOD_OWNER + 8, RUBY_MEMO)) return false;
  if (ruby_memo_kind(walk) == layout->memo_variables) {
    object = ruby_field(walk, RUBY_VARIABLES_METHOD);
    if (!ruby_read_object(walk, object, RUBY_METHOD_OWNER + 8, RUBY_MEMO)) return false;
  }
  if (ruby_memo_kind(walk) != layout->memo_method) return false;
  walk->owner = ruby_field(walk, RUBY_METHOD_OWNER);
  walk->definition = ruby_field(walk, RUBY_METHOD_DEFINITION);
  if (!script_read_struct(&walk->script, walk->definition, layout->definition_serial + 8))
    return false;
  walk->method = object;
  walk->definition_kind = ruby_field(walk, 0) & 15;
  walk->definition_code = ruby_field(walk, layout->definition_code);
  walk->serial = ruby_field(walk, layout->definition_serial);
  return true;
}

// A block's environment leads to that of the code round it. Returns the flags of the first, or
// zero.
WALK_STEP __u64 ruby_find_method(struct ruby_walk *walk, __u64 environment) {
  enum { MOST_BLOCKS = 24 };
  if (!walk) return 0;
  __u64 first_flags = 0;
  walk->method = walk->is_evaluated = 0;
  for (int i = 0; i < MOST_BLOCKS && script_read_struct(&walk->script, environment - 16, 24); i++) {
    __u64 object = ruby_field(walk, 0), flags = ruby_field(walk, 16);
    environment = ruby_field(walk, 8) & ~3ULL;
    if (!i) first_flags = flags;
    walk->is_evaluated |= ((flags & RUBY_MAGIC_MASK) ^ RUBY_MAGIC_EVAL) == 0;
    if (ruby_try_method(walk, object) || flags & RUBY_IS_LOCAL) break;
  }
  return first_flags;
}

// A definition's serial is never used again, so it tells a method from all that were freed.
WALK_INLINE __u64 ruby_fingerprint_of_method(const struct ruby_walk *walk) {
  return script_mix(script_mix(walk->script.seed, walk->serial), walk->owner);
}

WALK_INLINE bool ruby_find_method_name(struct ruby_walk *walk) {
  if (!ruby_find_symbol(
          walk,
          script_read_word(&walk->script, walk->definition + walk->build.layout.definition_name)))
    return false;
  walk->script.parts[SCRIPT_NAME] = walk->text;
  return true;
}

WALK_INLINE bool ruby_take_native(struct ruby_walk *walk) {
  if (!walk->method) return false;
  __u64 fingerprint = ruby_fingerprint_of_method(walk);
  if (!script_is_described(&walk->script, fingerprint)) {
    script_clear_parts(&walk->script);
    walk->style = RUBY_PLAIN;
    ruby_find_scope(walk);
    if (!ruby_find_method_name(walk)) return false;
    script_describe(&walk->script, fingerprint, (__s32)walk->style);
  }
  return script_add_native(&walk->script, &walk->build.script, fingerprint, walk->definition_code);
}

// How many entries of the table of lines start at or before a position in the bytecode. The index
// has that number for each of the first 54 positions, in 7 bits. Then each block of 512 positions
// has the number before it, that before each of its words in 9 bits, and a bit for each position.
WALK_STEP __u64 ruby_count_lines(struct ruby_walk *walk, __u64 index, __u64 position) {
  enum { DIRECT = 54, DIRECT_IN_WORD = 9, BLOCK_POSITIONS = 512, BLOCK_BYTES = 80 };
  if (!walk) return 0;
  if (position < DIRECT)
    return script_read_word(&walk->script, index + position / DIRECT_IN_WORD * 8) >>
               position % DIRECT_IN_WORD * 7 &
           0x7f;
  position -= DIRECT;
  if (!script_read_struct(
          &walk->script,
          index + DIRECT / DIRECT_IN_WORD * 8ULL + position / BLOCK_POSITIONS * BLOCK_BYTES,
          BLOCK_BYTES))
    return 0;
  __u64 word = position % BLOCK_POSITIONS / 64, bits = ruby_field(walk, 16 + word * 8)
                                                       << (63 - position % 64);
  __u64 before_word = word ? ruby_field(walk, 8) >> (word - 1) * 9 & 0x1ff : 0;
  return (__u32)ruby_field(walk, 0) + before_word + __builtin_popcountll(bits);
}

// For the body that was read last. A frame's counter is past the instruction that runs.
WALK_STEP __u64 ruby_find_line(struct ruby_walk *walk, __u64 pc) {
  if (!walk) return 0;
  const struct ruby_layout *layout = &walk->build.layout;
  __u64 position = (pc - ruby_field(walk, RUBY_BODY_BYTECODE)) / 8,
        lines = ruby_field(walk, layout->body_lines);
  __u64 count = script_half_field(&walk->script, layout->body_line_count);
  if (position > script_half_field(&walk->script, RUBY_BODY_WORDS)) return 0;
  __u64 passed = count > 1 ? ruby_count_lines(walk, ruby_field(walk, layout->body_line_index),
                                              position - (position > 0))
                           : count;
  return passed - 1 < count
             ? (__u32)script_read_word(&walk->script, lines + (passed - 1) * layout->line_bytes)
             : 0;
}

// A path is a string, or an array of it and the real path.
WALK_STEP long ruby_find_parts(struct ruby_walk *walk, __u64 label, __u64 base_label, __u64 path) {
  if (!walk) return false;
  script_clear_parts(&walk->script);
  if (!ruby_find_text(walk, label)) return false;
  walk->script.parts[SCRIPT_LABEL] = walk->text;
  if (!ruby_find_text(walk, base_label)) return false;
  walk->script.parts[SCRIPT_NAME] = walk->text;
  if (!ruby_find_text(walk, path) && !ruby_find_text(walk, ruby_item_of(walk, path, 1)) &&
      !ruby_find_text(walk, ruby_item_of(walk, path, 0)))
    return false;
  walk->script.parts[SCRIPT_FILE] = walk->text;
  return true;
}

// A block that is a method's whole body gets that method's name.
WALK_INLINE bool ruby_describe_code(struct ruby_walk *walk, __u64 fingerprint, __u64 flags) {
  walk->style = RUBY_PLAIN;
  bool is_whole_method =
      walk->method && flags & RUBY_IS_METHODS_BLOCK && ruby_find_method_name(walk);
  if (is_whole_method) walk->script.parts[SCRIPT_LABEL].bytes = 0;
  if (is_whole_method || (walk->method && walk->definition_kind == RUBY_DEFINED_IN_RUBY))
    ruby_find_scope(walk);
  return script_describe(&walk->script, fingerprint, (__s32)walk->style);
}

// Code in a method lasts as long as the method's definition, unless it came from `eval`.
WALK_INLINE bool ruby_take_code(struct ruby_walk *walk, __u64 code, __u64 pc, __u64 flags) {
  const struct ruby_layout *layout = &walk->build.layout;
  struct script_walk *script = &walk->script;
  if (!ruby_read_object(walk, code, RUBY_CODE_BODY + 8, RUBY_MEMO) ||
      ruby_memo_kind(walk) != layout->memo_code)
    return false;
  __u64 body = ruby_field(walk, RUBY_CODE_BODY);
  if (!script_read_struct(script, body, layout->body_line_index + 8)) return false;
  __u64 label = ruby_field(walk, layout->body_label),
        base_label = ruby_field(walk, layout->body_base_label),
        path = ruby_field(walk, layout->body_path);
  __u64 line = ruby_find_line(walk, pc);
  __u64 fingerprint =
      script_mix(walk->method ? ruby_fingerprint_of_method(walk) : script->seed, body);
  bool needs_texts = !walk->method || walk->is_evaluated;
  if (needs_texts) {
    if (!ruby_find_parts(walk, label, base_label, path)) return false;
    fingerprint = script_mix_text(script, fingerprint, script->parts[SCRIPT_LABEL].address,
                                  script->parts[SCRIPT_LABEL].bytes);
    fingerprint = script_mix_text(script, fingerprint, script->parts[SCRIPT_FILE].address,
                                  script->parts[SCRIPT_FILE].bytes);
  }
  if (!script_is_described(script, fingerprint)) {
    if (!needs_texts && !ruby_find_parts(walk, label, base_label, path)) return false;
    ruby_describe_code(walk, fingerprint, flags);
  }
  return script_add_record(script, SCRIPT_FRAME, fingerprint, (__s32)line);
}

// Ruby's own backtraces leave out a block in C and a frame that only holds a place.
WALK_INLINE bool ruby_take_frame(struct ruby_walk *walk) {
  if (!script_read_struct(&walk->script, walk->frame, RUBY_FRAME_ENVIRONMENT + 8)) return false;
  __u64 code = ruby_field(walk, RUBY_FRAME_CODE), pc = ruby_field(walk, RUBY_FRAME_PC);
  __u64 flags = ruby_find_method(walk, ruby_field(walk, RUBY_FRAME_ENVIRONMENT)),
        magic = flags & RUBY_MAGIC_MASK;
  if (magic == RUBY_MAGIC_DUMMY || magic == RUBY_MAGIC_NATIVE_BLOCK) return true;
  if (magic == RUBY_MAGIC_NATIVE) return ruby_take_native(walk);
  if (!(magic & 1) || (magic == RUBY_MAGIC_METHOD && !walk->method) ||
      !ruby_take_code(walk, code, pc, flags))
    return false;
  return !(flags & RUBY_ENTERS_LOOP) || script_add_record(&walk->script, SCRIPT_ENTRY, 0, 0);
}

enum ruby_node { RUBY_NO_THREAD, RUBY_OTHER_THREAD, RUBY_OUR_THREAD };

// A thread is the sampled one if its present fiber has the stack that the machine is on. For a node
// that is no thread too, this leaves the next node in `thread`.
WALK_STEP long ruby_try_thread(struct ruby_walk *walk, __u64 thread) {
  if (!walk) return RUBY_NO_THREAD;
  const struct ruby_layout *layout = &walk->build.layout;
  struct script_walk *script = &walk->script;
  walk->thread = 0;
  if (!script_read_shared(script, script->words,
                          WALK_AT_MOST(layout->thread_context + 8, sizeof script->words), thread))
    return RUBY_NO_THREAD;
  walk->thread = ruby_field(walk, 0);
  if (ruby_field(walk, layout->thread_vm) != walk->vm) return RUBY_NO_THREAD;
  if (!script_read_shared(script, script->words,
                          WALK_AT_MOST(layout->context_stack_bytes + 8, sizeof script->words),
                          ruby_field(walk, layout->thread_context)))
    return RUBY_OTHER_THREAD;
  __u64 stack = ruby_field(walk, RUBY_CONTEXT_STACK),
        bytes = ruby_field(walk, RUBY_CONTEXT_STACK_WORDS) * 8,
        frame = ruby_field(walk, RUBY_CONTEXT_FRAME);
  __u64 depth = ruby_field(walk, layout->context_stack_start) - script->sp;
  if (depth >= ruby_field(walk, layout->context_stack_bytes) || depth >> 32 || !stack ||
      frame - stack > bytes || !layout->frame_bytes ||
      (stack + bytes - frame) % layout->frame_bytes)
    return RUBY_OTHER_THREAD;
  walk->frame = frame;
  walk->frames_end = stack + bytes;
  // A fiber, and before 3.3 a thread, has its control frames in up to 1 MiB of its first function's
  // frame.
  if (stack - script->sp <= depth + 256) script->stack_end = stack;
  return RUBY_OUR_THREAD;
}

WALK_INLINE __u64 *ruby_hint(struct ruby_walk *walk) {
  return &walk->hints[(script_mix(walk->script.seed, walk->script.thread_pointer) >> 32) %
                      RUBY_HINT_SLOTS];
}

WALK_INLINE __u64 ruby_read_shared_word(struct ruby_walk *walk, __u64 address) {
  return script_read_shared(&walk->script, &walk->script.word, 8, address) ? walk->script.word : 0;
}

// Only the VM has a main thread that leads back to it. The first try is where it was last time.
WALK_STEP long ruby_seek_vm(struct ruby_walk *walk) {
  if (!walk) return false;
  const struct ruby_layout *layout = &walk->build.layout;
  __u64 tries = walk->vm_searches++,
        distance = tries ? (tries & 1 ? -4 * (tries - 1) : 4 * tries) : walk->vm_distance;
  __u64 vm = ruby_read_shared_word(walk, walk->build.script.bias + walk->build.near_vm + distance);
  __u64 main_thread = vm ? ruby_read_shared_word(walk, vm + layout->vm_main_thread) : 0;
  if (!main_thread || ruby_read_shared_word(walk, main_thread + layout->thread_vm) != vm)
    return 4 * tries < RUBY_MAX_VM_DISTANCE;
  walk->vm = vm;
  walk->vm_distance = distance;
  ruby_try_thread(walk, *ruby_hint(walk));
  walk->thread = walk->first_thread = main_thread;
  return true;
}

// A Ractor's threads are a ring, whose one other node is in the Ractor. So the main Ractor shows
// how far that node is from the one by which the VM lists it.
WALK_STEP long ruby_seek_thread(struct ruby_walk *walk) {
  if (!walk) return false;
  __u64 thread = walk->thread, ractors = walk->vm + walk->build.layout.vm_ractors;
  long node = ruby_try_thread(walk, thread);
  if (node == RUBY_OUR_THREAD) *ruby_hint(walk) = thread;
  if (node == RUBY_NO_THREAD && !walk->ractor) walk->main_list = thread;
  if (node == RUBY_OUR_THREAD || (walk->thread && walk->thread != walk->first_thread)) return true;
  __u64 main_ractor = ruby_read_shared_word(walk, ractors);
  walk->ractor = ruby_read_shared_word(walk, walk->ractor ? walk->ractor : main_ractor);
  walk->thread = walk->first_thread = walk->ractor + walk->main_list - main_ractor;
  return walk->ractor && walk->ractor != ractors;
}

WALK_INLINE void ruby_walk_begin(struct ruby_walk *walk) {
  walk->vm = walk->vm_searches = walk->ractor = walk->main_list = walk->frame = 0;
}

WALK_STEP long ruby_walk_step(struct ruby_walk *walk) {
  if (!walk || script_is_full(&walk->script)) return true;
  if (!walk->vm) return !ruby_seek_vm(walk);
  if (!walk->frame) return !ruby_seek_thread(walk);
  if (walk->frame >= walk->frames_end)
    return script_add_record(&walk->script, SCRIPT_END, walk->script.stack_end, 0);
  if (!ruby_take_frame(walk)) script_add_record(&walk->script, SCRIPT_UNREAD, 0, 0);
  walk->frame += walk->build.layout.frame_bytes;
  return false;
}
