#include "src/profiling/process/process_table.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "test/unit/unit.h"

enum { SHELL = 10, CHILD = 11, STRANGER = 12 };

static char root[] = "/tmp/tperf-proc-XXXXXX";
static struct held_files files;
static struct process_table table;
static bool is_exec_ahead;

static bool look_ahead(struct process_context *context UNUSED, pid_t pid UNUSED,
                       struct address_space **space UNUSED) {
  return is_exec_ahead;
}

static void put(pid_t pid, const char *name, const char *text) {
  AUTO_BUFFER struct buffer path = {0};
  mkdir(buffer_format(&path, "%s/%d", root, pid), 0700);
  AUTO_CLOSE int fd = creat(buffer_format(&path, "%s/%d/%s", root, pid, name), 0600);
  assert_true(file_write_all(fd, text, strlen(text)));
}

static void begin(struct scope *scope) {
  assert_present(mkdtemp(strcpy(root, "/tmp/tperf-proc-XXXXXX")));
  held_files_init(&files);
  process_table_init(&table, (struct process_context){scope, &files, true, .look_ahead = look_ahead,
                                                      .proc.root = root});
}

static void end(void) {
  AUTO_BUFFER struct buffer command = {0};
  scope_deinit(table.context.scope);
  process_table_deinit(&table);
  held_files_deinit(&files);
  assert_int_equal(system(buffer_format(&command, "rm -r %s", root)), 0);  // NOLINT(cert-env33-c)
}

static void apply(enum task_change_kind kind, pid_t pid, const char *path) {
  process_table_apply(&table, &(struct task_change){
                                  kind,
                                  .pid = pid,
                                  pid,
                                  SHELL,
                                  SHELL,
                                  .name = "name",
                                  {0x1000, 0x2000, .identity.inode = *path == '/', .path = path}});
}

static struct process *sampled(pid_t pid, bool is_in_kernel) {
  struct thread *thread = process_table_for_sample(&table, pid, pid, 0, is_in_kernel);
  return thread ? thread->process : NULL;
}

TEST(an_exec_takes_no_additional_place_until_it_is_over) {
  struct scope scope = {.additional_cmdline_count = 1};
  begin(&scope);
  apply(TASK_RAN_EXEC, CHILD, "");
  for (size_t i = 0; i < 2; i++) {
    apply(TASK_MAPPED_CODE, CHILD, i ? "[vdso]" : "/opt/known");
    assert_true(!sampled(CHILD, true) && !scope.additional_cmdlines.count);
  }
  assert_true(sampled(CHILD, false) && scope.additional_cmdlines.count == 1);
  end();
}

TEST(a_child_has_its_parents_mappings_until_its_exec) {
  begin(&(struct scope){.ancestors = {(int32_t[]){SHELL}, 1}});
  put(SHELL, "maps", "5000-6000 r-xp 00000000 08:01 7 /bin/sh\n");
  put(CHILD, "cmdline", "new");
  assert_non_null(sampled(SHELL, false));
  apply(TASK_FORKED, CHILD, "");
  const struct process *child = sampled(CHILD, false);
  assert_true(child && address_space_find(child->space, 0x5000) && !sampled(STRANGER, false));
  const char *paths[] = {"", "/bin/new", "[vdso]", "/lib/libc.so"};
  enum process_state states[] = {PROCESS_EXEC_LOADING, PROCESS_EXEC_LOADING, PROCESS_EXEC_MAPPED,
                                 PROCESS_RUNNING};
  for (size_t i = 0; child && i < COUNT_OF(paths); i++) {
    apply(i ? TASK_MAPPED_CODE : TASK_RAN_EXEC, CHILD, paths[i]);
    assert_true(child->state == states[i] && !address_space_find(child->space, 0x5000));
  }
  end();
}

TEST(a_command_line_counts_from_its_own_moment_until_the_next_exec) {
  begin(&(struct scope){.target_cmdlines = {(char *[]){"server"}, 1}});
  put(CHILD, "cmdline", "server");
  is_exec_ahead = true;
  assert_null(sampled(CHILD, false));
  is_exec_ahead = false;
  for (size_t i = 0; i < 2; i++) {
    apply(TASK_RENAMED, CHILD, "");
    assert_non_null(sampled(CHILD, false));
    put(CHILD, "cmdline", "worker 3");
  }
  apply(TASK_RAN_EXEC, CHILD, "");
  assert_null(sampled(CHILD, false));
  end();
}
