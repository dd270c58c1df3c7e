// The keys of the labels that tperf itself gives: to a trace, and to each process.
#pragma once

#define HOST_LABEL "host"
#define CONTAINER_LABEL "container"
#define UNIT_LABEL "unit"
