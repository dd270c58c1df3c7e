#include "src/profiling/helper/address_lookup.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "src/base/file.h"
#include "src/profiling/debug_files/debug_files.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/dwarf/line_reader.h"
#include "src/profiling/elf/cached_sections.h"
#include "src/profiling/elf/elf_symbols.h"
#include "src/profiling/helper/open_broker.h"
#include "src/profiling/helper/requested_file.h"
#include "src/profiling/jit/jit_dump_file.h"
#include "src/profiling/jit/jit_map.h"
#include "src/profiling/runtimes/finder.h"
#include "src/profiling/symbols/demangle.h"

enum { MAX_CPU_SECONDS = 120, WRITE_BYTES = 8192 };
#define MAX_NEW_TABLE_BYTES (128 * MIB)  // That one look-up adds to the cache.

struct answers {
  int fd;
  const uint64_t *addresses;
  size_t count;
  struct buffer pending;
  struct buffer scratch;
};

static bool give_up_privileges(struct file_rights rights, int root) {
  setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_CPU_SECONDS, MAX_CPU_SECONDS});
  return file_rights_become(rights, root);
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
    buffer_append(out, &line->start_line, sizeof line->start_line);
    buffer_append_string(out, demangle(line->function, &answers->scratch));
    buffer_append_string(out, source_line_path(line, &answers->scratch));
  }
  if (out->size >= WRITE_BYTES) write_pending(answers);
}

static void answer_with_jit_name(const struct file_request *request, struct answers *answers,
                                 size_t index, const char *name) {
  AUTO_FREE char *copy = request->splits_names ? strdup(name) : NULL;
  AUTO_BUFFER struct buffer parts = {0};
  struct jit_name split =
      copy ? runtimes_split_jit_name(copy, &parts) : (struct jit_name){name, .file = ""};
  answer(answers, index, &(struct source_line){split.function, "", split.file, .line = split.line},
         1);
}

static void answer_from_jit_map(const struct file_request *request, const struct passed_fds *fds,
                                struct answers *answers, struct file_reply *reply) {
  AUTO_BUFFER struct buffer text = {0};
  if (*request->path) jit_dump_file_as_map(request, fds, &text);
  AUTO_CLOSE int fd = text.size ? -1 : requested_file_open_jit_map(request, fds, reply);
  if (reply->key.size > MAX_JIT_MAP_BYTES ||
      !give_up_privileges(file_rights_of(&request->owner, -1), -1) ||
      (!text.size && (fd < 0 || !file_read_fd(&text, reply->key.size, fd))))
    return;
  AUTO_FREE const char **names = calloc(answers->count, sizeof *names);
  if (!names || !buffer_append(&text, "\n", 1)) return;  // The last line may lack one.
  jit_map_find_sole_names((char *)text.data, text.size, answers->addresses, answers->count, names);
  for (size_t i = 0; i < answers->count; i++)
    if (names[i]) answer_with_jit_name(request, answers, i, names[i]);
}

// The files of one module. Any may be closed.
struct sources {
  struct elf_file binary;
  struct elf_file separate;
  struct elf_file shared;           // From dwz.
  struct elf_file *debug;           // Whichever of the first two is to have the DWARF.
  struct symbol_collector symbols;  // Empty unless the frames may lack names.
  struct cached_sections *debug_sections;
  struct cached_sections *shared_sections;
  struct cache_entry units;
};

static void sources_deinit(struct sources *sources) {
  cache_entry_close(&sources->units);
  symbol_collector_deinit(&sources->symbols);
  elf_file_close(&sources->shared);
  elf_file_close(&sources->separate);
  elf_file_close(&sources->binary);
}

// False if there is no debug file, and the binary has no DWARF.
static bool find_debug_files(struct sources *sources, struct debug_search *search,
                             struct file_reply *reply) {
  sources->debug = elf_file_has_dwarf(&sources->binary) ? &sources->binary : &sources->separate;
  bool is_found = sources->debug == &sources->binary ||
                  debug_files_open_separate(search, &sources->binary, &sources->separate);
  if (is_found) debug_files_open_shared(search, sources->debug, &sources->shared);
  if (search->problem) file_reply_fail(reply, FILE_OK, search->problem);
  return is_found;
}

// libdw would inflate these, and neither lines nor inlined functions need them.
static void hide_unused_sections(const struct elf_file *file) {
  static const char *const names[] = {
      ".debug_loc",          ".debug_loclists",     ".debug_macro",    ".debug_macinfo",
      ".debug_frame",        ".debug_aranges",      ".debug_pubnames", ".debug_pubtypes",
      ".debug_gnu_pubnames", ".debug_gnu_pubtypes", ".debug_names"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    GElf_Shdr header;
    Elf_Scn *section = elf_file_find_section(file, names[i], &header);
    header.sh_type = SHT_NOBITS;
    if (section) gelf_update_shdr(section, &header);
  }
}

static struct cached_sections *prepare_file(struct elf_file *file, const struct cache_user *user) {
  elf_file_map(file);
  hide_unused_sections(file);
  return cached_sections_open(file, user);
}

// All that needs our own rights. The helper keeps only these entries open, so a fault in a parser
// can spoil nothing but what comes of the same files, for the same user.
static void prepare_dwarf(const struct file_request *request, struct sources *sources, uid_t uid) {
  if (!elf_file_has_dwarf(sources->debug)) return;
  const struct cache_user *user = request->skips_cache ? NULL : &(struct cache_user){uid};
  sources->debug_sections = prepare_file(sources->debug, user);
  sources->shared_sections = prepare_file(&sources->shared, user);
  cache_entry_open(&sources->units, user, CACHE_UNITS, sources->debug->fd,
                   sources->shared.elf ? sources->shared.fd : -1);
  // The tables of all units are seldom larger than that.
  cache_entry_reserve(&sources->units, MIN(2 * sources->debug->size, MAX_NEW_TABLE_BYTES));
}

static Dwarf *open_dwarf(const struct elf_file *file, struct cached_sections *sections,
                         struct file_reply *reply) {
  cached_sections_attach(sections);
  cached_sections_page_file(file);
  if (!elf_file_inflate_for_libdw(file)) {
    file_reply_fail(reply, FILE_BAD, "its compressed DWARF is damaged or too large");
    return NULL;
  }
  Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
  if (!dwarf) file_reply_fail(reply, FILE_BAD, dwarf_errmsg(-1));
  return dwarf;
}

// Nothing frees libdw's memory: the process ends next, which does it faster.
static void start_reader(struct line_reader *reader, struct sources *sources,
                         const struct answers *answers, struct file_reply *reply) {
  Dwarf *dwarf = open_dwarf(sources->debug, sources->debug_sections, reply);
  if (!dwarf) return;
  Dwarf *shared =
      sources->shared.elf ? open_dwarf(&sources->shared, sources->shared_sections, reply) : NULL;
  GElf_Shdr header;
  if (!shared && (elf_file_find_section(sources->debug, ".gnu_debugaltlink", &header) ||
                  elf_file_find_section(sources->debug, ".debug_sup", &header))) {
    file_reply_fail(reply, FILE_BAD, "the file that dwz split from its DWARF cannot be read");
    return;
  }
  if (shared) dwarf_setalt(dwarf, shared);
  *reader = (struct line_reader){sources->debug, dwarf, shared, .cache = &sources->units};
  line_reader_start(reader, answers->addresses, answers->count);
  if (!reader->has_unit) file_reply_fail(reply, FILE_BAD, "libdw finds no unit in its DWARF");
}

// The answers from a runtime's own table of functions, which is quicker to read than DWARF.
struct table_answers {
  struct line_sink sink;
  struct answers *answers;
  bool *is_given;  // By address.
  size_t count;
};

static void answer_from_table(struct line_sink *sink, size_t index, const struct source_line *lines,
                              size_t count) {
  struct table_answers *given = (struct table_answers *)sink;
  answer(given->answers, index, lines, count);
  given->is_given[index] = true;
  given->count++;
}

static void answer_from_files(struct sources *sources, struct answers *answers,
                              struct file_reply *reply) {
  AUTO_FREE bool *is_given = calloc(answers->count + 1, sizeof *is_given);
  struct table_answers given = {
      {answers->addresses, answers->count, answer_from_table}, answers, .is_given = is_given};
  if (!is_given) return;
  runtime_finder_read_lines(&sources->binary, &given.sink);
  struct line_reader reader = {0};
  if (given.count < answers->count && elf_file_has_dwarf(sources->debug))
    start_reader(&reader, sources, answers, reply);
  const struct symbol_collector *table = &sources->symbols;
  for (size_t i = 0; i < answers->count; i++) {
    if (is_given[i]) continue;
    struct source_line lines[MAX_INLINE_DEPTH];
    size_t count = line_reader_find(&reader, answers->addresses[i], lines);
    const struct symbol *symbol =
        ranges_find(table->stubs.items, table->stubs.count, answers->addresses[i])
            ?: ranges_find(table->symbols.items, table->symbols.count, answers->addresses[i]);
    if (symbol && !count) lines[count++] = (struct source_line){"", "", .file = ""};
    if (symbol) lines[count - 1].function = (const char *)table->names.data + symbol->name;
    answer(answers, i, lines, count);
  }
  if (reader.lacks_split_unit)
    file_reply_fail(reply, FILE_OK, "a .dwo file is missing, and libdw reads no .dwp package");
  line_reader_deinit(&reader);
}

static void answer_for_process(const struct file_request *request, const struct passed_fds *fds,
                               struct answers *answers, struct file_reply *reply) {
  __attribute__((cleanup(sources_deinit))) struct sources sources = {0};
  if (!elf_file_open(&sources.binary, requested_file_open(request, fds, reply))) return;
  sources.binary.is_run_only = request->key.is_run_only;
  struct file_rights rights = file_rights_of(&request->owner, sources.binary.fd);
  struct debug_search search = {fds->fds[FILE_SLOT_ROOT], request->path, request->symbol_folders,
                                .rights = &rights};
  if (find_debug_files(&sources, &search, reply)) prepare_dwarf(request, &sources, rights.uid);
  // A unit in a .dwo file has its addresses in that section. With none, there is nothing to open.
  bool may_be_split = elf_file_find_section(sources.debug, ".debug_addr", &(GElf_Shdr){0}) ||
                      elf_file_find_section(sources.debug, ".zdebug_addr", &(GElf_Shdr){0});
  open_broker_start(may_be_split ? search.root : -1, &rights);
  if (give_up_privileges(rights, search.root)) answer_from_files(&sources, answers, reply);
  open_broker_stop();
}

// There is no process whose user we could become, so we keep the rights of whoever ran the command.
static void answer_for_build_id(const struct file_request *request, struct answers *answers,
                                struct file_reply *reply) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  __attribute__((cleanup(sources_deinit))) struct sources sources = {0};
  const struct build_id *id = &request->build_id;
  if (elf_file_open(&sources.binary, file_finder_open(-1, request->path)) &&
      memcmp(&sources.binary.build_id, id, sizeof *id) != 0) {
    elf_file_close(&sources.binary);
  }
  sources.binary.build_id = *id;  // This finds the debug file even with no binary.
  struct debug_search search = {-1, request->path, request->symbol_folders, .rights = NULL};
  if (!find_debug_files(&sources, &search, reply)) {
    reply->missing = *id;
  } else if (!sources.shared.elf) {
    reply->missing = debug_files_shared_id(sources.debug);
  }
  prepare_dwarf(request, &sources, geteuid());
  elf_symbols_collect(&sources.binary, &sources.symbols);
  elf_symbols_collect(&sources.separate, &sources.symbols);
  symbol_collector_finish(&sources.symbols, NULL, 0);
  AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
  open_broker_start(root, NULL);
  answer_from_files(&sources, answers, reply);
  open_broker_stop();
}

void address_lookup_answer(const struct file_request *request, const struct passed_fds *fds,
                           struct file_reply *reply) {
  struct answers answers = {.fd = fds->fds[FILE_SLOT_DATA], .count = request->offset / 8};
  answers.addresses = mmap(NULL, request->offset, PROT_READ, MAP_PRIVATE, answers.fd, 0);
  if (answers.addresses == MAP_FAILED) return;
  if (request->operation == FILE_FIND_JIT_NAMES) {
    answer_from_jit_map(request, fds, &answers, reply);
  } else if (request->operation == FILE_SYMBOLIZE) {
    answer_for_build_id(request, &answers, reply);
  } else {
    answer_for_process(request, fds, &answers, reply);
  }
  write_pending(&answers);
  buffer_deinit(&answers.pending);
  buffer_deinit(&answers.scratch);
}
