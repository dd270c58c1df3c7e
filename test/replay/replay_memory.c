// replay_memory COMMAND...: runs the command until one of its threads reads the standard input,
// saves its memory and kills it. Then it unwinds that thread from the saved memory alone, and
// prints each stack after a word for the state of the memory:
//
//   whole    As it was saved.
//   missing  Without one of the pages that a copier has read. There is a line for each.
//   zeroed   All zeros, although the readers have seen it whole.
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/profiling/capture/ptrace/tracer/machine.h"
#include "src/profiling/common/unwind_queue.h"
#include "src/profiling/helper/helper_main.h"
#include "src/profiling/process/proc.h"
#include "src/profiling/runtimes/copier.h"
#include "src/profiling/runtimes/runtimes.h"

#define REQUIRE(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

struct replay {
  struct unwind_feed feed;
  uv_loop_t loop;
  struct address_space *space;
  int memory;  // A sparse file in which each byte's offset is its address.
  struct sample sample;
  uint8_t stack[MIB];
  struct runtime_copier copier;
  struct still_thread thread;
  VECTOR(uint64_t) read_pages;
  uint64_t missing_page;
};

// Zero if no thread is in that call.
static pid_t find_reader(pid_t pid) {
  AUTO_BUFFER struct buffer text = {0}, call = {0};
  DIR *tasks = opendir(buffer_format(&text, "/proc/%d/task", pid));
  pid_t tid = 0;
  REQUIRE(tasks);
  for (const struct dirent *task; !tid && (task = readdir(tasks));) {
    AUTO_CLOSE int fd =
        open(buffer_format(&text, "/proc/%d/task/%s/syscall", pid, task->d_name), O_RDONLY);
    char line[32] = "";
    if (read(fd, line, sizeof line - 1) > 0 &&
        text_starts_with(line, buffer_format(&call, "%d 0x0 ", SYS_read)))
      tid = (pid_t)strtol(task->d_name, NULL, 10);
  }
  closedir(tasks);
  return tid;
}

// What the command prints goes to our standard error.
static void run_until_it_reads(char **command, struct sample *sample) {
  int input[2];
  REQUIRE(!pipe2(input, O_CLOEXEC) && (sample->pid = fork()) >= 0);
  if (!sample->pid) {
    dup2(input[0], STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execvp(*command, command);
    err(1, "%s", *command);
  }
  while (!(sample->tid = find_reader(sample->pid))) {
    REQUIRE(!waitpid(sample->pid, NULL, WNOHANG));
    usleep(10 * 1000);
  }
  REQUIRE(!kill(sample->pid, SIGSTOP) && waitpid(sample->pid, NULL, WUNTRACED) > 0);
  REQUIRE(!ptrace(PTRACE_SEIZE, sample->tid, 0, 0) && waitpid(sample->tid, NULL, __WALL) > 0);
}

static void save_memory(pid_t pid, int live, int saved) {
  AUTO_BUFFER struct buffer path = {0};
  FILE *maps = fopen(buffer_format(&path, "/proc/%d/maps", pid), "re");
  REQUIRE(maps);
  for (char line[2 * PATH_MAX], *rest; fgets(line, sizeof line, maps);) {
    uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
    static const uint8_t zeros[REMOTE_PAGE_BYTES];
    for (uint8_t page[REMOTE_PAGE_BYTES]; rest[1] == 'r' && start < end; start += sizeof page) {
      if (pread(live, page, sizeof page, (off_t)start) > 0 && memcmp(page, zeros, sizeof page) != 0)
        REQUIRE(pwrite(saved, page, sizeof page, (off_t)start) == sizeof page);
    }
  }
  fclose(maps);
}

static void add_mapping(void *space, const struct mapping_report *report) {
  REQUIRE(address_space_map(space, report, report->start, clock_ns(CLOCK_REALTIME)));
}

static void save_process(struct replay *replay, char **command) {
  struct sample *sample = &replay->sample;
  struct machine machine;
  AUTO_BUFFER struct buffer path = {0};
  run_until_it_reads(command, sample);
  AUTO_CLOSE int live = open(buffer_format(&path, "/proc/%d/mem", sample->pid), O_RDONLY);
  REQUIRE(live >= 0 && machine_read(sample->tid, &machine));
  machine_take_registers(&machine, &sample->registers);
  uint64_t sp = sample->registers.values[REGISTER_SP];
  ssize_t stack_bytes = pread(live, replay->stack, sizeof replay->stack, (off_t)sp);
  REQUIRE(stack_bytes > 0);
  sample->stack = (struct stack_copy){replay->stack, sp, .size = stack_bytes};
  replay->thread.thread_pointer = machine.thread_pointer;
  replay->thread.sp = sp;
  replay->thread.fp = sample->registers.values[REGISTER_FP];
  replay->memory = memfd_create("saved", MFD_CLOEXEC);
  save_memory(sample->pid, live, replay->memory);
  address_space_set_owner(&replay->space, &(struct space_owner){.pid = sample->pid});
  REQUIRE(proc_read_mappings(&(struct proc){0}, sample->pid, add_mapping, &replay->space));
  kill(sample->pid, SIGKILL);
  while (waitpid(-1, NULL, __WALL) > 0) continue;
}

static bool fetch(struct remote_memory *memory, uint64_t address, uint8_t *page) {
  struct replay *replay = CONTAINER_OF(memory, struct replay, thread.memory);
  REQUIRE(replay->missing_page || VECTOR_PUSH(&replay->read_pages, address));
  return address != replay->missing_page &&
         pread(replay->memory, page, REMOTE_PAGE_BYTES, (off_t)address) == REMOTE_PAGE_BYTES;
}

static void on_batch(struct unwind_feed *feed, const struct unwind_batch *batch) {
  struct replay *replay = (struct replay *)feed;
  struct frame_table *table = &feed->queue->frames;
  VECTOR_EACH (found, &batch->findings.found)
    runtime_copier_add(&replay->copier, 0, &found->layout);
  struct cursor results = cursor_over(batch->results.data, batch->results.size);
  if (!results.left) return;
  struct frame_stack stack = frame_table_take_stack(table, &results);
  for (size_t i = 0; i < stack.depth; i++) {
    const struct frame *frame = frame_table_frame(table, stack.frames[i]);
    printf("\t%s", frame_table_string(table, frame->name)->bytes);
    if (role_is_language(frame->role))
      printf(" %s %s:%u", frame->role == ROLE_COMPILED ? "compiled" : "interpreted",
             text_last_path_part((const char *)frame_table_string(table, frame->file)->bytes),
             frame->line);
  }
  putchar('\n');
}

static void wait_for_unwinder(struct replay *replay) {
  unwind_queue_submit(&replay->feed);
  while (replay->feed.batches_out) uv_run(&replay->loop, UV_RUN_ONCE);
}

static void attach_runtimes(struct replay *replay) {
  REQUIRE(replay->space);
  for (uint32_t i = 0; i < replay->space->count; i++) {
    const struct mapping *mapping = &replay->space->mappings[i];
    if (!mapping->file || !runtimes_guess_from_path(mapping->file->path)) continue;
    mapping->file->memory_runtime = runtimes_guess_from_path(mapping->file->path);
    if (runtimes[mapping->file->memory_runtime]->reads_memory_later)
      mapping->file->memory =
          held_files_add(&replay->feed.queue->held_files, i, dup(replay->memory), -1);
    REQUIRE(unwind_queue_add_runtime(&replay->feed, replay->space, mapping->start));
  }
  wait_for_unwinder(replay);
}

// Each copy describes its code afresh.
static void print_stack(struct replay *replay, const char *state) {
  struct sample *sample = &replay->sample;
  replay->thread.lost_copies++;
  sample->runtime_copy = runtime_copier_copy(&replay->copier, 0, &replay->thread);
  sample->copies_runtimes = true;
  sample->real_time_ns = clock_ns(CLOCK_REALTIME);
  fputs(state, stdout);
  REQUIRE(
      unwind_queue_add_sample(&replay->feed, sample, replay->space, UNWIND_BY_CFI, STACK_WHOLE));
  wait_for_unwinder(replay);
}

int main(int argc, char **argv) {
  static struct replay replay = {{on_batch, "", .uses_runtimes = true},
                                 .thread.memory.fetch = fetch};
  helper_main_if_asked(argc, argv);
  REQUIRE(argc > 1);
  REQUIRE((replay.space = address_space_create()));
  save_process(&replay, argv + 1);
  REQUIRE(!uv_loop_init(&replay.loop));
  struct unwind_queue *queue = unwind_queue_create(&replay.loop);
  REQUIRE(queue && unwind_queue_join(queue, &replay.feed));
  attach_runtimes(&replay);
  print_stack(&replay, "whole");
  VECTOR_EACH (page, &replay.read_pages) {
    replay.missing_page = *page;
    print_stack(&replay, "missing");
  }
  off_t size = lseek(replay.memory, 0, SEEK_END);
  REQUIRE(!ftruncate(replay.memory, 0) && !ftruncate(replay.memory, size));
  print_stack(&replay, "zeroed");
  unwind_queue_leave(&replay.feed);
  address_space_release(replay.space);
  unwind_queue_destroy(queue);
}
