// Inflates a section that is too large for memory, a piece at a time.
#pragma once

#include "src/profiling/elf/compressed_sections.h"

// As compressed_section_stream, which chooses between this and a faster way for small sections.
bool section_stream_run(const struct compressed_section *section, struct resume_point *point,
                        piece_sink *sink, void *context);
