#include "src/profiling/jit/moved_code.h"

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"

// Code can be patched after it was moved, so it is checked again: soon at first, then less often.
#define MIN_RECHECK_NS (20 * NS_PER_MS)
#define MAX_RECHECK_NS (2 * NS_PER_S)
// How many times as long as a check took we wait before the next: always, and if nothing was
// mapped. The first pause can be saved up, since a check may come while the process is still
// moving.
#define MAX_SAVED_NS NS_PER_S
enum { MIN_PAUSE_FACTOR = 4, USUAL_PAUSE_FACTOR = 50 };

void moved_code_deinit(struct moved_code *moved) {
  VECTOR_EACH (piece, &moved->pieces) free(piece->file);
  VECTOR_FREE(&moved->pieces);
  moved->bytes = 0;
}

static struct mapped_file *create_file(const struct moved_run *run, const char *path) {
  const char *suffix = strstr(path, " (deleted)");
  size_t length = suffix ? (size_t)(suffix - path) : strlen(path);
  struct mapped_file *file = calloc(1, sizeof *file + length + 1);
  if (!file) return NULL;
  uint64_t hash = hash_bytes(&run->identity, sizeof run->identity);
  *file = (struct mapped_file){hash, run->identity, hash, .mapped_at_ns = clock_ns(CLOCK_REALTIME),
                               .is_for_moved_code = true};
  snprintf(file->path, length + 1, "%s", path);
  return file;
}

// The function around one of the piece's addresses or its neighbours, as a range in the process.
// Without a function, the range is empty.
static struct mapping function_around(const struct module *module, const struct mapping *piece,
                                      uint64_t address) {
  struct mapping function = {.start = address, .end = address};
  uint64_t inside;
  if (!module_address_of(module, address - piece->start + piece->offset, &inside)) return function;
  const struct address_range *ranges[] = {image_find(module->image, IMAGE_SYMBOLS, inside),
                                          (const void *)image_find_fde(module->image, inside)};
  for (size_t i = 0; i < COUNT_OF(ranges); i++) {
    if (!ranges[i]) continue;
    uint64_t start = address - (inside - ranges[i]->start);
    function.start = MIN(function.start, start);
    function.end = MAX(function.end, start + ranges[i]->size);
  }
  return function;
}

// A single changed byte can change what a whole function does, and how it unwinds.
static bool leave_out_changed_functions(struct module_cache *cache,
                                        const struct address_space *space,
                                        const struct moved_run *run, struct mapping *piece) {
  if (!run->differs_before && !run->differs_after) return true;
  const struct module *module = module_cache_find(cache, space, piece);
  if (!module || !module->image) return false;
  if (run->differs_after) piece->end = function_around(module, piece, run->end).start;
  if (run->differs_before)
    piece->start = MAX(run->start, function_around(module, piece, run->start - 1).end);
  piece->offset += piece->start - run->start;
  return piece->start < piece->end;
}

static int compare_starts(const void *left, const void *right) {
  return COMPARE(((const struct mapping *)left)->start, ((const struct mapping *)right)->start);
}

static void take_runs(struct module_cache *cache, struct moved_code *moved,
                      const struct address_space *space, struct cursor runs) {
  moved_code_deinit(moved);
  for (struct moved_run run; cursor_read(&runs, &run, sizeof run);) {
    const char *path = cursor_string(&runs);
    struct mapping piece = {run.start, run.end, run.offset, MAPPING_FILE,
                            .file = run.start < run.end ? create_file(&run, path) : NULL};
    if (piece.file && leave_out_changed_functions(cache, space, &run, &piece) &&
        VECTOR_PUSH(&moved->pieces, piece)) {
      moved->bytes += sizeof piece + sizeof *piece.file + strlen(path);
    } else {
      free(piece.file);
    }
  }
  VECTOR_SORT(&moved->pieces, compare_starts);
}

// What was found before stays if nothing can be compared, as when the process has ended.
static void check(struct module_cache *cache, struct moved_code *moved,
                  const struct address_space *space) {
  struct file_request request;
  struct file_reply reply;
  uint64_t began_at_ns = clock_ns(CLOCK_MONOTONIC), now_ns = cache->context.now_ns;
  file_request_init(&request, FILE_FIND_MOVED_CODE, &space->owner, NULL);
  AUTO_CLOSE int answer =
      module_ask(&(struct module_view){.context = &cache->context}, &request, &reply);
  uint64_t took_ns = clock_ns(CLOCK_MONOTONIC) - began_at_ns;
  AUTO_BUFFER struct buffer runs = {0};
  bool has_runs =
      answer >= 0 && !lseek(answer, 0, SEEK_SET) &&
      file_read_fd(&runs, MAX_MOVED_RUNS * (sizeof(struct moved_run) + PATH_MAX), answer);
  if (has_runs) take_runs(cache, moved, space, cursor_over(runs.data, runs.size));
  if (reply.status == FILE_BAD && !moved->first_checked_at_ns)
    log_line("process %d may have moved its code, which gets no names: %s", space->owner.pid,
             reply.problem);
  if (!moved->first_checked_at_ns) moved->first_checked_at_ns = now_ns;
  uint64_t pause_ns = MIN(MAX(now_ns - moved->first_checked_at_ns, MIN_RECHECK_NS), MAX_RECHECK_NS);
  bool may_change = has_runs || reply.status == FILE_HUNG || reply.status == FILE_MISSING;
  moved->due_at_ns = may_change ? now_ns + MAX(pause_ns, USUAL_PAUSE_FACTOR * took_ns) : UINT64_MAX;
  moved->no_check_before_ns =
      MAX(moved->no_check_before_ns, now_ns - MAX_SAVED_NS) + MIN_PAUSE_FACTOR * took_ns;
  moved->covered_files = space->covered_files;
}

void moved_code_look_early(struct module_cache *cache, struct moved_code *moved,
                           const struct address_space *space) {
  if (space->covered_files <= moved->covered_files ||
      cache->context.now_ns < moved->no_check_before_ns)
    return;
  check(cache, moved, space);
  moved->due_at_ns = 0;
}

static void narrow(struct module_view *view, struct mapping mapping, uint64_t start, uint64_t end) {
  view->part = mapping;
  view->part.start = MAX(start, mapping.start);
  view->part.end = MIN(end, mapping.end);
  view->part.offset += view->part.start - mapping.start;
  view->mapping = &view->part;
}

void moved_code_enter(struct module_cache *cache, struct module_view *view, uint64_t address) {
  const struct address_space *space = view->space;
  // A file that we could open, and that is no ELF file, may be a copy on a huge-page file system.
  const struct module *generated = view->module->jit ? view->module
                                   : view->module->key.inode
                                       ? module_cache_find_generated(cache, &space->owner)
                                       : NULL;
  if (!generated) return;
  struct moved_code *moved = &generated->jit->moved;
  uint64_t now_ns = cache->context.now_ns;
  if (now_ns >= moved->due_at_ns ||
      (space->covered_files > moved->covered_files && now_ns >= moved->no_check_before_ns)) {
    check(cache, moved, space);
  }
  if (!moved->pieces.count) return;
  const struct mapping *pieces = moved->pieces.items;
  size_t next = FIRST_INDEX_WHERE(i, moved->pieces.count, pieces[i].end > address);
  if (next < moved->pieces.count && pieces[next].start <= address) {
    narrow(view, pieces[next], view->mapping->start, view->mapping->end);
    view->module = module_cache_find(cache, space, view->mapping);
  } else {
    narrow(view, *view->mapping, next ? pieces[next - 1].end : 0,
           next < moved->pieces.count ? pieces[next].start : UINT64_MAX);
  }
}
