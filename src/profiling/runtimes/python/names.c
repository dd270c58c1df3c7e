#include "src/profiling/runtimes/runtime.h"

static bool runs_task(const struct named_frame *frame) {
  return !strcmp(frame->function, "Handle._run")
             ? names_match(frame->file, PATTERNS("/asyncio/events.py$"))
             : strstr(frame->function, "_6Handle__run") && strstr(frame->path, "/uvloop/");
}

const struct runtime_names python_names = {
    .own_modules = PATTERNS("/lib-dynload/"),
    .standard_files = PATTERNS("^<frozen ", "/lib/python3", "/lib64/python3"),
    .package_folders = PATTERNS("/site-packages/", "/dist-packages/"),
    .script_files = PATTERNS(".py$"),
    .wait_rules = python_wait_rules,
    .runs_task = runs_task,
};
