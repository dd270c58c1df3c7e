#include "src/profiling/helper/address_lookup.h"

#include <grp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "src/base/file.h"
#include "src/profiling/helper/debug_files.h"
#include "src/profiling/helper/file_finder.h"
#include "src/profiling/helper/line_reader.h"
#include "src/profiling/helper/open_broker.h"
#include "src/profiling/symbols/demangle.h"
#include "src/profiling/symbols/jit_map.h"

enum { MAX_CPU_SECONDS = 120, WRITE_BYTES = 8192 };

struct answers {
  int fd;
  const uint64_t *addresses;
  size_t count;
  struct buffer pending;
  struct buffer scratch;
};

// Becomes the profiled process's user, in its root and with no capabilities, so that a fault in a
// parser gains it nothing. Without the right to, we are that user already.
static bool give_up_privileges(struct file_rights rights, int root) {
  if (root >= 0 && !fchdir(root) && chroot(".") && chdir("/")) return false;
  if (!setgroups(0, NULL) && (setresgid(rights.gid, rights.gid, rights.gid) ||
                              setresuid(rights.uid, rights.uid, rights.uid)))
    return false;
  cap_t none = cap_init();
  bool is_dropped = none && !cap_set_proc(none);
  cap_free(none);
  prctl(PR_SET_DUMPABLE, 0);  // Or that user could take our descriptors.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_CPU_SECONDS, MAX_CPU_SECONDS});
  return is_dropped;
}

static void write_pending(struct answers *answers) {
  if (!answers->pending.failed) {
    file_write_all(answers->fd, answers->pending.data, answers->pending.size);
  }
  buffer_clear(&answers->pending);
}

// Answers are written as they come, so that those before a deadline count.
static void answer(struct answers *answers, uint32_t index, const struct source_line *lines,
                   uint32_t count) {
  struct buffer *out = &answers->pending;
  if (!count) return;
  buffer_append(out, (uint32_t[]){index, count}, 2 * sizeof(uint32_t));
  for (const struct source_line *line = lines; line < lines + count; line++) {
    buffer_append(out, &line->line, sizeof line->line);
    buffer_append_string(out, demangle(line->function, &answers->scratch));
    buffer_append_string(out, source_line_path(line, &answers->scratch));
  }
  if (out->size >= WRITE_BYTES) write_pending(answers);
}

static void answer_from_jit_map(const struct file_request *request, const struct passed_fds *fds,
                                struct answers *answers, struct file_reply *reply) {
  AUTO_CLOSE int fd = file_finder_open_jit_map(request, fds, reply);
  size_t size = MIN(reply->key.size, MAX_JIT_MAP_BYTES);
  if (fd < 0 || !give_up_privileges(file_rights_of(&request->owner, -1), -1)) return;
  AUTO_FREE char *text = malloc(size + 1);
  ssize_t got = text ? read(fd, text, size) : -1;
  if (got < 0) return;
  text[got] = '\n';  // The last line may lack one.
  struct range_map map = {0};
  jit_map_parse(&map, text, got + 1);
  for (size_t i = 0; i < answers->count; i++) {
    const struct named_range *function = range_map_find(&map, answers->addresses[i]);
    if (function) answer(answers, i, &(struct source_line){function->name, "", "", 0}, 1);
  }
  range_map_clear(&map);
}

static void answer_from_dwarf(Dwarf *dwarf, struct answers *answers, struct file_reply *reply) {
  struct line_reader reader;
  line_reader_init(&reader, dwarf);
  for (size_t i = 0; i < answers->count; i++) {
    struct source_line lines[MAX_INLINE_DEPTH];
    answer(answers, i, lines, line_reader_find(&reader, answers->addresses[i], lines));
  }
  if (!reader.units.count) {
    file_reply_fail(reply, FILE_BAD, "libdw finds no unit in its DWARF");
  } else if (reader.lacks_split_unit) {
    file_reply_fail(reply, FILE_OK, "a .dwo file is missing, and libdw reads no .dwp package");
  }
  line_reader_deinit(&reader);
}

// libdw would inflate these, and neither lines nor inlined functions need them.
static void hide_unused_sections(const struct elf_file *file) {
  static const char *const names[] = {".debug_loc",     ".debug_loclists", ".debug_macro",
                                      ".debug_macinfo", ".debug_frame",    ".debug_aranges"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    GElf_Shdr header;
    Elf_Scn *section = elf_file_find_section(file, names[i], &header);
    header.sh_type = SHT_NOBITS;
    if (section) gelf_update_shdr(section, &header);
  }
}

static void open_dwarf_and_answer(const struct file_request *request, const struct passed_fds *fds,
                                  struct answers *answers, struct file_reply *reply) {
  AUTO_ELF_FILE struct elf_file binary = {0}, separate = {0}, shared = {0};
  if (!elf_file_open(&binary, file_finder_open_mapped(request, fds, reply))) return;
  binary.is_run_only = request->key.is_run_only;
  struct file_rights rights = file_rights_of(&request->owner, binary.fd);
  struct debug_search search = {fds->fds[FILE_SLOT_ROOT], request->path, request->symbol_folders,
                                &rights};
  const struct elf_file *file = elf_file_has_dwarf(&binary) ? &binary : &separate;
  if (file == &separate && !debug_files_open_separate(&search, &binary, &separate)) return;
  debug_files_open_shared(&search, file, &shared);
  open_broker_start(search.root, &rights);
  if (!give_up_privileges(rights, search.root)) return;
  hide_unused_sections(file);
  Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
  Dwarf *shared_dwarf = shared.elf ? dwarf_begin_elf(shared.elf, DWARF_C_READ, NULL) : NULL;
  GElf_Shdr header;
  if (!dwarf) {
    file_reply_fail(reply, FILE_BAD, dwarf_errmsg(-1));
  } else if (!shared_dwarf && (elf_file_find_section(file, ".gnu_debugaltlink", &header) ||
                               elf_file_find_section(file, ".debug_sup", &header))) {
    file_reply_fail(reply, FILE_BAD, "the file that dwz split from its DWARF cannot be read");
  } else {
    if (shared_dwarf) dwarf_setalt(dwarf, shared_dwarf);
    answer_from_dwarf(dwarf, answers, reply);
  }
  // The process ends next, which frees libdw's memory faster than libdw would.
}

void address_lookup_answer(const struct file_request *request, const struct passed_fds *fds,
                           struct file_reply *reply) {
  struct answers answers = {.fd = fds->fds[FILE_SLOT_DATA], .count = request->offset / 8};
  answers.addresses = mmap(NULL, request->offset, PROT_READ, MAP_PRIVATE, answers.fd, 0);
  if (answers.addresses == MAP_FAILED) return;
  if (request->operation == FILE_FIND_JIT_NAMES) {
    answer_from_jit_map(request, fds, &answers, reply);
  } else {
    open_dwarf_and_answer(request, fds, &answers, reply);
    open_broker_stop();
  }
  write_pending(&answers);
  buffer_deinit(&answers.pending);
  buffer_deinit(&answers.scratch);
}
