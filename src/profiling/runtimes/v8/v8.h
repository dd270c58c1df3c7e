// V8, as Node.js embeds it. We read none of its structures, so no version needs offsets:
//
//   generated code  Its frames chain by the frame pointer, but the innermost may have none yet. Its
//                   names come from the JIT map or the jitdump, which flags have V8 write.
//   names           The kind of code, a mark for the compiler, the function, and where that starts:
//                   "JS:*parse /app/main.js:12:5". Older versions have other words for "JS".
//   builtins        Functions named Builtins_* in the file. They have no CFI, and run in the frames
//                   of generated code.
//   logs            With the map, V8 starts isolate-0xADDRESS-PID-v8.log in the working folder,
//                   for each of its threads.
#pragma once

// With these flags V8 writes a JIT map, and gives each interpreted function its own piece of code.
#define NODE_NAMING_FLAGS "--perf-basic-prof --interpreted-frames-native-stack"

// The frame of each interpreted function that has no such piece.
#define V8_INTERPRETER_BUILTIN "Builtins_InterpreterEntryTrampoline"
