#include "src/profiling/source_maps/source_map_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/debug_files/file_rights.h"
#include "src/profiling/source_maps/script_url.h"
#include "src/profiling/source_maps/source_map.h"

enum {
  MAX_CPU_SECONDS = 4,  // The unwinder waits meanwhile. The largest map takes under one.
  MAX_UTF8_BYTES_PER_UNIT = 3,
  WAKE_MS = 20,  // A helper that sleeps for long counts as hung.
};

struct map_job {
  const struct file_request *request;
  int root;
  struct file_rights rights;
  struct script_code code;
  struct buffer url;
  char *path;  // Of the map's file. Null for a data: URL.
  struct buffer text;
};

// Sets `errno` to EFBIG for a file of over `limit` bytes.
static bool read_as_owner(const struct map_job *job, const char *path, size_t limit,
                          struct buffer *contents) {
  struct stat status;
  cap_t own = file_rights_assume(&job->rights);
  AUTO_CLOSE int fd = file_finder_reopen(file_finder_locate(job->root, path, 0), &status);
  file_rights_resume(own);
  errno = fd >= 0 && (size_t)status.st_size > limit ? EFBIG : 0;
  return fd >= 0 && !errno && file_read_fd(contents, limit, fd);
}

// A build writes the script and its map together, so the map is right if the script still is.
static bool read_map_beside(struct map_job *job, struct file_reply *reply) {
  const char *script = job->request->path;
  job->path = script_url_resolve(script, (const char *)job->url.data);
  if (*script != '/' || !job->path || *job->path != '/')
    return file_reply_fail(reply, FILE_MISSING, "it is not in a file");
  if (!read_as_owner(job, job->path, MAX_SOURCE_MAP_BYTES, &job->text))
    return errno == EFBIG ? file_reply_fail(reply, FILE_BAD, "it has over 64 MiB")
                          : file_reply_fail(reply, FILE_MISSING,
                                            "it is missing, or its process may not read it");
  AUTO_BUFFER struct buffer file = {0};
  if (read_as_owner(job, script, (job->code.length + 1) * MAX_UTF8_BYTES_PER_UNIT, &file) &&
      script_code_equals_file(&job->code, &file))
    return true;
  return file_reply_fail(reply, FILE_BAD, "the script's file is no longer the code that runs");
}

// Returns null, or what is wrong.
static const char *write_table(struct map_job *job, int out) {
  AUTO_BUFFER struct buffer bytes = {0};
  const char *problem =
      job->path ? source_map_parse(cursor_over(job->text.data, job->text.size), job->path, &bytes)
                : source_map_parse_data_url((char *)job->url.data, job->request->path, &bytes);
  if (problem) return problem;
  struct position_table table;
  position_table_init(&table, &bytes);
  // A map does not count the mark, which some loaders leave in the code.
  for (size_t i = 0; i < table.row_count && !table.rows[i].generated.line; i++)
    ((struct position_row *)table.rows)[i].generated.column += script_code_has_mark(&job->code);
  if (!source_map_fits(&table, &job->code)) return "it was made for other code";
  return file_write_all(out, bytes.data, bytes.size) ? NULL : "there was no memory for it";
}

// It keeps only the descriptors of the table and of the pipe for a problem.
_Noreturn static void run_child(struct map_job *job, int table, int problems) {
  setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_CPU_SECONDS, MAX_CPU_SECONDS});
  if (!file_rights_become(job->rights, job->root) || dup2(table, STDIN_FILENO) < 0 ||
      dup2(problems, STDOUT_FILENO) < 0)
    _exit(EXIT_FAILURE);
  closefrom(STDERR_FILENO + 1);
  const char *problem = write_table(job, STDIN_FILENO);
  if (problem) file_write_all(STDOUT_FILENO, problem, strlen(problem));
  _exit(problem ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int parse_in_child(struct map_job *job, struct file_reply *reply) {
  AUTO_CLOSE int table = file_in_memory("source map", "", 0);
  int ends[2] = {-1, -1};
  signal(SIGCHLD, SIG_DFL);  // If we inherit it as ignored, the child leaves no status.
  pid_t child = table < 0 || pipe2(ends, O_CLOEXEC) ? -1 : fork();
  if (!child) run_child(job, table, ends[1]);
  close_at(&ends[1]);
  AUTO_CLOSE int problems = ends[0];
  int status = -1;
  char problem[sizeof reply->problem] = "";
  if (child > 0) {
    while (poll(&(struct pollfd){.fd = problems, .events = POLLIN}, 1, WAKE_MS) <= 0) continue;
    if (read(problems, problem, sizeof problem - 1) < 0) *problem = '\0';
    // The child may wait long for a CPU on its way out.
    for (int pause_us = 50; !waitpid(child, &status, WNOHANG);
         pause_us = MIN(2 * pause_us, WAKE_MS * 1000))
      usleep(pause_us);
  }
  if (!status) return take_fd(&table);
  file_reply_fail(reply, FILE_BAD, *problem ? problem : "it takes too much time or memory");
  return -1;
}

int source_map_file_read(const struct file_request *request, const struct passed_fds *fds,
                         struct file_reply *reply) {
  AUTO_BUFFER struct buffer bytes = {0};
  int data = fds->fds[FILE_SLOT_DATA], table = -1;
  if (lseek(data, 0, SEEK_SET) || !file_read_fd(&bytes, request->offset, data)) {
    file_reply_fail(reply, FILE_BAD, "there was no memory for it");
    return -1;
  }
  struct map_job job = {
      request, fds->fds[FILE_SLOT_ROOT], file_rights_of(&request->owner, -1),
      .code = {bytes.data, bytes.size >> request->is_two_byte, request->is_two_byte}};
  struct script_code url = script_code_find_map_url(&job.code);
  script_code_append(&url, &job.url);
  if (!buffer_append(&job.url, "", 1) || job.url.failed) {
    file_reply_fail(reply, FILE_BAD, "there was no memory for it");
  } else if (script_code_is_data_url(&url) || read_map_beside(&job, reply)) {
    table = parse_in_child(&job, reply);
  }
  buffer_deinit(&job.url);
  buffer_deinit(&job.text);
  free(job.path);
  return table;
}
