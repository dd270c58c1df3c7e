// Tells a file's format by its content, and adds the file to a reader's profile.
#pragma once

#include "src/report/read/packet_reader.h"

// For Perfetto's traces too.
bool import_file(struct input_file *input, struct packet_reader *reader, struct error *error);

// What a file is, by its first bytes.
enum import_kind { IMPORT_OTHER, IMPORT_PROFILE, IMPORT_TRACE };
enum import_kind import_kind_of(struct cursor start);
