// Decides the reason of a wait. docs/reference/waits.md has the rules in words.
#pragma once

#include "src/profiling/waits/wait_ending.h"
#include "src/profiling/waits/wait_signs.h"

// For the part of a wait in which the thread was blocked.
enum wait_reason wait_verdict(struct wait_facts facts, const struct wait_signs *signs,
                              const struct wait_ending *ending);
