#include "src/base/handle.h"

#include <stdlib.h>

static void *finish(void *handle, int status, void *data) {
  if (status) {
    free(handle);
    return NULL;
  }
  ((uv_handle_t *)handle)->data = data;
  return handle;
}

uv_timer_t *handle_new_timer(uv_loop_t *loop, void *data) {
  uv_timer_t *timer = malloc(sizeof *timer);
  return finish(timer, timer ? uv_timer_init(loop, timer) : UV_ENOMEM, data);
}

uv_idle_t *handle_new_idle(uv_loop_t *loop, void *data) {
  uv_idle_t *idle = malloc(sizeof *idle);
  return finish(idle, idle ? uv_idle_init(loop, idle) : UV_ENOMEM, data);
}

uv_poll_t *handle_new_poll(uv_loop_t *loop, int fd, void *data) {
  uv_poll_t *poll = malloc(sizeof *poll);
  return finish(poll, poll ? uv_poll_init(loop, poll, fd) : UV_ENOMEM, data);
}

uv_async_t *handle_new_async(uv_loop_t *loop, uv_async_cb callback, void *data) {
  uv_async_t *async = malloc(sizeof *async);
  return finish(async, async ? uv_async_init(loop, async, callback) : UV_ENOMEM, data);
}

uv_signal_t *handle_new_signal(uv_loop_t *loop, int signal, uv_signal_cb callback, void *data) {
  uv_signal_t *watcher = malloc(sizeof *watcher);
  watcher = finish(watcher, watcher ? uv_signal_init(loop, watcher) : UV_ENOMEM, data);
  if (watcher && uv_signal_start(watcher, callback, signal)) {
    handle_close(watcher);
    return NULL;
  }
  return watcher;
}

static void on_closed(uv_handle_t *handle) { free(handle); }

void handle_close(void *handle) {
  if (handle) uv_close(handle, on_closed);
}
