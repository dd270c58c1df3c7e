// The command line of `tperf report`.
#pragma once

#include "src/report/formats.h"
#include "src/report/packet_reader.h"

enum report_format { REPORT_TEXT, REPORT_FOLDED, REPORT_PPROF, REPORT_HTML };
enum report_weight { WEIGHT_SAMPLES, WEIGHT_EVENT, WEIGHT_BY_FORMAT };

struct report_options {
  const char *inputs[SIDE_COUNT];  // The old one may be null.
  const char *output;
  enum report_format format;
  enum report_weight weight;
  struct read_options reading;
  struct view view;  // But for the event and the weight.

  // For text:
  struct text_style style;  // But for the stream and its colors.
  bool shows_tree;
  bool sorts_by_total;
  const char *function;
};

// A mistake ends the process.
struct report_options report_options_parse(int argc, char **argv);
