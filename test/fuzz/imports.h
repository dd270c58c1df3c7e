// Runs one reader of another tool's format, whatever the input looks like.
#pragma once

#include "src/report/import/import.h"
#include "src/report/import/importer.h"
#include "src/report/model/view.h"
#include "test/fuzz/fuzzer.h"

static inline void fuzz_import(struct cursor in, bool (*import)(struct importer *importer)) {
  import_kind_of(in);
  struct profile profile = {0};
  struct packet_reader reader = {
      &profile,
      .options = {.by_thread = true, .hides_inlined = in.left % 2, .timeline_intervals = 10}};
  AUTO_INPUT_FILE struct input_file input = {.name = "", .has_ended = true};
  struct error error;
  struct importer importer = {&input, &reader, &profile, .error = &error};
  buffer_append(&input.pending, in.at, in.left);
  if (import(&importer)) {
    VECTOR_EACH (total, &profile.totals) view_find_signs(&profile, total->key.stack, false);
  }
  importer_deinit(&importer);
  packet_reader_deinit(&reader);
  profile_deinit(&profile);
}
