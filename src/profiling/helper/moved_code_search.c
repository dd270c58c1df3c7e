#include "src/profiling/helper/moved_code_search.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sysmacros.h>

#include "src/base/file.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/elf/elf_file.h"

enum {
  MIN_RUN_BYTES = 64,  // Fewer equal bytes may be chance.
  CHUNK_BYTES = 64 * 1024,
  MAX_SEGMENTS = 32,
  MAX_FILES = 256,  // That one search opens.
};

// An ELF file that the process has loaded.
struct loaded_file {
  struct elf_file elf;
  const struct mapping_report *report;
};

struct search {
  const struct file_request *request;
  int root;
  struct file_reply *reply;
  proc_regions regions;
  struct hash_map tried;  // Files, with where they were loaded.
  size_t opened_files;
  int memory;
  struct buffer runs;
  size_t run_count;
};

static void add_run(struct search *search, const struct loaded_file *file, struct moved_run run) {
  if (search->run_count++ >= MAX_MOVED_RUNS) return;
  run.identity = file->report->identity;
  buffer_append(&search->runs, &run, sizeof run);
  buffer_append_string(&search->runs, file->report->path);
}

// Ends a run of equal bytes at an address, and starts the next just after it.
static void end_run(struct search *search, const struct loaded_file *file, struct moved_run *run,
                    uint64_t address, bool differs_after) {
  run->end = address;
  run->differs_after = differs_after;
  if (run->end - run->start >= MIN_RUN_BYTES) add_run(search, file, *run);
  *run = (struct moved_run){address + 1, .offset = run->offset + address + 1 - run->start,
                            .differs_before = true};
}

static bool open_memory(struct search *search) {
  if (search->memory < 0)
    search->memory = file_open(O_RDONLY, "/proc/%d/mem", search->request->owner.pid);
  if (search->memory < 0 && (errno == EACCES || errno == EPERM))
    file_reply_fail(search->reply, FILE_BAD, "we may not read its memory to check it; use sudo");
  return search->memory >= 0;
}

static void compare(struct search *search, const struct loaded_file *file, uint64_t start,
                    uint64_t end, uint64_t offset) {
  uint8_t ours[CHUNK_BYTES], theirs[CHUNK_BYTES];
  struct moved_run run = {start, start, .offset = offset};
  if (!open_memory(search)) return;
  add_run(search, file, run);
  for (uint64_t at = start; at < end && search->run_count < MAX_MOVED_RUNS; at += CHUNK_BYTES) {
    ssize_t size = (ssize_t)MIN(end - at, CHUNK_BYTES);
    if (pread(file->elf.fd, ours, size, (off_t)(offset + at - start)) != size ||
        pread(search->memory, theirs, size, (off_t)at) != size) {
      search->runs.failed = true;  // The process has most likely ended.
      return;
    }
    if (!memcmp(ours, theirs, size)) continue;
    for (ssize_t i = 0; i < size; i++)
      if (ours[i] != theirs[i]) end_run(search, file, &run, at + i, true);
  }
  end_run(search, file, &run, end, false);
}

// Sets `segment` to the next loadable one, from `*index` on.
static bool next_segment(const struct loaded_file *file, int *index, GElf_Phdr *segment) {
  while (*index < MAX_SEGMENTS && gelf_getphdr(file->elf.elf, (*index)++, segment))
    if (segment->p_type == PT_LOAD) return true;
  return false;
}

static bool is_first_try(struct search *search, uint64_t key) {
  return !hash_map_get(&search->tried, key) && hash_map_put(&search->tried, key, search);
}

// `bias` is what the loader added to the file's addresses.
static void compare_code(struct search *search, const struct loaded_file *file, uint64_t bias) {
  uint64_t place[] = {file->report->identity.inode, bias};
  if (!is_first_try(search, hash_bytes(place, sizeof place))) return;
  GElf_Phdr code;
  for (int index = 0; next_segment(file, &index, &code);) {
    if (!(code.p_flags & PF_X)) continue;
    uint64_t code_start = bias + code.p_vaddr;
    VECTOR_EACH (region, &search->regions) {
      uint64_t start = MAX(code_start, region->report.start);
      uint64_t end = MIN(code_start + code.p_filesz, region->report.end);
      if (region->is_movable_code && start < end &&
          !file_identity_equals(region->report.identity, file->report->identity))
        compare(search, file, start, end, code.p_offset + start - code_start);
    }
  }
}

static bool open_file(struct search *search, const struct mapping_report *report,
                      struct loaded_file *file) {
  struct file_query query = {&search->request->owner, *report, search->root, .pin = -1};
  file->report = report;
  return search->opened_files++ < MAX_FILES &&
         elf_file_open(&file->elf, file_finder_open_mapped(&query, &(struct stat){0}));
}

// Two segments can share a page of the file, so a mapping may be of either.
static void try_neighbour(struct search *search, const struct mapping_report *report) {
  struct loaded_file file;
  if (!is_first_try(search, report->start) || !open_file(search, report, &file)) return;
  GElf_Phdr segment;
  for (int index = 0; next_segment(&file, &index, &segment);) {
    if (report->offset + getpagesize() > segment.p_offset &&
        report->offset < segment.p_offset + segment.p_filesz)
      compare_code(search, &file,
                   report->start - report->offset + segment.p_offset - segment.p_vaddr);
  }
  elf_file_close(&file.elf);
}

// Tries the nearest file on one side of a region.
static void try_side(struct search *search, size_t index, int step) {
  enum { MAX_STEPS = 8 };
  const struct proc_region *regions = search->regions.items;
  for (size_t i = index + step, steps = 0; i < search->regions.count && steps < MAX_STEPS;
       i += step, steps++) {
    if (regions[i].report.identity.inode && !regions[i].is_movable_code)
      return try_neighbour(search, &regions[i].report);
  }
}

// A program that has moved its data too has no mapping of its file left.
static void try_program(struct search *search) {
  char link[64], path[PATH_MAX] = "";
  struct stat status;
  snprintf(link, sizeof link, "/proc/%d/exe", search->request->owner.pid);
  if (readlink(link, path, sizeof path - 1) < 0 || stat(link, &status)) return;
  struct mapping_report report = {
      .identity = {major(status.st_dev), minor(status.st_dev), .inode = status.st_ino},
      .path = path};
  struct loaded_file file;
  if (!open_file(search, &report, &file)) return;
  uint64_t entry = proc_unguarded_auxv(
      search->request->owner.pid, gelf_fsize(file.elf.elf, ELF_T_ADDR, 1, EV_CURRENT), AT_ENTRY);
  if (entry) compare_code(search, &file, entry - file.elf.header.e_entry);
  elf_file_close(&file.elf);
}

int moved_code_search(const struct file_request *request, const struct passed_fds *fds,
                      struct file_reply *reply) {
  AUTO_BUFFER struct buffer maps = {0};
  if (!file_read(&maps, MAX_MAPS_BYTES, "/proc/%d/maps", request->owner.pid)) return -1;
  struct search search = {request, fds->fds[FILE_SLOT_ROOT], reply,
                          proc_parse_regions((char *)maps.data), .memory = -1};
  try_program(&search);
  for (size_t i = 0; i < search.regions.count; i++) {
    if (!search.regions.items[i].is_movable_code) continue;
    try_side(&search, i, -1);
    try_side(&search, i, 1);
  }
  int answer = search.runs.size && !search.runs.failed
                   ? file_in_memory("moved", search.runs.data, search.runs.size)
                   : -1;
  close_at(&search.memory);
  buffer_deinit(&search.runs);
  hash_map_deinit(&search.tried);
  VECTOR_FREE(&search.regions);
  return answer;
}
