// A dynamically linked program that exports this is written in Go, which starts other programs by
// system calls of its own, and not through libc.
#pragma once

#define RUNTIME_OWN_EXEC_SYMBOL "_cgo_topofstack"
