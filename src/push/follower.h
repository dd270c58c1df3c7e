// Sends each finished file of a rotating recording, and notes in a file of its own how far it has
// got.
#pragma once

#include "src/push/pusher.h"

// `name` is what the recorder has for -o. Without a `state_path`, the note is in XDG_STATE_HOME.
// This returns only on a failure.
bool follower_run(const struct push_settings *settings, const char *name, const char *state_path,
                  struct error *error);
