// The daemon that offers the linux.perf data source to a Perfetto tracing service.
#pragma once

// Returns the exit status.
int perf_daemon_main(int argc, char **argv);
