// The release that this source is.
#pragma once

#define TPERF_VERSION "0.1.0"
