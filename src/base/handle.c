#include "src/base/handle.h"

#include <stdlib.h>

// A handle of type uv_TYPE_t. The further arguments are those that follow it in uv_TYPE_init.
#define NEW(type, ...)                                                                          \
  ({                                                                                            \
    uv_##type##_t *handle = malloc(sizeof *handle);                                             \
    if (handle && uv_##type##_init(loop, handle, ##__VA_ARGS__)) handle = (free(handle), NULL); \
    if (handle) handle->data = data;                                                            \
    handle;                                                                                     \
  })

uv_timer_t *handle_new_timer(uv_loop_t *loop, void *data) { return NEW(timer); }
uv_idle_t *handle_new_idle(uv_loop_t *loop, void *data) { return NEW(idle); }
uv_poll_t *handle_new_poll(uv_loop_t *loop, int fd, void *data) { return NEW(poll, fd); }

uv_async_t *handle_new_async(uv_loop_t *loop, uv_async_cb callback, void *data) {
  return NEW(async, callback);
}

uv_signal_t *handle_new_signal(uv_loop_t *loop, int signal, uv_signal_cb callback, void *data) {
  uv_signal_t *watcher = NEW(signal);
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
