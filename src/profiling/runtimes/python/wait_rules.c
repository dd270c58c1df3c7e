// Why a thread or a task of CPython waits. Before 3.11 a function's name lacks its class.
#include "src/profiling/runtimes/python/layout.h"
#include "src/profiling/runtimes/runtime.h"

#define WEAK .is_weak = true

// clang-format off
const struct wait_rule python_wait_rules[] = {
    {"@(take_gil*|drop_gil*|PyEval_RestoreThread|PyEval_AcquireThread|PyEval_SaveThread)",
     .reason = REASON_INTERPRETER_LOCK},
    // Its other locks are semaphores, so in a stripped file a condition is the GIL's.
    {"", PYTHON_FILE_GLOB, "?(_*)pthread_cond_*wait*", .reason = REASON_INTERPRETER_LOCK},
    {"@(PyThread_acquire_lock*|_PyMutex_Lock*|_PyRecursiveMutex_Lock*)",
     .reason = REASON_LOCK, WEAK},
    {"*", "_queue.*", .reason = REASON_IDLE, WEAK},
    {"_queue_SimpleQueue_get*", "*", .reason = REASON_IDLE, WEAK},
    {"?(*.)@(wait|join|_wait_for_tstate_lock|_shutdown)", "*/threading.py",
     .reason = REASON_IDLE, WEAK},
    {"?(Semaphore.)acquire", "*/threading.py", .reason = REASON_LOCK},
    {"?(Queue.)put", "*/queue.py", .reason = REASON_OTHER},
    {"?(Future.)@(result|exception)", "*/concurrent/futures/_base.py", .reason = REASON_OTHER},
    {"_worker", "*/concurrent/futures/thread.py", "", .reason = REASON_IDLE},
    {"?(*.)@(_run_once|serve_forever)", "*/@(base_events|socketserver).py", "?(*.)select",
     .reason = REASON_IDLE},
    {"?(socket.)accept", "*/socket.py", .reason = REASON_IDLE},
    // A connection that is kept open for its next request.
    {"?(*.)handle_one_request", "*/@(server|basehttp).py", "?(SocketIO.)readinto",
     .reason = REASON_IDLE},
    {"?(*.)@(wait|sleep|run)", "*/gunicorn/@(arbiter|workers/*).py", "?(*.select)",
     .reason = REASON_IDLE},

    // Tasks.
    {"sleep", "*/asyncio/tasks.py", "", .reason = REASON_SLEEP, WEAK, "asyncio.sleep"},
    {"@(Lock|Semaphore).acquire", "*/asyncio/locks.py", "", .reason = REASON_LOCK,
     .awaited = "a lock"},
    {"*.wait", "*/asyncio/locks.py", "", .reason = REASON_IDLE, WEAK, "an event or a condition"},
    {"Queue.get", "*/asyncio/queues.py", "", .reason = REASON_IDLE, WEAK, "a queue"},
    {"Queue.put", "*/asyncio/queues.py", "", .reason = REASON_OTHER, .awaited = "a full queue"},
    {"Server.serve_forever", "*/asyncio/base_events.py", "", .reason = REASON_IDLE},
    {"*.sock_accept", "*/asyncio/selector_events.py", "", .reason = REASON_IDLE},
    {"Process.*", "*/asyncio/subprocess.py", .reason = REASON_OTHER, .awaited = "a child process"},
    {"*.@(_wait_for_data|_drain_helper|sock_*|_wait|read)",
     "*/@(asyncio|aiohttp)/@(streams|selector_events|base_protocol).py", "",
     .reason = REASON_NETWORK, WEAK, "a connection"},
    {"RequestHandler.start", "*/aiohttp/web_protocol.py", "", .reason = REASON_IDLE},
    {"_run_app", "*/aiohttp/web.py", "sleep", .reason = REASON_IDLE},
    {0},
};
// clang-format on
