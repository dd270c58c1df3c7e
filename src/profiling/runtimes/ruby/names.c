// Whose code a frame of Ruby is, and why a thread waits.
#include <ctype.h>

#include "src/profiling/runtimes/ruby/layout.h"
#include "src/profiling/runtimes/runtime.h"

#define WEAK .is_weak = true
#define NATIVE RUBY_NATIVE_FILE

// clang-format off
const struct wait_rule ruby_wait_rules[] = {
    {"@(gvl_acquire*|gvl_yield*|thread_sched_to_running*|thread_sched_yield*|rb_thread_schedule_limits*|blocking_region_end*)",
     RUBY_FILE_GLOB, .reason = REASON_INTERPRETER_LOCK},
    // A thread that waits of its own accord is in one of the methods below. Any other wait for a
    // condition is one for the lock, which is all that a stripped file shows.
    {"@(Thread::Mutex|Monitor)#@(lock|synchronize|enter|mon_enter|mon_synchronize)", "<*>", "", .reason = REASON_LOCK},
    {"@(Thread::Mutex#sleep|Thread#join|Thread#value|Thread.stop|Thread::*Queue#@(pop|shift|deq)|Ractor[.#]*)", "<*>", "", .reason = REASON_IDLE, WEAK},
    {"Thread::SizedQueue#@(push|enq|<<)", "<*>", "", .reason = REASON_OTHER},
    {"*Server#@(accept|sysaccept)", NATIVE, "", .reason = REASON_IDLE},
    {"?(block in )Puma::@(Server#handle_servers|Cluster*#run|Reactor#select_loop|ThreadPool::*#start!)", "*",
     "@(Kernel?sleep|IO.select|IO#wait*|NIO::Selector#select|Thread#join)", .reason = REASON_IDLE},
    {"*", "*", "Kernel?sleep", .reason = REASON_SLEEP},
    {"*", RUBY_FILE_GLOB, "?(_*)pthread_cond_*wait*", .reason = REASON_INTERPRETER_LOCK, WEAK, .needs_language = true},
    {0},
};
// clang-format on

// C++ has that sign only before a lambda's number.
static bool is_own_name(const char *function) {
  const char *sign = strchr(function, '#');
  return (sign && !isdigit((unsigned char)sign[1])) ||
         names_match(function, PATTERNS("^block in ", "^block (", "^rescue in ", "^ensure in "));
}

const struct runtime_names ruby_names = {
    .own_modules = PATTERNS("/libruby", "/bin/ruby$", "/bin/ruby3.", "/bin/ruby4.",
                            "-linux-gnu/ruby/", "-linux/enc/"),
    .standard_files = PATTERNS("^<cfunc>", "^<internal:", "^(eval)$", "/lib/ruby/", "/lib64/ruby/",
                               "/share/ruby/", "-linux-gnu/ruby/"),
    .package_folders = PATTERNS("/gems/", "/vendor_ruby/", "/site_ruby/", "/vendor/bundle/"),
    .script_files = PATTERNS(".rb$", ".rake$", ".ru$", "^<cfunc>"),
    .wait_rules = ruby_wait_rules,
    .is_own_name = is_own_name,
};
