// CRuby 3.1 to 4.0. Each fiber has a stack of control frames on the heap, which changes with every
// call. So each source of samples copies them (walk.h) into a chain, as script/ describes.
//
//   VM -> main thread -> a ring of threads -> the present fiber's context -> control frames
//   frame -> code -> body -> labels, path, table of lines
//   frame -> environment (-> outer ones) -> method -> its owner's name; its definition -> an id
//   table of symbols -> the name of an id, which is all that a method in C has
//
//   3.1  A class has its fields behind a pointer, and a short string has its length in its flags.
//   3.2  A class's variables, such as its name, are found by its shape.
//   3.3  A class has a field for its name. The file no longer exports the VM or the loop.
//
// known_layouts.inc has the offsets. Updates have moved fields, so the walk checks each step: the
// VM and its thread lead to each other, the context has the machine's stack, and each object has
// its type.
#include "src/profiling/runtimes/ruby/build.h"
#include "src/profiling/runtimes/script/remote_copier.h"
// This needs the one above.
#include "src/profiling/runtimes/ruby/walk.h"

SCRIPT_REMOTE_COPIER(ruby)

const struct runtime ruby_runtime = {
    .language = "Ruby",
    .frame_type = "ruby",
    .recognize = ruby_build_recognize,
    .names = &ruby_names,
    .file_glob = RUBY_FILE_GLOB,
    .copy = copy_chain,
    .copier_bytes = sizeof(struct ruby_walk),
};
