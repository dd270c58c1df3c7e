// Spends its time in kernel code that was loaded after the boot.
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "frames.h"

FRAME static void bpf(void) {
  static struct bpf_insn code[2000] = {{.code = BPF_ALU64 | BPF_MOV}};
  for (int i = 1; i < 1999; i++) code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL, .imm = 3};
  code[1999].code = BPF_JMP | BPF_EXIT;
  union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
                         .insn_cnt = 2000,
                         .insns = (uintptr_t)code,
                         .license = (uintptr_t) "",
                         .prog_name = "multiply"};
  char packet[64] = "";
  union bpf_attr test = {.test = {.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load),
                                  .data_size_in = sizeof packet,
                                  .data_in = (uintptr_t)packet,
                                  .repeat = 1000}};
  for (long end = thread_time_us() + budget_us; thread_time_us() < end;) {
    if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &test, sizeof test)) exit(1);
  }
}

FRAME static void module(void) {
  for (long end = thread_time_us() + budget_us; thread_time_us() < end;)
    close(socket(AF_VSOCK, SOCK_STREAM, 0));
}

MAIN(MODE(bpf), MODE(module))
