#include "src/profiling/helper/runtime_finder.h"

#include <ctype.h>

#include "src/profiling/elf/elf_symbols.h"
#include "src/profiling/runtimes/python/build.h"

struct files {
  struct python_source source;
  const struct elf_file *binary;
  const struct elf_file *debug;
};

static __u64 find_symbol(const struct python_source *source, const char *name) {
  const struct files *files = (const struct files *)source;
  return elf_symbols_find(files->binary, name) ?: elf_symbols_find(files->debug, name);
}

static const void *read_loaded(const struct python_source *source, __u64 address, size_t bytes) {
  struct elf_bytes found = elf_file_loaded(((const struct files *)source)->binary, address, bytes);
  return found.size == bytes ? found.data : NULL;
}

// From the tag in the names of its cached bytecode, such as "cpython-311".
static uint32_t find_tagged_minor(const struct elf_file *binary) {
  static const char prefix[] = "cpython-3";
  struct elf_bytes strings = elf_file_section(binary, ".rodata");
  const uint8_t *at = strings.data ? memmem(strings.data, strings.size, prefix, strlen(prefix)) : 0;
  uint32_t minor = 0;
  for (at = at ? at + strlen(prefix) : NULL;
       at && at < strings.data + strings.size && isdigit(*at);)
    minor = minor * 10 + *at++ - '0';
  return minor;
}

static struct image_runtime find_python(struct files *files) {
  struct python_source *source = &files->source;
  if (!find_symbol(source, "Py_Version")) source->minor = find_tagged_minor(files->binary);
  struct python_build build = python_build_find(source);
  if (build.is_known) return (struct image_runtime){RUNTIME_PYTHON, 3, .python = build};
  uint32_t minor = build.minor ?: source->minor;
  // Python 2 has no tag, and only its last version is still in use.
  return (struct image_runtime){RUNTIME_OTHER_PYTHON, minor ? 3 : 2, .python.minor = minor ?: 7};
}

static bool has_function(const struct symbol_collector *collector, const char *name) {
  return collector->names.size &&
         memmem(collector->names.data, collector->names.size, name, strlen(name) + 1);
}

struct image_runtime runtime_finder_run(const struct elf_file *binary, const struct elf_file *debug,
                                        const struct symbol_collector *collector) {
  static const char *const rounds[] = {"_ZN14NMethodSweeper11_traversalsE",
                                       "_ZN9CodeCache9_gc_epochE",
                                       "_ZN9CodeCache16_unloading_cycleE"};
  struct files files = {{find_symbol, .read = read_loaded}, binary, debug};
  struct image_runtime runtime = {0};
  GElf_Shdr section;
  if (binary->is_run_only || binary->header.e_ident[EI_CLASS] != ELFCLASS64) return runtime;
  if (elf_file_find_section(binary, ".PyRuntime", &section)) files.source.runtime = section.sh_addr;
  if (files.source.runtime || has_function(collector, "_PyEval_EvalFrameDefault") ||
      has_function(collector, "PyEval_EvalFrameEx"))
    return find_python(&files);
  if (has_function(collector, "Builtins_InterpreterEntryTrampoline")) runtime.kind = RUNTIME_V8;
  if (!has_function(collector, "JVM_StartThread")) return runtime;
  runtime.kind = RUNTIME_HOTSPOT;
  for (size_t i = 0; i < COUNT_OF(rounds); i++)
    runtime.freeing_rounds[i] = find_symbol(&files.source, rounds[i]);
  return runtime;
}
