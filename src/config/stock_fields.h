// The fields of Perfetto's session configs that mean nothing without a service. The text reader
// needs their names to tell them from misspelt ones.
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "src/base/spelling.h"

// Whether the message has a field of the spelling's word that we skip. The message's own
// fields must have been offered to the spelling, and this offers the others.
bool stock_fields_have(const ProtobufCMessageDescriptor *message, struct spelling *spelling);
