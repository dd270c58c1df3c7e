// The container and the systemd unit that a process is in, as the path of its cgroup shows them.
#pragma once

// Each is empty if there is none.
struct cgroup_names {
  char container[65];  // The id of Docker's and its like, or the name of an LXC's or a machine's.
  char unit[128];
};

// Takes the text of /proc/PID/cgroup.
struct cgroup_names cgroup_names_parse(const char *text);
