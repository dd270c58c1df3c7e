// The subcommands of tperf. Each gets its own name as argv[0], and returns the exit status.
#pragma once

int record_main(int argc, char **argv);
int heap_main(int argc, char **argv);
int top_main(int argc, char **argv);
int stacks_main(int argc, char **argv);
int report_main(int argc, char **argv);
int annotate_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int script_main(int argc, char **argv);
int symbolize_main(int argc, char **argv);
int open_main(int argc, char **argv);
int push_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int list_main(int argc, char **argv);
