// tperf open: hands one trace to the Perfetto UI, once, from a server on the loopback address.
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "src/base/log.h"
#include "src/base/text.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/arguments.h"
#include "src/report/read/trace_stream.h"
#include "src/session/output_file.h"

static const char help[] =
    "Usage: tperf open [OPTION]... [TRACE]\n"
    "\n"
    "Shows a trace in the Perfetto UI. The UI runs in your browser and fetches the trace from "
    "this\n"
    "machine, once; nothing is uploaded. The address goes to the standard output. The default "
    "TRACE\n"
    "is " DEFAULT_TRACE
    ".\n"
    "\n"
    "  -n, --no-browser   Only print the address.\n"
    "      --origin URL   Where the UI is. Default: https://ui.perfetto.dev\n"
    "      --port N       Default: 9001, the only one that the public UI may fetch from\n"
    "\n"
    "Example:\n"
    "  tperf open server.pftrace\n";

enum { DEFAULT_PORT = 9001, REQUEST_TIMEOUT_S = 2 };

struct server {
  const char *origin;
  uint16_t port;
  bool wants_browser;
  int trace;
  off_t trace_bytes;
  char path[128];  // With a secret in it, since other users can reach the port too.
};

static void make_path(struct server *server, const char *file) {
  snprintf(server->path, sizeof server->path, "/%08x%08x%08x/%.80s", arc4random(), arc4random(),
           arc4random(), text_last_path_part(file));
  for (char *at = strrchr(server->path, '/') + 1; *at; at++) {
    if (!isalnum((unsigned char)*at) && !strchr(".-", *at)) *at = '_';
  }
}

// A failure leaves errno set.
static int listen_on_loopback(uint16_t *port) {
  struct sockaddr_in address = {AF_INET, htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, SOMAXCONN) ||
      getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}))
    return -1;
  *port = ntohs(address.sin_port);
  return take_fd(&fd);
}

static void send_head(const struct server *server, int browser, const char *status, off_t bytes) {
  dprintf(browser,
          "HTTP/1.1 %s\r\nAccess-Control-Allow-Origin: %s\r\n"
          "Access-Control-Allow-Private-Network: true\r\nCache-Control: no-store\r\n"
          "Content-Type: application/octet-stream\r\nContent-Length: %lld\r\n"
          "Connection: close\r\n\r\n",
          status, server->origin, (long long)bytes);
}

// True once the whole trace is sent. A browser may open a connection and never use it.
static bool answer(const struct server *server, int browser) {
  char request[8192] = "", method[8] = "", path[sizeof server->path + 1] = "";
  setsockopt(browser, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){REQUEST_TIMEOUT_S, 0},
             sizeof(struct timeval));
  for (size_t size = 0; !strstr(request, "\r\n\r\n");) {
    ssize_t got = read(browser, request + size, sizeof request - 1 - size);
    if (got <= 0) return false;
    size += got;
  }
  bool is_ours = sscanf(request, "%7s %128s", method, path) == 2 && !strcmp(path, server->path);
  if (!is_ours || strcmp(method, "GET") != 0) {
    send_head(server, browser,
              is_ours && !strcmp(method, "OPTIONS") ? "204 No Content" : "404 Not Found", 0);
    return false;
  }
  send_head(server, browser, "200 OK", server->trace_bytes);
  for (off_t sent = 0; sent < server->trace_bytes;) {
    if (sendfile(browser, server->trace, &sent, server->trace_bytes - sent) <= 0) return false;
  }
  return true;
}

static bool start_browser(char *url) {
  char *chosen = getenv("BROWSER"), *words[] = {chosen && *chosen ? chosen : "xdg-open", url, NULL};
  if (words[0] != chosen && !getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY")) return false;
  pid_t pid;
  return !posix_spawnp(&pid, words[0], NULL, NULL, words, environ);
}

static void announce(const struct server *server) {
  char url[1024];
  snprintf(url, sizeof url, "%.512s/#!/?url=http://127.0.0.1:%u%s", server->origin, server->port,
           server->path);
  bool is_remote = getenv("SSH_CONNECTION") || getenv("SSH_TTY") || getenv("SSH_CLIENT");
  if (is_remote) {
    log_line(
        "your browser is on another machine; run this there, with this machine's name as HOST, and "
        "then open the address below:");
    fprintf(stderr, "  ssh -N -L %u:127.0.0.1:%u HOST\n", server->port, server->port);
  } else if (!server->wants_browser || !start_browser(url)) {
    log_line("open this address in a browser on this machine:");
  }
  puts(url);
  output_file_flush_stdout();
}

static bool serve(struct server *server, const char *file, struct error *error) {
  struct stat status;
  AUTO_CLOSE int trace = server->trace = input_file_open(file, error);
  if (trace < 0) return false;
  if (fstat(trace, &status) || !S_ISREG(status.st_mode) || !status.st_size)
    return error_set(error, "%s is empty or no regular file; give the path of a trace", file);
  server->trace_bytes = status.st_size;
  make_path(server, file);
  AUTO_CLOSE int listener = listen_on_loopback(&server->port);
  if (listener < 0)
    return error_set(error,
                     "cannot listen on 127.0.0.1:%u: %s; end what uses that port, such as "
                     "trace_processor, or open the file from the UI's menu",
                     server->port, strerror(errno));
  announce(server);
  signal(SIGPIPE, SIG_IGN);
  for (;;) {
    AUTO_CLOSE int browser = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (browser >= 0 && answer(server, browser)) return true;
    if (browser < 0 && errno != EINTR && errno != ECONNABORTED)
      return error_set(error, "cannot accept a connection: %s; open the file from the UI's menu",
                       strerror(errno));
  }
}

int open_main(int argc, char **argv) {
  struct arguments arguments = {argc, argv, .help = help};
  struct server server = {"https://ui.perfetto.dev", DEFAULT_PORT, .wants_browser = true};
  while (arguments_next(&arguments)) {
    if (arguments_is(&arguments, "no-browser")) server.wants_browser = false;
    if (arguments_is(&arguments, "port")) server.port = arguments_number(&arguments, 0, UINT16_MAX);
    if (!arguments_is(&arguments, "origin")) continue;
    char *host = strstr(optarg, "://");
    if (!host)
      arguments_fail(&arguments, "--origin is '%s'; give an address such as http://localhost:10000",
                     optarg);
    host[3 + strcspn(host + 3, "/\r\n")] = '\0';
    server.origin = optarg;
  }
  output_file_require_stdout();
  struct error error;
  return exit_status_of(serve(&server, arguments_operand(&arguments, DEFAULT_TRACE), &error),
                        &error);
}
