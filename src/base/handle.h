// libuv handles on the heap. A handle must outlive its close, which takes a turn of the loop; with
// the handle kept apart, its owner can be freed at once. Each constructor returns null on failure.
#pragma once

#include <uv.h>

uv_timer_t *handle_new_timer(uv_loop_t *loop, void *data);
uv_idle_t *handle_new_idle(uv_loop_t *loop, void *data);
uv_poll_t *handle_new_poll(uv_loop_t *loop, int fd, void *data);
uv_async_t *handle_new_async(uv_loop_t *loop, uv_async_cb callback, void *data);
// The watcher is started.
uv_signal_t *handle_new_signal(uv_loop_t *loop, int signal, uv_signal_cb callback, void *data);

// Closes and frees a handle, or does nothing with null. None of its callbacks runs afterwards.
void handle_close(void *handle);
