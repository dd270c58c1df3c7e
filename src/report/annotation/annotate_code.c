#include "src/report/annotation/annotate_code.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/profiling/debug_files/debug_files.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/disassembly/decoder.h"
#include "src/profiling/elf/elf_symbols.h"
#include "src/profiling/elf/fde_list.h"
#include "src/profiling/frames/frame_kinds.h"
#include "src/profiling/symbols/demangle.h"

enum { MAX_HOST_BYTES = 4 * 1024 * 1024, TIMEOUT_MS = 5 * 60 * 1000 };

struct reader {
  struct annotation *annotation;
  struct profile *profile;
  struct symbol_source source;
  struct elf_file binary, debug;
  struct symbol_collector symbols;
  fde_list functions;
  struct decoder decoder;
  VECTOR(uint64_t) addresses;  // Of the instructions and their targets.
  struct buffer scratch[2];
};

static bool has_code(const struct reader *reader, const struct elf_file *file) {
  GElf_Shdr text;
  return file->elf && !memcmp(&file->build_id, &reader->source.build_id, sizeof file->build_id) &&
         (!file->header.e_shnum || elf_file_find_section(file, ".text", &text));
}

static bool open_files(struct reader *reader, struct error *error) {
  const char *path = reader->source.path;
  struct debug_search search = {-1, path, reader->source.folders, .rights = NULL};
  bool exists = elf_file_open(&reader->binary, file_finder_open(-1, path));
  if (!has_code(reader, &reader->binary)) {
    elf_file_close(&reader->binary);
    debug_files_open_separate(&search, &(struct elf_file){.build_id = reader->source.build_id},
                              &reader->binary);
  }
  if (!has_code(reader, &reader->binary)) {
    return error_set(
        error,
        "%.300s %s, so its instructions are left out; give the folder of the recorded build with "
        "--symbol-dir, or record again",
        path,
        exists ? "has another build id than when it was recorded" : "is missing or unreadable");
  }
  struct stat status = {0};
  fstat(reader->binary.fd, &status);
  uint64_t built_at_ns = timespec_ns(status.st_mtim),
           started_at_ns = reader->annotation->built_at_ns;
  if (!reader->source.build_id.size && started_at_ns && built_at_ns > started_at_ns)
    return error_set(error,
                     "%.300s has no build id and is newer than the trace, so its instructions are "
                     "left out; record again",
                     path);
  reader->annotation->built_at_ns = MIN(built_at_ns, started_at_ns ?: built_at_ns);
  debug_files_open_separate(&search, &reader->binary, &reader->debug);
  elf_symbols_collect(&reader->binary, &reader->symbols);
  elf_symbols_collect(&reader->debug, &reader->symbols);
  fde_list_collect(&reader->binary, fde_list_find_eh_frame(&reader->binary), true,
                   &reader->functions, NULL);
  symbol_collector_finish(&reader->symbols, reader->functions.items, reader->functions.count);
  return decoder_init(&reader->decoder, &reader->binary) ||
         error_set(error, "cannot show the instructions of %.300s: %s", path,
                   reader->decoder.problem ?: "there was no memory");
}

static void decode(struct reader *reader, struct address_range host, bool is_inlined) {
  struct instruction instruction;
  for (uint64_t address = host.start; address - host.start < MIN(host.size, MAX_HOST_BYTES);
       address += instruction.size) {
    instruction = decoder_read(&reader->decoder, address);
    const cs_insn *decoded = reader->decoder.decoded;
    bool has_target = instruction.flow >= FLOW_BRANCH && instruction.flow <= FLOW_CALL &&
                      instruction.target_kind == TARGET_DIRECT;
    struct code_row row = {address, .is_inlined = is_inlined,
                           .target = has_target ? instruction.target : 0};
    row.text = profile_add_name(
        reader->profile, decoded->address != address || instruction.flow == FLOW_UNKNOWN
                             ? "(unknown)"
                             : buffer_format(reader->scratch, *decoded->op_str ? "%-7s %s" : "%s%s",
                                             decoded->mnemonic, decoded->op_str));
    bool leaves =
        has_target && (instruction.flow == FLOW_CALL || row.target - host.start >= host.size);
    if (leaves) row.target_name = profile_add_name(reader->profile, "?");
    reader->profile->is_out_of_memory |= !VECTOR_PUSH(&reader->annotation->instructions, row) ||
                                         !VECTOR_PUSH(&reader->addresses, address) ||
                                         (leaves && !VECTOR_PUSH(&reader->addresses, row.target));
  }
}

static void decode_hosts(struct reader *reader) {
  uint64_t end = 0;
  VECTOR_EACH (hit, &reader->annotation->hits) {
    const struct address_range *host =
        ranges_find(reader->symbols.symbols.items, reader->symbols.symbols.count, hit->address)
            ?: ranges_find(reader->functions.items, reader->functions.count, hit->address);
    if (!host || host->start < end) continue;
    decode(reader, *host, hit->is_inlined);
    end = host->start + host->size;
  }
}

// The last instruction that starts at or before the address, or null.
static struct code_row *find_row(const code_rows *rows, uint64_t address) {
  size_t after = FIRST_INDEX_WHERE(i, rows->count, rows->items[i].address > address);
  return after ? &rows->items[after - 1] : NULL;
}

static const char *plain_name(struct reader *reader, const char *symbol) {
  return frame_plain_name(demangle(symbol, reader->scratch),
                          text_last_path_part(reader->source.path), reader->scratch + 1);
}

static void place_in_source(struct reader *reader, struct code_row *row,
                            const struct address_answer *answer) {
  size_t own = answer->count - 1;
  row->host = profile_add_name(reader->profile, plain_name(reader, answer->lines[own].function));
  while (row->is_inlined && strcmp(plain_name(reader, answer->lines[own].function),
                                   reader->annotation->function) != 0) {
    if (own--) continue;
    row->is_host_code = true;
    return;
  }
  row->file = profile_add_name(reader->profile, answer->lines[own].file);
  row->line = answer->lines[own].line;
  if (own)
    row->inlined = (struct profile_line){
        profile_add_name(reader->profile, plain_name(reader, answer->lines->function)),
        profile_add_name(reader->profile, answer->lines->file), .number = answer->lines->line};
}

static void look_up(struct reader *reader) {
  code_rows *rows = &reader->annotation->instructions;
  AUTO_BUFFER struct buffer addresses = {0}, answers = {0};
  struct hash_map names = {0};
  VECTOR_SORT(&reader->addresses, vector_compare_words);
  VECTOR_EACH (address, &reader->addresses)
    if (address == reader->addresses.items || address[-1] != *address)
      buffer_append(&addresses, address, sizeof *address);
  if (!addresses.data) return;
  symbol_source_ask(&reader->source, &addresses, &answers);
  struct cursor cursor = cursor_over(answers.data, answers.size);
  for (struct address_answer answer;
       address_query_next_answer(&cursor, addresses.size / sizeof(uint64_t), &answer);) {
    uint64_t address = ((const uint64_t *)addresses.data)[answer.index];
    struct code_row *row = find_row(rows, address);
    if (row && row->address == address) place_in_source(reader, row, &answer);
    uint32_t name = profile_add_name(
        reader->profile, demangle(answer.lines[answer.count - 1].function, reader->scratch));
    reader->profile->is_out_of_memory |= name && !hash_map_put_id(&names, address, name);
  }
  VECTOR_EACH (row, rows) {
    struct code_row *target = row->target && !row->target_name ? find_row(rows, row->target) : NULL;
    if (target && target->address == row->target) target->is_jump_target = true;
    if (row->target_name) row->target_name = hash_map_get_id(&names, row->target);
  }
  hash_map_deinit(&names);
}

// A caller's address lies within its call.
static void weigh(struct annotation *annotation) {
  enum { MAX_INSTRUCTION_BYTES = 15 };
  VECTOR_EACH (hit, &annotation->hits) {
    struct code_row *row = find_row(&annotation->instructions, hit->address);
    if (!row || hit->address - row->address >= MAX_INSTRUCTION_BYTES) continue;
    row->self += hit->self;
    row->total += hit->total;
    row->is_host_code = false;
    if (hit->file) continue;
    hit->file = row->file;
    hit->line = row->line;
  }
}

bool annotate_code_read(struct annotation *annotation, const char *folders, struct error *error) {
  struct profile *profile = annotation->profile;
  struct reader reader = {
      annotation, profile,
      .source = symbol_source_of(profile, annotation->module, folders, TIMEOUT_MS)};
  bool is_open = open_files(&reader, error);
  if (is_open) {
    decode_hosts(&reader);
    look_up(&reader);
    weigh(annotation);
  }
  decoder_deinit(&reader.decoder);
  symbol_collector_deinit(&reader.symbols);
  elf_file_close(&reader.binary);
  elf_file_close(&reader.debug);
  VECTOR_FREE(&reader.functions);
  VECTOR_FREE(&reader.addresses);
  for (size_t i = 0; i < COUNT_OF(reader.scratch); i++) buffer_deinit(&reader.scratch[i]);
  return is_open && (!profile->is_out_of_memory || error_out_of_memory(error));
}
