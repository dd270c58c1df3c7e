// HotSpot, for Java 11 to 27. Java's frames lie on the machine's stack, so a sample's bytes are
// enough under any capture. What names them is read from the process later, and checked (jvm.h).
//
//   gHotSpotVMStructs                   The VM's own table of its structs' offsets (vm_layout.h).
//   JVMFlag::flags                      Whether compilers record every instruction (vm_flags.h).
//   code heap -> segment map -> blob    From an address to its piece of code (code_cache.h):
//     interpreter -> codelets           Such a frame holds its Method and its bytecode's address.
//     nmethod -> places -> scopes       A compiled method, whose frame has a fixed size. Each
//                                       place in its code lists the methods inlined there.
//     call stub                         Where native code has called Java.
//   Method -> ConstMethod -> pool -> class    Names, file and lines (methods.h).
//   Threads -> JavaThread -> its object, its monitor    Names, and who waits for whom (threads.h).
//
// Between versions, addresses in a blob became offsets, and scopes and metadata moved out of the
// nmethod; the table says which fields a VM has. Version 20 changed the encoding of numbers.
#include "src/profiling/runtimes/hotspot/threads.h"
#include "src/profiling/runtimes/hotspot/vm_flags.h"

// The layout has the addresses of the counts of the rounds in which the VM may free code or
// classes. Only its full symbol table has them, and no version has all. Those of
// vm_layout_variables follow.
static bool recognize(const struct runtime_file *file, struct runtime_layout *layout) {
  static const char *const rounds[] = {"_ZN14NMethodSweeper11_traversalsE",
                                       "_ZN9CodeCache9_gc_epochE",
                                       "_ZN9CodeCache16_unloading_cycleE"};
  if (!file->has_function(file, "JVM_StartThread")) return false;
  for (size_t i = 0; i < COUNT_OF(rounds); i++)
    layout->words[i] = file->find_symbol(file, rounds[i]);
  for (size_t i = 0; vm_layout_variables[i]; i++)
    layout->words[FIRST_VARIABLE_WORD + i] = file->find_symbol(file, vm_layout_variables[i]);
  return true;
}

// With its second Java thread, the VM has read its flags and printed any list of them, and has not
// compiled anything. A compiler reads the flag once for each method, so it may change at any time.
static bool find_switch(const struct loaded_library *library, uint64_t *address) {
  struct vm_layout layout;
  if (!vm_layout_read(&layout, library)) return true;
  if (vm_read(library->memory, 0, layout.thread_count) < 2) return false;
  uint64_t version = vm_read(library->memory, 0, layout.major_version);
  struct vm_flag flag = vm_flags_find(&layout, library->memory, EXACT_RECORDS_FLAG);
  if (version >= OLDEST_JAVA && version <= NEWEST_JAVA && flag.is_default) *address = flag.address;
  return true;
}

const struct runtime hotspot_runtime = {
    .language = "Java",
    .frame_type = "jvm",
    .names = &hotspot_names,
    .recognize = recognize,
    .file_glob = "libjvm.so",
    .reads_memory_later = true,
    .list_threads = hotspot_threads_list,
    .allocator = {.name = "Java's", .remedy = "run `jcmd PID GC.class_histogram`"},
    .find_switch = find_switch,
};
