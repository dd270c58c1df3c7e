// Asks a helper process for the functions and lines at some addresses of one module, and reads its
// answers. The look-up at the stop and `tperf symbolize` both do, and each waits in its own way.
// helper/address_lookup.h has the format.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/process/helper_process.h"
#include "src/profiling/symbols/symbol_table.h"

enum { MAX_ANSWER_BYTES = 256 * 1024 * 1024 };  // Any further answers are dropped.

// All zeros is one that is not running.
struct address_query {
  struct helper helper;  // The socket becomes readable when the query ends.
  int data;              // Open while the query runs.
  bool is_running;
  bool has_reply;
  size_t question_bytes;
};

// Starts a helper, unless the last query left one. `addresses` holds sorted 64-bit numbers, and the
// mapping may be null.
bool address_query_start(struct address_query *query, struct file_request *request,
                         const struct mapping *mapping, const struct buffer *addresses);

// For when the socket is readable.
void address_query_read_reply(struct address_query *query, struct file_reply *reply);

// Ends the query, if one runs. Unless `answers` is null, it gets those that were written by now. A
// helper that has replied stays for the next query.
void address_query_finish(struct address_query *query, struct buffer *answers);
// Ends the helper too. The query is then as new.
void address_query_deinit(struct address_query *query);

// The strings of an answer point into the answers.
struct address_answer {
  uint32_t index;  // Of the address, among those that were asked about.
  uint32_t count;
  struct source_line lines[MAX_INLINE_DEPTH];  // The innermost inlined function first.
};

// False at the end, or at anything malformed: the helper has read hostile data.
bool address_query_next_answer(struct cursor *answers, size_t address_count,
                               struct address_answer *answer);
