#include "src/profiling/process/cgroup_names.h"

#include "test/unit/unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(each_manager_s_path_gives_its_container_and_unit) {
  static const char *const rows[][3] = {
      {"0::/\n", "", ""},
      {"", "", ""},
      {"0::/system.slice/nginx.service\n", "", "nginx.service"},
      {"0::/system.slice/system-getty.slice/getty@tty1.service/worker\n", "", "getty@tty1.service"},
      {"0::/user.slice/user-1000.slice/user@1000.service/app.slice/a.scope\n", "", "a.scope"},
      {"0::/system.slice/docker-" ID ".scope\n", ID, ""},
      {"0::/system.slice/docker-" ID ".scope/system.slice/cron.service\n", ID, "cron.service"},
      {"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID "\n", ID, ""},
      {"0::/machine.slice/libpod-conmon-" ID ".scope\n", "", "libpod-conmon-" ID ".scope"},
      {"0::/lxc.payload.web/init.scope\n", "web", "init.scope"},
      {"0::/machine.slice/machine-db.scope/payload\n", "db", ""},
      {"4:cpu:/\n1:name=systemd:/docker/" ID "\n0::/system.slice/containerd.service\n", ID, ""},
      {"4:cpu:/kubepods/besteffort/pod7/" ID "\n3:pids:/\n", ID, ""},
  };
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    struct cgroup_names names = cgroup_names_parse(rows[i][0]);
    assert_string_equal(names.container, rows[i][1]);
    assert_string_equal(names.unit, rows[i][2]);
  }
}
