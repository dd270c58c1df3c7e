#include "src/base/clock.h"
#include "src/profiling/runtimes/hotspot/code_cache.h"
#include "src/profiling/runtimes/hotspot/frames.h"
#include "src/profiling/runtimes/hotspot/methods.h"
#include "src/profiling/runtimes/hotspot/vm_flags.h"

#define IDLE_NS (30 * NS_PER_S)
#define ALL_BYTES (4 * MAX_JVM_BYTES)
enum { MAX_ATTEMPTS = 4, MAX_LAYOUT_TRIES = 3 };

struct hotspot {
  struct runtime_reader base;
  struct hash_map processes;  // By the serial of their library's mapped_file.
  // Of the present batch:
  const struct address_space *last_space;
  struct java_process *last_process;  // That of the last space. Null if it has no HotSpot.
  struct java_process *walked;        // Null unless the present sample has led into one.
  uint32_t attempts;                  // At the present sample.
};

struct java_process {
  struct jvm jvm;
  struct module_view library;  // Only for the present batch, and with no module.
  uint64_t used_at_ns;
  uint64_t tried_in_batch;
  uint32_t layout_tries;
  bool has_layout;
  bool has_ended;
  bool has_read_flag, lacks_flag;  // That for exact records.
};

// False if the process has ended. Bytes that cannot be read are zeros, and set `has_gaps`.
static bool ask(struct java_process *process, const struct memory_range *ranges, size_t count,
                uint8_t *out, bool *has_gaps) {
  process->has_ended =
      process->has_ended || !module_read_memory(&process->library, ranges, count, out, has_gaps);
  return !process->has_ended;
}

static bool fetch(struct remote_memory *memory, uint64_t address, uint8_t *page) {
  struct java_process *process = CONTAINER_OF(memory, struct java_process, jvm.memory);
  bool has_gaps;
  return ask(process, &(struct memory_range){address, REMOTE_PAGE_BYTES}, 1, page, &has_gaps) &&
         !has_gaps;
}

static bool read_uncached(struct jvm *jvm, const struct memory_range *ranges, size_t count,
                          uint8_t *out) {
  return ask((struct java_process *)jvm, ranges, count, out, &(bool){false});
}

struct library {
  struct loaded_library base;
  const struct module *module;
  uint64_t bias;
};

static uint64_t find_variable(const struct loaded_library *base, const char *name) {
  const struct library *library = (const struct library *)base;
  uint64_t address = module_find_data_symbol(library->module, name);
  return address ? address + library->bias : 0;
}

// The loader may not have filled in the tables yet, so that takes a few tries.
static bool read_layout(struct hotspot *hotspot, struct java_process *process) {
  struct jvm *jvm = &process->jvm;
  struct module_view view = process->library;
  uint64_t bias;
  view.module = module_cache_find(hotspot->base.cache, view.space, view.mapping);
  if (!view.module || !module_find_bias(&view, &bias)) return false;
  struct library library = {{&jvm->memory, find_variable}, view.module, bias};
  bool is_whole = vm_layout_read(&jvm->layout, &library.base);
  uint64_t version = vm_read(&jvm->memory, 0, jvm->layout.major_version);
  if (!version) return false;
  // Java 8 gave its VM another number.
  if (version == 25 && !jvm->layout.code_heaps.bytes) version = 8;
  if (!is_whole || version < OLDEST_JAVA || version > NEWEST_JAVA) {
    runtime_findings_add_note(
        hotspot->base.findings,
        "stacks of Java %u have only native frames; we read those of %d to %d", (unsigned)version,
        OLDEST_JAVA, NEWEST_JAVA);
    process->layout_tries = MAX_LAYOUT_TRIES;
    return false;
  }
  const __u64 *rounds = view.module->image->runtime.words;
  for (size_t i = COUNT_SWEEPS; i < MAX_FREEING_COUNTS; i++) {
    uint64_t address = rounds[i - COUNT_SWEEPS];
    if (address)
      jvm->freeing_counts[i] =
          (struct fact){address + bias, .bytes = i == COUNT_UNLOADINGS ? 1 : 4};
  }
  return true;
}

static bool start(struct hotspot *hotspot, struct java_process *process) {
  struct jvm *jvm = &process->jvm;
  if (jvm->is_started || process->tried_in_batch == jvm->context->batch) return jvm->is_started;
  process->tried_in_batch = jvm->context->batch;
  if (!process->has_layout && process->layout_tries++ < MAX_LAYOUT_TRIES)
    process->has_layout = read_layout(hotspot, process);
  if (process->has_layout && jvm_start(jvm)) jvm_check(jvm);
  return jvm->is_started;
}

static struct java_process *find_process(struct hotspot *hotspot, const struct address_space *space,
                                         const struct mapping *library) {
  struct module_context *context = &hotspot->base.cache->context;
  struct java_process *process = hash_map_get(&hotspot->processes, library->file->serial);
  if (!process) {
    process = malloc(sizeof *process);
    if (!process || !hash_map_put(&hotspot->processes, library->file->serial, process))
      return free(process), NULL;
    *process = (struct java_process){.jvm = {{.fetch = fetch}, read_uncached, .context = context}};
  }
  process->library = (struct module_view){context, .space = space, .mapping = library};
  process->used_at_ns = context->now_ns;
  hotspot->base.findings->needs_prompt_read |=
      process->has_layout || process->layout_tries < MAX_LAYOUT_TRIES;
  return start(hotspot, process) ? process : NULL;
}

static void attach(struct runtime_reader *reader, const struct module_view *library) {
  struct hotspot *hotspot = (struct hotspot *)reader;
  const struct mapping *mapping = library->mapping;
  if (mapping->file->memory) {
    find_process(hotspot, library->space, address_space_find(library->space, mapping->start));
    return;
  }
  runtime_findings_add_note(
      hotspot->base.findings,
      "stacks of a JVM have no Java frames, since we may not read its memory; "
      "use sudo, or grant CAP_SYS_PTRACE");
}

static struct java_process *process_of(struct hotspot *hotspot, const struct address_space *space) {
  if (space == hotspot->last_space) return hotspot->last_process;
  hotspot->last_space = space;
  for (const struct mapping *each = space->mappings; each < space->mappings + space->count; each++)
    if (each->file && each->file->memory && each->file->memory_runtime == hotspot->base.runtime)
      return hotspot->last_process = find_process(hotspot, space, each);
  return hotspot->last_process = NULL;
}

static enum runtime_step step(struct runtime_reader *reader, struct walk *walk) {
  struct hotspot *hotspot = (struct hotspot *)reader;
  struct java_process *process = process_of(hotspot, walk->view.space);
  if (!process || !code_cache_contains(&process->jvm, walk->registers.values[REGISTER_PC]))
    return STEP_NOT_OURS;
  struct jvm *jvm = &process->jvm;
  hotspot->walked = process;
  jvm->uses_only_checked = hotspot->attempts >= MAX_ATTEMPTS;
  size_t old_bytes = jvm->bytes;
  return java_frames_step(jvm, walk) && (jvm->bytes == old_bytes || walk_has_time(walk))
             ? STEP_TAKEN
             : STEP_ENDS_STACK;
}

// The few methods that were compiled before the flag was set call for no advice.
static void advise_flag(struct hotspot *hotspot, struct java_process *process) {
  struct jvm *jvm = &process->jvm;
  if (!process->has_read_flag) {
    struct vm_flag flag = vm_flags_find(&jvm->layout, &jvm->memory, EXACT_RECORDS_FLAG);
    process->lacks_flag = flag.address && !flag.is_on;
  }
  process->has_read_flag = true;
  jvm->has_shown_inlined_code = false;
  if (!process->lacks_flag) return;
  runtime_findings_add_note(
      hotspot->base.findings,
      "[inlined code] is a Java method or one inlined into it, which this JVM does not tell apart; "
      "start it with -XX:+UnlockDiagnosticVMOptions -XX:+" EXACT_RECORDS_FLAG);
}

static bool confirm(struct runtime_reader *reader) {
  struct hotspot *hotspot = (struct hotspot *)reader;
  struct jvm *jvm = hotspot->walked ? &hotspot->walked->jvm : NULL;
  bool is_confirmed = !jvm || !jvm->unchecked.count || jvm_check(jvm);
  if (jvm) code_cache_end_walk(jvm, is_confirmed);
  hotspot->base.findings->was_read_too_late |=
      jvm && jvm->may_have_freed_at_ns > jvm->context->sampled_at_ns;
  if (jvm && jvm->has_shown_inlined_code) advise_flag(hotspot, hotspot->walked);
  // The pages that we have may be from before the change.
  if (!is_confirmed) remote_memory_forget(&jvm->memory);
  hotspot->walked = NULL;
  hotspot->attempts = is_confirmed ? 0 : hotspot->attempts + 1;
  return is_confirmed;
}

static void forget_code(struct jvm *jvm) {
  code_cache_clear(jvm);
  java_methods_clear(jvm);
}

static bool drop_if_idle(void *value, void *oldest_ns) {
  struct java_process *process = value;
  if (process->used_at_ns >= *(uint64_t *)oldest_ns) return false;
  forget_code(&process->jvm);
  jvm_deinit(&process->jvm);
  free(process);
  return true;
}

static void begin_batch(struct runtime_reader *reader) {
  struct hotspot *hotspot = (struct hotspot *)reader;
  uint64_t now_ns = hotspot->base.cache->context.now_ns, oldest_ns = now_ns - MIN(IDLE_NS, now_ns);
  hotspot->last_space = NULL;
  hash_map_remove_if(&hotspot->processes, drop_if_idle, &oldest_ns);
  size_t bytes = 0;
  struct java_process *process;
  HASH_MAP_EACH (process, &hotspot->processes) {
    struct jvm *jvm = &process->jvm;
    remote_memory_forget(&jvm->memory);
    process->has_ended = false;  // Or it was the helper that failed.
    if (jvm->bytes > MAX_JVM_BYTES * 3 / 4 || bytes + jvm->bytes > ALL_BYTES) forget_code(jvm);
    bytes += jvm->bytes;
  }
}

static void clear(struct runtime_reader *reader, bool is_all) {
  struct hotspot *hotspot = (struct hotspot *)reader;
  struct java_process *process;
  HASH_MAP_EACH (process, &hotspot->processes) forget_code(&process->jvm);
  if (!is_all) return;
  hash_map_remove_if(&hotspot->processes, drop_if_idle, &(uint64_t){UINT64_MAX});
  hash_map_deinit(&hotspot->processes);
}

static enum frame_role find_role(const struct code_site *site UNUSED) { return ROLE_RUNTIME; }

const struct reader_operations hotspot_reader = {
    .bytes = sizeof(struct hotspot),
    .find_role = find_role,
    .attach = attach,
    .begin_batch = begin_batch,
    .step = step,
    .confirm = confirm,
    .clear = clear,
};
