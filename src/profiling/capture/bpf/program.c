#include "src/profiling/capture/bpf/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/version.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "src/profiling/capture/bpf/kernel_types.h"
#include "src/profiling/capture/event_spec.h"
#include "src/profiling/runtimes/runtimes.h"

#define EMBED(name) EMBED_FILE(name##_object, "gen/bpf/" #name ".o")
EMBED(sampler)
EMBED(waits)
EACH_RUNTIME_COPIER(EMBED)

// By the runtime's id, with the sampler at RUNTIME_NONE.
#define COPIER_OBJECT(name) [RUNTIME_ID(name)] = {name##_object, name##_object_end},
static const struct {
  const char *start, *end;
} objects[RUNTIME_ID_LIMIT] = {{sampler_object, sampler_object_end},
                               EACH_RUNTIME_COPIER(COPIER_OBJECT)};

#define FIELD_PATH(name, path) path,
static const char *const task_field_paths[] = {TASK_FIELDS(FIELD_PATH) WAIT_FIELDS(FIELD_PATH)};

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"
#define LOG_VARIABLE "TPERF_BPF_LOG"
#define LOG_ADVICE "Set " LOG_VARIABLE "=1 to see the verifier's log"

// Among libbpf's warnings is the verifier's log of a program that was refused.
static int print_warning(enum libbpf_print_level level, const char *format, va_list arguments) {
  return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static enum bpf_prog_type type_of(const struct bpf_sampler *sampler) {
  static const enum bpf_prog_type types[] = {BPF_PROG_TYPE_PERF_EVENT, BPF_PROG_TYPE_TRACEPOINT,
                                             BPF_PROG_TYPE_RAW_TRACEPOINT};
  return types[sampler->kind];
}

static struct bpf_map *map_named(const struct bpf_sampler *sampler, const char *name) {
  return bpf_object__find_map_by_name(sampler->object, name);
}

static void *map_memory(const struct bpf_map *map, int protection) {
  size_t bytes = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
  void *memory = mmap(NULL, bytes, protection, MAP_SHARED, bpf_map__fd(map), 0);
  return memory == MAP_FAILED ? NULL : memory;
}

static bool map_all(struct bpf_sampler *sampler) {
  sampler->shared = map_memory(map_named(sampler, "shared"), PROT_READ | PROT_WRITE);
  sampler->cpus = map_memory(map_named(sampler, "cpus"), PROT_READ | PROT_WRITE);
  sampler->blocks = map_memory(map_named(sampler, "pool"), PROT_READ);
  return sampler->shared && sampler->cpus && sampler->blocks;
}

static void unmap_all(struct bpf_sampler *sampler) {
  if (sampler->shared) munmap(sampler->shared, sizeof *sampler->shared);
  if (sampler->cpus) munmap(sampler->cpus, sampler->cpu_count * sizeof *sampler->cpus);
  if (sampler->blocks) munmap(sampler->blocks, (size_t)sampler->block_count * POOL_BLOCK_BYTES);
  sampler->shared = NULL;
  sampler->cpus = NULL;
  sampler->blocks = NULL;
}

// Returns an errno. The kernel checks our rights before it finds that this program is empty.
static int check_rights(void) {
  union bpf_attr empty = {
      .prog_type = BPF_PROG_TYPE_PERF_EVENT, .insn_cnt = 1, .license = (uintptr_t) ""};
  return syscall(SYS_bpf, BPF_PROG_LOAD, &empty, sizeof empty) && errno != EFAULT ? errno : 0;
}

static struct bpf_object *open_object(uint32_t runtime) {
  return bpf_object__open_mem(objects[runtime].start, objects[runtime].end - objects[runtime].start,
                              NULL);
}

static bool allow_tail_calls(const struct bpf_sampler *sampler, uint32_t runtime, int program) {
  return !bpf_map_update_elem(bpf_map__fd(map_named(sampler, "programs")), &runtime, &program,
                              BPF_ANY);
}

// Finds so many of the first fields.
static bool set_offsets(struct bpf_object *object, size_t count) {
  uint32_t offsets[TASK_FIELD_COUNT] = {0};
  return kernel_types_find_offsets(KERNEL_TYPES, task_field_paths, count, offsets) &&
         !bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), offsets,
                                     sizeof offsets);
}

// Returns an errno.
static int load(struct bpf_sampler *sampler) {
  libbpf_set_print(getenv(LOG_VARIABLE) ? print_warning : NULL);
  int cpu_count = libbpf_num_possible_cpus();
  if (cpu_count < 0) return -cpu_count;
  sampler->cpu_count = cpu_count;
  if (!(sampler->object = open_object(RUNTIME_NONE)) ||
      !set_offsets(sampler->object, SAMPLER_FIELD_COUNT))
    return errno;
  bpf_map__set_max_entries(map_named(sampler, "scratches"), cpu_count);
  bpf_map__set_max_entries(map_named(sampler, "pool"), sampler->block_count);
  bpf_map__set_max_entries(map_named(sampler, "shared"), 1);
  bpf_map__set_max_entries(map_named(sampler, "cpus"), cpu_count);
  bpf_map__set_max_entries(map_named(sampler, "outputs"), 2 * cpu_count);
  struct bpf_program *program, *chosen = NULL;
  bpf_object__for_each_program(program, sampler->object) {
    if (bpf_program__type(program) == type_of(sampler)) chosen = program;
    bpf_program__set_autoload(program, program == chosen);
  }
  if (bpf_object__load(sampler->object)) return errno;
  sampler->fd = bpf_program__fd(chosen);
  return map_all(sampler) ? 0 : ENOMEM;
}

static bool explain(int failure, const struct bpf_sampler *sampler, struct error *error) {
  if (failure == EPERM) {
    return error_set(error,
                     "we may not load a BPF program; run with sudo, or grant CAP_BPF and "
                     "CAP_PERFMON and let any sandbox allow bpf()");
  }
  if (failure == ENOMEM) {
    return error_about(error, FIELD_RING_SIZE, 0,
                       "there is no memory for %zu MiB of stacks; lower {}, or copy less of each",
                       (size_t)sampler->block_count * POOL_BLOCK_BYTES / MIB);
  }
  if (failure == EMFILE || failure == ENFILE)
    return error_set(error, "there are too few file descriptors; raise ulimit -n");
  return error_set(error,
                   "the kernel refuses our BPF program (%s); use one built with CONFIG_BPF_EVENTS "
                   "and CONFIG_DEBUG_INFO_BTF, and not in lockdown. " LOG_ADVICE,
                   strerror(failure));
}

// Loads an object that has the sampler's maps in place of its own of the same names.
static bool load_beside(const struct bpf_sampler *sampler, struct bpf_object *object) {
  struct bpf_map *map;
  bpf_object__for_each_map(map, object) {
    const struct bpf_map *own =
        bpf_map__is_internal(map) ? NULL : map_named(sampler, bpf_map__name(map));
    if (own && bpf_map__reuse_fd(map, bpf_map__fd(own))) return false;
  }
  return !bpf_object__load(object) && allow_tail_calls(sampler, RUNTIME_NONE, sampler->fd);
}

struct bpf_object *bpf_sampler_load_hooks(const struct bpf_sampler *sampler, struct error *error) {
  struct bpf_object *object =
      bpf_object__open_mem(waits_object, waits_object_end - waits_object, NULL);
  if (object && set_offsets(object, TASK_FIELD_COUNT) && load_beside(sampler, object))
    return object;
  explain(errno, sampler, error);
  bpf_object__close(object);
  return NULL;
}

// Returns an errno. The table of programs keeps the copier, so its object can be closed.
static int load_copier(const struct bpf_sampler *sampler, uint32_t runtime,
                       struct bpf_object *object) {
  struct bpf_program *program = bpf_object__next_program(object, NULL);
  bpf_program__set_type(program, type_of(sampler));
  return load_beside(sampler, object) &&
                 allow_tail_calls(sampler, runtime, bpf_program__fd(program))
             ? 0
             : errno;
}

bool bpf_sampler_load_copier(struct bpf_sampler *sampler, uint32_t runtime, struct error *error) {
  if (!objects[runtime].start || sampler->copiers[runtime] == COPIER_LOADED) return true;
  struct bpf_object *object = open_object(runtime);
  int failure = object ? load_copier(sampler, runtime, object) : errno;
  bpf_object__close(object);
  sampler->copiers[runtime] = failure ? COPIER_REFUSED : COPIER_LOADED;
  return !failure || error_set(error,
                               "stacks have no %s frames, since the kernel refuses the BPF program "
                               "that copies them (%s); use --capture stop. " LOG_ADVICE,
                               runtimes_get(runtime)->language, strerror(failure));
}

static unsigned parse_version(const char *text) {
  unsigned long parts[3] = {0};
  char *end;
  for (size_t i = 0; i < COUNT_OF(parts); i++, text = end + 1) {
    parts[i] = strtoul(text, &end, 10);
    if (*end != '.') break;
  }
  return KERNEL_VERSION(parts[0], parts[1], parts[2]);
}

// With hardened usercopy, these kernels take a lock in each read of a process's memory. A sample
// that interrupts the holder of that lock freezes the machine. Commit d319f344561d mended it.
static bool may_freeze(unsigned number) {
  return (number >= KERNEL_VERSION(5, 19, 0) && number < KERNEL_VERSION(6, 1, 36)) ||
         (number >= KERNEL_VERSION(6, 2, 0) && number < KERNEL_VERSION(6, 3, 10));
}

bool bpf_sampler_suits_kernel(const char *release, const char *version, struct error *error) {
  // Debian gives every update of a kernel the release X.Y.0, and the true number in its version.
  const char *debian = strstr(version, " Debian ");
  unsigned number = parse_version(release),
           packaged = debian ? parse_version(debian + strlen(" Debian ")) : 0;
  if (packaged >> 8 == number >> 8) number = packaged;
  if (number < KERNEL_VERSION(5, 17, 0))
    return error_set(error, "Linux %.40s is too old for it; use 6.1.36 or later", release);
  if (may_freeze(number)) {
    return error_set(error,
                     "Linux %.40s can freeze when BPF reads a stack; use 6.1.36 or a later 6.1, "
                     "or 6.3.10 or later",
                     release);
  }
  return true;
}

static bool is_kernel_suitable(struct error *error) {
  struct utsname kernel;
  uname(&kernel);
  return bpf_sampler_suits_kernel(kernel.release, kernel.version, error);
}

bool bpf_sampler_load(struct bpf_sampler *sampler, struct error *error) {
  if (!is_kernel_suitable(error)) return false;
  int failure = check_rights() ?: load(sampler);
  return !failure || explain(failure, sampler, error);
}

bool bpf_sampler_may_load(void) {
  return is_kernel_suitable(&(struct error){0}) && !check_rights() && !access(KERNEL_TYPES, F_OK);
}

void bpf_sampler_unload(struct bpf_sampler *sampler) {
  bpf_object__close(sampler->object);
  unmap_all(sampler);
}

void bpf_sampler_set_aside(struct bpf_sampler *sampler) {
  for (uint32_t i = 0; i < 2 * sampler->cpu_count; i++)
    bpf_map_delete_elem(bpf_map__fd(map_named(sampler, "outputs")), &i);
  unmap_all(sampler);
}

// A copier leaves out what its scratch says that it has sent before.
static bool clear_scratches(const struct bpf_sampler *sampler) {
  const struct bpf_map *scratches = map_named(sampler, "scratches");
  AUTO_FREE void *zeros = calloc(1, bpf_map__value_size(scratches));
  for (uint32_t i = 0; i < sampler->cpu_count; i++)
    if (!zeros || bpf_map_update_elem(bpf_map__fd(scratches), &i, zeros, BPF_ANY)) return false;
  return true;
}

bool bpf_sampler_reuse(struct bpf_sampler *sampler) {
  if (!clear_scratches(sampler) || !map_all(sampler)) return unmap_all(sampler), false;
  memset(sampler->shared, 0, sizeof *sampler->shared);
  memset(sampler->cpus, 0, sampler->cpu_count * sizeof *sampler->cpus);
  // The next session needs its own note of a refusal.
  for (size_t i = 0; i < RUNTIME_ID_LIMIT; i++)
    if (sampler->copiers[i] == COPIER_REFUSED) sampler->copiers[i] = COPIER_NOT_TRIED;
  return true;
}

bool bpf_sampler_set_outputs(const struct bpf_sampler *sampler, uint32_t cpu, int receipts,
                             int wakeup) {
  int outputs = bpf_map__fd(map_named(sampler, "outputs"));
  return !bpf_map_update_elem(outputs, &cpu, &receipts, BPF_ANY) &&
         !bpf_map_update_elem(outputs, &(uint32_t){sampler->cpu_count + cpu}, &wakeup, BPF_ANY);
}

uint64_t bpf_sampler_read_misses(const struct bpf_sampler *sampler) {
  struct bpf_prog_info info = {0};
  bpf_obj_get_info_by_fd(sampler->fd, &info, &(uint32_t){sizeof info});
  return info.recursion_misses;
}
