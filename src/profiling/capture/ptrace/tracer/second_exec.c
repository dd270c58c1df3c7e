#include "src/profiling/capture/ptrace/tracer/second_exec.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "src/base/file.h"
#include "src/profiling/capture/ptrace/tracer/machine.h"
#include "src/profiling/process/proc_text.h"

// The stops at system calls, in their order.
enum step { LEAVES_FIRST_EXEC, ENTERS_FIRST_CALL, LEAVES_FIRST_CALL };

struct second_exec {
  enum step next;
  uint64_t first_stack_pointer;
  size_t word_bytes;
};

static bool may_trace_anything(void) {
  cap_t own = cap_get_proc();
  cap_flag_value_t value = CAP_CLEAR;
  cap_get_flag(own, CAP_SYS_PTRACE, CAP_EFFECTIVE, &value);
  cap_free(own);
  return value == CAP_SET;
}

// We cannot see the file of a program that its user may run and not read, as sudo often is.
static bool may_have_lost_rights(pid_t pid) {
  AUTO_BUFFER struct buffer text = {0};
  struct stat program;
  const char *path = buffer_format(&text, "/proc/%d/exe", pid);
  if (!stat(path, &program) && !(program.st_mode & (S_ISUID | S_ISGID)) &&
      getxattr(path, "security.capability", NULL, 0) < 0)
    return false;
  return !proc_unguarded_status(pid, "\nNoNewPrivs:") && !may_trace_anything();
}

struct second_exec *second_exec_begin(pid_t pid) {
  struct machine machine;
  if (!may_have_lost_rights(pid) || !machine_read(pid, &machine)) return NULL;
  uint64_t stack_pointer = machine_stack_pointer(&machine);
  struct second_exec *exec = stack_pointer ? malloc(sizeof *exec) : NULL;
  if (exec)
    *exec = (struct second_exec){LEAVES_FIRST_EXEC, stack_pointer, machine.is_32_bit ? 4 : 8};
  return exec;
}

static uint64_t read_word(const struct second_exec *exec, int memory, uint64_t address) {
  uint64_t word = 0;
  return pread(memory, &word, exec->word_bytes, (off_t)address) > 0 ? word : 0;
}

// Returns the address after the null that ends the list.
static uint64_t skip_list(const struct second_exec *exec, int memory, uint64_t list) {
  while (read_word(exec, memory, list)) list += exec->word_bytes;
  return list + exec->word_bytes;
}

// The path may instead name a script, or a descriptor that the exec has closed.
static bool names_program(pid_t pid, int memory, uint64_t address) {
  AUTO_BUFFER struct buffer text = {0};
  char path[PATH_MAX] = "";
  struct stat named, running;
  return pread(memory, path, sizeof path - 1, (off_t)address) > 0 &&
         !stat(buffer_format(&text, "/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path),
               &named) &&
         !stat(buffer_format(&text, "/proc/%d/exe", pid), &running) &&
         named.st_dev == running.st_dev && named.st_ino == running.st_ino;
}

// The new stack has the count of the arguments, then the arguments, and then the environment.
static void prepare_exec(const struct second_exec *exec, pid_t pid, struct machine *machine) {
  static const char own_file[] = "/proc/self/exe";
  enum { BELOW_RED_ZONE_BYTES = 256 };
  AUTO_CLOSE int memory = file_open(O_RDWR, "/proc/%d/mem", pid);
  uint64_t arguments = exec->first_stack_pointer + exec->word_bytes;
  uint64_t path = proc_unguarded_auxv(pid, exec->word_bytes, AT_EXECFN);  // As the exec got it.
  if (!names_program(pid, memory, path)) {
    path = machine_stack_pointer(machine) - BELOW_RED_ZONE_BYTES;
    if (pwrite(memory, own_file, sizeof own_file, (off_t)path) != sizeof own_file) return;
  }
  machine_make_call(
      machine, &(struct system_call){
                   SYS_execve, .arguments = {path, arguments, skip_list(exec, memory, arguments)}});
  machine_write(pid, machine);
}

// The call that takes the place of the first lets us read the stack of a program that is not
// readable. The process has no more rights than we have, and the second exec undoes it.
bool second_exec_go_on(struct second_exec *exec, pid_t pid, int wait_status) {
  struct machine machine;
  if (WSTOPSIG(wait_status) != (SIGTRAP | 0x80)) return true;
  if (!machine_read(pid, &machine)) return false;
  if (exec->next == ENTERS_FIRST_CALL)
    machine_replace_call(pid, &machine,
                         &(struct system_call){SYS_prctl, .arguments = {PR_SET_DUMPABLE, 1}});
  if (exec->next == LEAVES_FIRST_CALL) prepare_exec(exec, pid, &machine);
  return exec->next++ != LEAVES_FIRST_CALL;
}
