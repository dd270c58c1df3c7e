// Copies PHP's frames into a chain. script/walk.h says how this is included.
#pragma once

#include "src/profiling/runtimes/php/layout.h"
#include "src/profiling/runtimes/script/walk.h"

// What no version has changed. tools/php_layout.c checks each.
enum {
  PHP_FRAME_INSTRUCTION = 0,
  PHP_FRAME_GENERATOR = 16,
  PHP_FRAME_FUNCTION = 24,
  PHP_FRAME_THIS = 32,
  PHP_FRAME_FLAGS = 40,
  PHP_FRAME_CALLER = 48,
  PHP_ENTERS_LOOP = 1 << 17,
  PHP_IS_GENERATOR = 1 << 24,
  PHP_FUNCTION_NAME = 8,
  PHP_FUNCTION_CLASS = 16,
  PHP_NATIVE_FUNCTION = 1,
  PHP_USER_FUNCTION = 2,
  PHP_EVALUATED_CODE = 4,
  PHP_CLASS_NAME = 8,
  PHP_STRING_TYPE = 4,
  PHP_STRING_HASH = 8,
  PHP_STRING_LENGTH = 16,
  PHP_STRING_BYTES = 24,
  PHP_STRING = 6,
  PHP_OBJECT = 8,
  PHP_INSTRUCTION_BYTES = 32,
  PHP_INSTRUCTION_LINE = 24,
};

struct php_walk {
  struct script_walk script;
  struct php_build build;
  __u64 frame;
  // While the generators that a frame stands for are taken: the outermost, and the last one so far.
  __u64 generator, taken_generator;
  __u64 fingerprint;
  __u64 instruction_register;  // Zero once a frame of user code has been taken.
};

WALK_INLINE __u64 php_field(const struct php_walk *walk, __u32 offset) {
  return script_field(&walk->script, offset);
}

// Sets the part and mixes it into the fingerprint, by the hash that most names have. No string is
// an empty part.
WALK_STEP long php_take_part(struct php_walk *walk, struct script_text *part, __u64 string) {
  if (!walk || !part) return false;
  struct script_walk *script = &walk->script;
  walk->fingerprint = script_mix(walk->fingerprint, 1);
  if (!string) return true;
  if (!script_read_struct(script, string, PHP_STRING_BYTES) ||
      (script_half_field(script, PHP_STRING_TYPE) & 15) != PHP_STRING)
    return false;
  __u64 hash = php_field(walk, PHP_STRING_HASH);
  *part = (struct script_text){string + PHP_STRING_BYTES, php_field(walk, PHP_STRING_LENGTH)};
  // That hash is weak, and gives "Ez" what it gives "FY". So the string's place counts too.
  walk->fingerprint = hash ? script_mix(script_mix(walk->fingerprint, hash), string)
                           : script_mix_text(script, walk->fingerprint, part->address, part->bytes);
  return true;
}

// For the function that was read last. The interpreter keeps the running instruction in a register,
// and writes it to the frame only before a call.
WALK_STEP __u64 php_find_line(struct php_walk *walk, __u64 instruction) {
  if (!walk) return 0;
  const struct php_layout *layout = &walk->build.layout;
  __u64 first = php_field(walk, layout->function_instructions),
        running = walk->instruction_register;
  __u64 bytes = script_half_field(&walk->script, layout->function_instruction_count) *
                (__u64)PHP_INSTRUCTION_BYTES;
  walk->instruction_register = 0;
  if (running - first < bytes && (running - first) % PHP_INSTRUCTION_BYTES == 0)
    instruction = running;
  return instruction - first < bytes
             ? (__u32)script_read_word(&walk->script, instruction + PHP_INSTRUCTION_LINE)
             : 0;
}

enum php_outcome { PHP_UNREAD, PHP_TAKEN_NATIVE, PHP_TAKEN_USER, PHP_AT_FIBERS_ROOT };

// A fiber starts with a function in C that has neither a name nor code. Its caller is whoever
// resumed it.
WALK_STEP long php_take_function(struct php_walk *walk, __u64 function, __u64 instruction) {
  if (!walk) return PHP_UNREAD;
  const struct php_layout *layout = &walk->build.layout;
  struct script_walk *script = &walk->script;
  if (!script_read_struct(script, function, layout->function_handler + 8)) return PHP_UNREAD;
  __u64 name = php_field(walk, PHP_FUNCTION_NAME), class = php_field(walk, PHP_FUNCTION_CLASS),
        handler = php_field(walk, layout->function_handler);
  __u64 file = 0, first_line = 0, line = 0;
  __u8 type = (__u8)php_field(walk, 0);
  bool is_native = type == PHP_NATIVE_FUNCTION;
  if (is_native && !name) return handler ? PHP_TAKEN_NATIVE : PHP_AT_FIBERS_ROOT;
  if (!is_native) {
    if ((type != PHP_USER_FUNCTION && type != PHP_EVALUATED_CODE) ||
        !script_read_struct(script, function, layout->function_first_line + 8))
      return PHP_UNREAD;
    file = php_field(walk, layout->function_file);
    first_line = script_half_field(script, layout->function_first_line);
    line = php_find_line(walk, instruction);
  }
  script_clear_parts(script);
  walk->fingerprint = script_mix(script->seed, first_line);
  if (!php_take_part(walk, &script->parts[SCRIPT_NAME], name) ||
      !php_take_part(walk, &script->parts[SCRIPT_FILE], file) ||
      !php_take_part(walk, &script->parts[SCRIPT_SCOPE],
                     class && name ? script_read_word(script, class + PHP_CLASS_NAME) : 0))
    return PHP_UNREAD;
  if (!script_is_described(script, walk->fingerprint))
    script_describe(script, walk->fingerprint, (__s32)first_line);
  if (is_native) {
    script_add_native(script, &walk->build.script, walk->fingerprint, handler);
    return PHP_TAKEN_NATIVE;
  }
  script_add_record(script, SCRIPT_FRAME, walk->fingerprint, (__s32)line);
  return PHP_TAKEN_USER;
}

// Under `yield from`, only the innermost generator has a linked frame, and one with no function
// stands for the others. Each of those knows only the one that it waits for.
WALK_STEP long php_take_generator(struct php_walk *walk) {
  enum { MOST_GENERATORS = 32 };
  if (!walk) return false;
  const struct php_layout *layout = &walk->build.layout;
  struct script_walk *script = &walk->script;
  __u64 generator = walk->generator,
        inner = script_read_word(script, generator + layout->generator_parent);
  int depth = 0;
  for (; depth < MOST_GENERATORS && inner && inner != walk->taken_generator; depth++) {
    __u64 next = script_read_word(script, inner + layout->generator_parent);
    if (!next) break;
    generator = inner;
    inner = next;
  }
  walk->taken_generator = generator;
  if (generator == walk->generator || depth == MOST_GENERATORS) walk->generator = 0;
  return depth < MOST_GENERATORS && inner &&
         script_read_struct(script, script_read_word(script, generator + layout->generator_frame),
                            PHP_FRAME_FUNCTION + 8) &&
         php_take_function(walk, php_field(walk, PHP_FRAME_FUNCTION),
                           php_field(walk, PHP_FRAME_INSTRUCTION));
}

WALK_INLINE void php_walk_begin(struct php_walk *walk) {
  walk->generator = 0;
  walk->instruction_register = walk->script.bytecode_register;
  __u64 globals = walk->build.script.bias + walk->build.globals.address;
  if (walk->build.globals.is_slot) globals = script_read_word(&walk->script, globals);
  walk->frame = script_read_word(&walk->script, globals + walk->build.layout.globals_frame);
}

// A generator's frame becomes the present one before it is linked to whoever resumes it.
WALK_INLINE bool php_is_unlinked(struct php_walk *walk, __u64 flags) {
  enum { IS_RUNNING = 1 };
  return !walk->script.chain_bytes && flags & PHP_IS_GENERATOR &&
         !(script_read_word(&walk->script, php_field(walk, PHP_FRAME_GENERATOR) +
                                               walk->build.layout.generator_flags) &
           IS_RUNNING);
}

WALK_STEP long php_walk_step(struct php_walk *walk) {
  if (!walk || script_is_full(&walk->script)) return true;
  struct script_walk *script = &walk->script;
  if (walk->generator) {
    if (!php_take_generator(walk)) script_add_record(script, SCRIPT_UNREAD, 0, 0);
    return false;
  }
  if (!walk->frame) return script_add_record(script, SCRIPT_END, 0, 0);
  if (!script_read_struct(script, walk->frame, PHP_FRAME_CALLER + 8)) return true;
  __u64 function = php_field(walk, PHP_FRAME_FUNCTION),
        flags = script_half_field(script, PHP_FRAME_FLAGS);
  walk->frame = php_field(walk, PHP_FRAME_CALLER);
  if (php_is_unlinked(walk, flags)) return script_add_record(script, SCRIPT_UNREAD, 0, 0);
  if (!function) {
    walk->generator = (__u8)flags == PHP_OBJECT ? php_field(walk, PHP_FRAME_THIS) : 0;
    walk->taken_generator = 0;
    return false;
  }
  long outcome = php_take_function(walk, function, php_field(walk, PHP_FRAME_INSTRUCTION));
  if (outcome == PHP_UNREAD) script_add_record(script, SCRIPT_UNREAD, 0, 0);
  if (outcome == PHP_TAKEN_USER && flags & PHP_ENTERS_LOOP)
    script_add_record(script, SCRIPT_ENTRY, 0, 0);
  if (outcome == PHP_AT_FIBERS_ROOT) walk->frame = 0;
  return false;
}
