// Field numbers of protos/trace.proto, for the code that writes or reads the wire itself.
#pragma once

enum {
  TRACE_PACKET = 1,
  PACKET_PROCESS_TREE = 2,
  PACKET_CLOCK_SNAPSHOT = 6,
  PACKET_TIMESTAMP = 8,
  PACKET_SEQUENCE_ID = 10,
  PACKET_TRACK_EVENT = 11,
  PACKET_INTERNED_DATA = 12,
  PACKET_SEQUENCE_FLAGS = 13,
  PACKET_HEAP = 37,
  PACKET_STATE_CLEARED = 41,  // The older form of the flag.
  PACKET_PREVIOUS_DROPPED = 42,
  PACKET_DEFLATED = 50,
  PACKET_CLOCK = 58,
  PACKET_DEFAULTS = 59,
  PACKET_MODULE_SYMBOLS = 61,
  PACKET_PERF_SAMPLE = 66,
  PACKET_SERVICE_EVENT = 69,
  PACKET_FIRST_ON_SEQUENCE = 87,
  PACKET_ATTRIBUTES = 126,
  PACKET_ZSTD = 133,
  PACKET_STACK_SAMPLE = 135,
  ATTRIBUTES_ITEM = 1,
  ATTRIBUTE_KEY = 1,
  ATTRIBUTE_NUMBER = 2,
  ATTRIBUTE_TEXT = 3,
  SERVICE_EVENT_STARTED = 2,
  SERVICE_EVENT_DISABLED = 5,
  DEFAULTS_SAMPLE = 12,
  DEFAULTS_CLOCK = 58,
  DEFAULTS_STACK_SAMPLE = 100,
  DATA_FRAMES = 6,
  DATA_CALLSTACKS = 7,
  HEAP_PACKET_STRINGS = 1,  // These four hold what a heap dump defines for itself.
  HEAP_PACKET_FRAMES = 2,
  HEAP_PACKET_CALLSTACKS = 3,
  HEAP_PACKET_MAPPINGS = 4,
  IID = 1,
  STRING_TEXT = 2,
  MAPPING_BUILD_ID = 2,
  MAPPING_PATH = 7,
  MAPPING_CODE_ADDRESS = 2000,
  MAPPING_CODE_BYTES = 2001,
  MAPPING_CODE_OFFSET = 2002,
  FRAME_NAME = 2,
  FRAME_MAPPING = 3,
  FRAME_REL_PC = 4,
  FRAME_FILE = 5,
  FRAME_LINE = 6,
  FRAME_KIND = 7,
  FRAME_FUNCTION_OFFSET = 2000,
  CALLSTACK_FRAMES = 2,
  SAMPLE_CPU = 1,
  SAMPLE_PID = 2,
  SAMPLE_TID = 3,
  SAMPLE_CALLSTACK = 4,
  SAMPLE_CPU_MODE = 5,
  SAMPLE_TIMEBASE_COUNT = 6,
  SAMPLE_FOLLOWER_COUNTS = 7,
  SAMPLE_UNWIND_ERROR = 16,
  SAMPLE_RECORDS_LOST = 17,
  SAMPLE_SKIP_REASON = 18,
  SAMPLE_FIELD_COUNT,  // Of Perfetto's own.
  SAMPLE_WAIT_COUNT = 2000,
  SAMPLE_REASON,
  SAMPLE_QUEUED_NS,
  SAMPLE_LENGTH_NS,
  SAMPLE_AWAKE_NS,
  SAMPLE_WAKER,
  SAMPLE_WOKEN_TID,
  SAMPLE_TASK_COUNT,
  SAMPLE_LAST_OWN_FIELD = SAMPLE_TASK_COUNT,
  EVENT_ANNOTATIONS = 4,
  EVENT_TYPE = 9,
  EVENT_TRACK = 11,
  EVENT_CATEGORIES = 22,
  EVENT_NAME = 23,
  ANNOTATION_UNSIGNED = 3,
  ANNOTATION_SIGNED = 4,
  ANNOTATION_TEXT = 6,
  ANNOTATION_POINTER = 7,
  ANNOTATION_NAME = 10,
};

// Of the instant event that has the fields of the next sample's tracepoint.
#define TRACEPOINT_CATEGORY "tracepoint"

// The sequence on which tperf says that a recording has started and ended: "tprf" in ASCII. The
// service says the same on its own, but its snapshots lack the end and are whole all the same.
enum { FILE_EVENTS_SEQUENCE_ID = 0x74707266 };

// What a mapping has for a build id in a heap dump's own definitions, if its file has none. With an
// empty one there, the trace processor could not attach lines to its frames.
#define STAND_IN_BUILD_ID "none"
