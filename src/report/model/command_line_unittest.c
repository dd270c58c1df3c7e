#include "src/report/model/command_line.h"

#include "test/unit/unit.h"

static void check(const char *arguments, const char *expected) {
  AUTO_BUFFER struct buffer label = {0};
  command_line_append_arguments(&label, arguments);
  assert_true(buffer_append(&label, "", 1));
  assert_string_equal((char *)label.data, expected);
}

TEST(a_short_command_line_stays_whole) {
  check("", "");
  check("-p 80 /srv/app.py", " -p 80 /srv/app.py");
}

TEST(a_value_is_never_shown_without_its_flag) {
  check("--concurrency 4 --queue high --max-tasks-per-child 1000 --without-gossip",
        " --concurrency 4 --queue high … --without-gossip");
  check("--config /etc/shop/eu.yaml --log-level debug --listen 0.0.0.0:80 --verbose-errors",
        " --config eu.yaml … --listen 0.0.0.0:80 …");
}

TEST(a_compilers_source_file_is_kept_once) {
  check(
      "-quiet -imultiarch x86_64-linux-gnu -I/usr/include/glib-2.0 src/parse.cc -quiet "
      "-dumpbase parse.cc -mtune=generic -o /tmp/cc1.s",
      " … -imultiarch x86_64-linux-gnu … parse.cc … -o cc1.s");
}

TEST(only_a_programs_path_loses_its_folders) {
  static const char *const cases[][2] = {
      {"/usr/bin/python3", "python3"},
      {"./7z", "7z"},
      {"/opt/My App/bin/app", "app"},
      {"sshd: alice@pts/0", "sshd: alice@pts/0"},
      {"nginx: master process /usr/sbin/nginx", "nginx: master process /usr/sbin/nginx"},
      {"/opt/chrome --type=gpu --dir=/tmp/x", "chrome --type=gpu --dir=/tmp/x"},
      {"kworker/0:1", "kworker/0:1"},
      {"kworker/u4:1-events", "kworker/u4:1-events"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_string_equal(command_line_program(cases[i][0]), cases[i][1]);
}
