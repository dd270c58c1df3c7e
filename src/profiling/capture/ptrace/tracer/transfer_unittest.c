#include "src/profiling/capture/ptrace/tracer/transfer.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "test/unit/unit.h"

static char bytes[100];

// Whether a call of our own, which has returned 30 of 100 bytes, would be finished.
static bool is_finished(int64_t number, int fd, int flags) {
  struct transfer transfer = {0};
  struct system_call call = {number, {fd, (uintptr_t)bytes, sizeof bytes, flags}, .result = 30};
  bool has_more = transfer_plan(&transfer, getpid(), &call, -1);
  transfer_deinit(&transfer);
  return has_more;
}

TEST(only_a_call_that_would_have_gone_on_is_finished) {
  int blocking[2] = {0}, nonblocking[2] = {0}, stream[2] = {0}, datagram[2] = {0};
  assert_false(pipe(blocking) || pipe2(nonblocking, O_NONBLOCK) ||
               socketpair(AF_UNIX, SOCK_STREAM, 0, stream) ||
               socketpair(AF_UNIX, SOCK_DGRAM, 0, datagram));
  assert_true(is_finished(SYS_write, blocking[1], 0));
  assert_false(is_finished(SYS_write, nonblocking[1], 0));
  assert_false(is_finished(SYS_read, blocking[0], 0));
  assert_true(is_finished(SYS_recvfrom, stream[0], MSG_WAITALL));
  assert_false(is_finished(SYS_recvfrom, stream[0], 0));
  assert_false(is_finished(SYS_recvfrom, datagram[0], MSG_WAITALL));
  assert_false(is_finished(SYS_sendto, stream[0], MSG_DONTWAIT));
}

TEST(the_next_call_takes_up_where_the_last_one_ended) {
  struct transfer transfer = {0};
  struct system_call call = {SYS_getrandom, {(uintptr_t)bytes, sizeof bytes}, .result = 30};
  assert_true(transfer_plan(&transfer, getpid(), &call, -1) && transfer_advance(&transfer, 45));
  assert_true(transfer_prepare_call(&transfer, getpid(), 0, &call));
  assert_ptr_equal(call.arguments[0], bytes + 75);
  assert_int_equal(call.arguments[1], 25);
  assert_false(transfer_advance(&transfer, 25));
  assert_int_equal(transfer.done_bytes, sizeof bytes);
  transfer_deinit(&transfer);
}
