#include "src/session/attached_time.h"

#include "src/base/clock.h"
#include "src/base/handle.h"

enum { READ_EVERY_MS = 100 };

static void read_times(uv_timer_t *timer) {
  struct attached_time *time = timer->data;
  for (size_t i = 0; i < time->pids.count; i++) {
    uint64_t last_ns = time->last_ns[i],
             now_ns = last_ns ? clock_process_cpu_ns(time->pids.items[i]) : 0;
    if (now_ns > last_ns) time->used_ns += now_ns - last_ns;
    time->last_ns[i] = now_ns;
  }
}

void attached_time_start(struct attached_time *time, uv_loop_t *loop, struct pid_list pids) {
  *time = (struct attached_time){
      pids, .last_ns = pids.count ? calloc(pids.count, sizeof(uint64_t)) : NULL};
  if (!time->last_ns) return;
  for (size_t i = 0; i < pids.count; i++) time->last_ns[i] = clock_process_cpu_ns(pids.items[i]);
  time->timer = handle_new_timer(loop, time);
  if (time->timer) uv_timer_start(time->timer, read_times, READ_EVERY_MS, READ_EVERY_MS);
}

void attached_time_stop(struct attached_time *time) {
  if (time->timer) read_times(time->timer);
  handle_close(time->timer);
  free(time->last_ns);
  *time = (struct attached_time){time->pids, .used_ns = time->used_ns};
}
