#include "src/profiling/attach/process_view.h"

#include <elf.h>
#include <fcntl.h>

#include "src/base/file.h"
#include "src/profiling/attach/signal_frame.h"
#include "src/profiling/process/proc.h"

enum { MAX_DYNAMIC_ENTRIES = 512, MAX_SEGMENTS = 64, MAX_SEARCHED_BYTES = 8 * MIB };

bool process_view_read(const struct process_view *view, uint64_t address, void *out, size_t bytes) {
  return pread(view->memory, out, bytes, (off_t)address) == (ssize_t)bytes;
}

uint64_t process_view_word(const struct process_view *view, uint64_t address) {
  uint64_t word;
  return process_view_read(view, address, &word, sizeof word) ? word : 0;
}

bool process_view_write(const struct process_view *view, uint64_t address, const void *data,
                        size_t bytes) {
  return pwrite(view->memory, data, bytes, (off_t)address) == (ssize_t)bytes;
}

uint64_t process_view_dynamic(const struct process_view *view, uint64_t section, int64_t tag) {
  Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
  ssize_t bytes = pread(view->memory, entries, sizeof entries, (off_t)section);
  for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *entries && entries[i].d_tag; i++)
    if (entries[i].d_tag == tag) return entries[i].d_un.d_val;
  return 0;
}

// Each line has a range, rights, an offset, a device, an inode and a path.
bool process_view_read_areas(struct process_view *view) {
  view->areas.count = 0;
  if (!file_read(&view->text, MAX_MAPS_BYTES, "/proc/%d/maps", view->pid)) return false;
  for (char *rest = (char *)view->text.data, *line; (line = strsep(&rest, "\n")) && *line;) {
    struct mapped_area area = {.start = strtoull(line, &line, 16)};
    area.end = strtoull(line + 1, &line, 16);
    area.is_readable = line[1] == 'r';
    area.is_code = line[3] == 'x';
    area.is_own_data = line[2] == 'w' && line[4] == 'p';
    area.offset = strtoull(line + strlen(" rwxp"), &line, 16);
    area.path = line + strcspn(line, "/[");
    if (!VECTOR_PUSH(&view->areas, area)) return false;
  }
  errno = ESRCH;
  return view->areas.count;
}

const struct mapped_area *process_view_area_at(const struct process_view *view, uint64_t address) {
  size_t index = FIRST_INDEX_WHERE(i, view->areas.count, view->areas.items[i].end > address);
  return index < view->areas.count && view->areas.items[index].start <= address
             ? &view->areas.items[index]
             : NULL;
}

const struct mapped_area *process_view_find_code(const struct process_view *view,
                                                 const char *part) {
  VECTOR_EACH (area, &view->areas)
    if (area->is_code && strstr(area->path, part)) return area;
  return NULL;
}

static uint64_t find_return_code(const struct process_view *view) {
  const struct buffer *wanted = &signal_frame_return_code;
  AUTO_FREE uint8_t *code = malloc(MAX_SEARCHED_BYTES);
  VECTOR_EACH (area, &view->areas) {
    size_t bytes = MIN(area->end - area->start, MAX_SEARCHED_BYTES);
    const char *home = area->is_code ? strstr(area->path, signal_frame_return_home) : NULL;
    // A library such as libcap may be unloaded.
    if (!code || !home || !strchr(".-", home[strlen(signal_frame_return_home)]) ||
        !process_view_read(view, area->start, code, bytes))
      continue;
    const uint8_t *found = memmem(code, bytes, wanted->data, wanted->size);
    if (found) return area->start + (found - code);
  }
  return 0;
}

// The loader leaves that address in the program's dynamic section, for debuggers.
static uint64_t find_loader(const struct process_view *view) {
  uint64_t start = proc_unguarded_auxv(view->pid, sizeof(uint64_t), AT_PHDR), bias = 0, dynamic = 0;
  uint64_t count = MIN(proc_unguarded_auxv(view->pid, sizeof(uint64_t), AT_PHNUM), MAX_SEGMENTS);
  Elf64_Phdr segments[MAX_SEGMENTS];
  if (!process_view_read(view, start, segments, count * sizeof *segments)) return 0;
  for (size_t i = 0; i < count; i++) {
    if (segments[i].p_type == PT_PHDR) bias = start - segments[i].p_vaddr;
    if (segments[i].p_type == PT_DYNAMIC) dynamic = segments[i].p_vaddr;
  }
  return dynamic ? process_view_dynamic(view, bias + dynamic, DT_DEBUG) : 0;
}

bool process_view_open(struct process_view *view, pid_t pid) {
  *view = (struct process_view){pid, .memory = file_open(O_RDWR, "/proc/%d/mem", pid)};
  if (view->memory < 0 || !process_view_read_areas(view)) return false;
  view->loader = find_loader(view);
  view->return_code = find_return_code(view);
  return true;
}

void process_view_deinit(struct process_view *view) {
  close_at(&view->memory);
  buffer_deinit(&view->text);
  VECTOR_FREE(&view->areas);
}
