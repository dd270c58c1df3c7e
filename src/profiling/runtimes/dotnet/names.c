#include "src/profiling/runtimes/runtime.h"

// A method's name has its assembly in brackets.
static bool is_of_framework(const struct named_frame *frame) {
  return text_starts_with(frame->path, "/[") &&
         names_match(frame->function, PATTERNS("[System.", "[Microsoft."));
}

static enum frame_owner owner_of(const struct named_frame *frame UNUSED) { return OWNER_SYSTEM; }

const struct runtime_names dotnet_names = {.has_frame = is_of_framework, .owner_of = owner_of};
