#include "src/profiling/capture/bpf/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
// This one needs those above.
#include <bpf/skel_internal.h>

#include "src/profiling/capture/bpf/kernel_version.h"

__asm__(
    ".pushsection .rodata\n"
    ".balign 8\n"
    "sampler_object: .incbin \"gen/src/profiling/capture/bpf/sampler.bpf.o\"\n"
    "sampler_object_end:\n"
    ".popsection");
extern const char sampler_object[] __attribute__((visibility("hidden")));
extern const char sampler_object_end[] __attribute__((visibility("hidden")));

enum map { MAP_POOL, MAP_SHARED_STATE, MAP_CPUS, MAP_OUTPUTS, MAP_COUNT };

static const char *const map_names[MAP_COUNT] = {"pool", "shared", "cpus", "outputs"};

// What libbpf's loader fills in. The maps are in the object's order.
struct loaded {
  struct bpf_loader_ctx context;
  struct bpf_map_desc maps[MAP_COUNT];
  struct bpf_prog_desc programs[2];
};

// libbpf's usual way parses the kernel's types first, which costs more CPU time than the rest of a
// short recording. A loader is a small program of its making, which leaves that to the kernel.
// Returns an errno.
static int run_loader(struct bpf_sampler *sampler, struct bpf_object *object, int *map_fds) {
  const uint32_t entries[MAP_COUNT] = {sampler->block_count, 1, sampler->cpu_count,
                                       2 * sampler->cpu_count};
  for (int i = 0; i < MAP_COUNT; i++)
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, map_names[i]), entries[i]);
  bpf_program__set_autoload(
      bpf_object__find_program_by_name(
          object, sampler->is_for_tracepoint ? "on_overflow" : "on_tracepoint"),
      false);
  struct gen_loader_opts loader = {.sz = sizeof loader};
  if (bpf_object__gen_loader(object, &loader) || bpf_object__load(object)) return errno;
  struct loaded loaded = {.context.sz = sizeof loaded};
  int failure = -bpf_load_and_run(&(struct bpf_load_and_run_opts){
      &loaded.context, loader.data, loader.insns, loader.data_sz, .insns_sz = loader.insns_sz});
  if (failure) return failure;
  sampler->fd = loaded.programs[0].prog_fd;
  const struct bpf_map_desc *next = loaded.maps;
  struct bpf_map *map;
  bpf_object__for_each_map(map, object) {
    for (int i = 0; i < MAP_COUNT; i++)
      if (!strcmp(bpf_map__name(map), map_names[i])) map_fds[i] = next->map_fd;
    next++;
  }
  return 0;
}

static void *map_memory(int fd, size_t bytes, int protection) {
  void *memory = mmap(NULL, bytes, protection, MAP_SHARED, fd, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

static int load(struct bpf_sampler *sampler) {
  libbpf_set_print(NULL);
  int cpu_count = libbpf_num_possible_cpus(), fds[MAP_COUNT] = {-1, -1, -1, -1};
  if (cpu_count < 0) return -cpu_count;
  sampler->cpu_count = cpu_count;
  struct bpf_object *object = bpf_object__open_mem(
      sampler_object, (uintptr_t)sampler_object_end - (uintptr_t)sampler_object, NULL);
  int failure = object ? run_loader(sampler, object, fds) : errno;
  bpf_object__close(object);
  if (failure) return failure;
  sampler->outputs_fd = take_fd(&fds[MAP_OUTPUTS]);
  sampler->shared =
      map_memory(fds[MAP_SHARED_STATE], sizeof *sampler->shared, PROT_READ | PROT_WRITE);
  sampler->cpus =
      map_memory(fds[MAP_CPUS], sampler->cpu_count * sizeof *sampler->cpus, PROT_READ | PROT_WRITE);
  sampler->blocks =
      map_memory(fds[MAP_POOL], (size_t)sampler->block_count * POOL_BLOCK_BYTES, PROT_READ);
  for (int i = 0; i < MAP_COUNT; i++) close_at(&fds[i]);
  return sampler->shared && sampler->cpus && sampler->blocks ? 0 : ENOMEM;
}

static bool explain(int failure, const struct bpf_sampler *sampler, struct error *error) {
  if (failure == EPERM) {
    return error_set(error,
                     "we may not load a BPF program; run with sudo, or grant CAP_BPF and "
                     "CAP_PERFMON and let any sandbox allow bpf()");
  }
  if (failure == ENOMEM || failure == E2BIG) {
    return error_set(error,
                     "there is no memory for %zu MiB of stacks; lower ring_buffer_pages (-m) or "
                     "stack_bytes",
                     (size_t)sampler->block_count * POOL_BLOCK_BYTES / MIB);
  }
  if (failure == EMFILE || failure == ENFILE)
    return error_set(error, "there are too few file descriptors; raise ulimit -n");
  return error_set(error,
                   "the kernel refuses our BPF program (%s); use one built with CONFIG_BPF_EVENTS "
                   "and CONFIG_DEBUG_INFO_BTF, and not in lockdown",
                   strerror(failure));
}

bool bpf_sampler_load(struct bpf_sampler *sampler, struct error *error) {
  struct utsname kernel;
  sampler->fd = sampler->outputs_fd = -1;
  uname(&kernel);
  if (!kernel_version_suits_bpf(kernel.release, kernel.version, error)) return false;
  int failure = load(sampler);
  return !failure || explain(failure, sampler, error);
}

// The kernel checks our rights before it finds that this program is empty.
bool bpf_sampler_may_load(void) {
  struct utsname kernel;
  uname(&kernel);
  union bpf_attr empty = {
      .prog_type = BPF_PROG_TYPE_PERF_EVENT, .insn_cnt = 1, .license = (uintptr_t) ""};
  return kernel_version_suits_bpf(kernel.release, kernel.version, &(struct error){0}) &&
         syscall(SYS_bpf, BPF_PROG_LOAD, &empty, sizeof empty) && errno == EFAULT &&
         !access("/sys/kernel/btf/vmlinux", F_OK);
}

void bpf_sampler_unload(struct bpf_sampler *sampler) {
  close_at(&sampler->fd);
  close_at(&sampler->outputs_fd);
  if (sampler->shared) munmap(sampler->shared, sizeof *sampler->shared);
  if (sampler->cpus) munmap(sampler->cpus, sampler->cpu_count * sizeof *sampler->cpus);
  if (sampler->blocks) munmap(sampler->blocks, (size_t)sampler->block_count * POOL_BLOCK_BYTES);
}

bool bpf_sampler_set_outputs(const struct bpf_sampler *sampler, uint32_t cpu, int receipts,
                             int wakeup) {
  return !bpf_map_update_elem(sampler->outputs_fd, &cpu, &receipts, BPF_ANY) &&
         !bpf_map_update_elem(sampler->outputs_fd, &(uint32_t){sampler->cpu_count + cpu}, &wakeup,
                              BPF_ANY);
}

uint64_t bpf_sampler_read_misses(const struct bpf_sampler *sampler) {
  struct bpf_prog_info info = {0};
  bpf_obj_get_info_by_fd(sampler->fd, &info, &(uint32_t){sizeof info});
  return info.recursion_misses;
}
