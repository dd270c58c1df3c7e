// titles MODE: works while it changes the name of its thread, or the title of its process.
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORK(name)                                          \
  __attribute__((noinline)) void name(long ms) {            \
    for (clock_t end = clock() + ms * 1000; clock() < end;) \
      for (volatile int i = 0; i < 20000; i++) continue;    \
  }
WORK(heavy_job)
WORK(light_job)

static char *title;
static size_t title_bytes;

static void set_title(const char *format, int number) {
  char text[64] = "";
  snprintf(text, sizeof text, format, number);
  memcpy(title, text, title_bytes < sizeof text ? title_bytes : sizeof text);
}

// The last argument must be long, to make room for the titles.
int main(int argc, char **argv) {
  char mode[16];
  snprintf(mode, sizeof mode, "%s", argv[1]);
  title = argv[0];
  title_bytes = strchr(argv[argc - 1], '\0') - title;
  if (!strcmp(mode, "thread")) {
    for (int i = 0; i < 2; i++) {
      prctl(PR_SET_NAME, "job-heavy");
      heavy_job(200);
      prctl(PR_SET_NAME, "job-light");
      light_job(100);
    }
    return 0;
  }
  memset(title, 0, title_bytes);
  if (!strcmp(mode, "once")) {
    set_title("shop: master", 0);
    if (fork()) return wait(NULL) < 0;
    heavy_job(150);
    set_title("shop: worker", 0);
    light_job(700);
    return 0;
  }
  if (!strcmp(mode, "seldom")) {
    for (int i = 0; i < 25; i++) {
      set_title("shop: worker busy", 0);
      heavy_job(2);
      set_title("shop: worker idle in transaction", 0);
      usleep(20000);
    }
    return 0;
  }
  for (int i = 0; i < 100; i++) {
    set_title(strcmp(mode, "prefix") ? "%d served" : "shop: worker GET /item/%d", i);
    heavy_job(7);
  }
}
