"""Each version of Ruby and PHP that we read, with its JIT too."""

import shutil

from test.e2e.test_scripts import (PHP_SCENES, RUBY_SCENES, check_callers, check_churn, check_heap, check_leaving_traces,
                                   check_php_jit, check_ractors, check_rubys_waits, check_scenes, check_short_calls,
                                   check_yjit, with_jit, with_yjit)
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.guest import Guest
from test.rigs.processes import run
from test.rigs.workloads import with_moved_code

CAPTURES = "auto", "stop"
RUBIES = {f"ruby{version}": (paths.RIGS / f"ruby{version}/bin/ruby", RUBY_SCENES)
          for version in ("3.2", "3.3", "3.4", "4.0")}
RUBIES["stripped_ruby3.3"] = paths.RIGS / "bin/ruby3.3", "--disable-gems", RUBY_SCENES


def with_opcache(program, rig):
    return paths.RIGS / program, "-n", *(f"-dzend_extension={path}" for path in paths.RIGS.glob(f"{rig}/**/opcache.so")), \
        PHP_SCENES


PHPS = {f"php{version}": with_opcache(f"php{version}/bin/php", f"php{version}") for version in ("8.1", "8.5")}
PHPS["stripped_php8.4"] = with_opcache("bin/php8.4", f"scripts-{run('dpkg', '--print-architecture').stdout.strip()}")


def each_of(commands):
    return each(**{name: (command,) for name, command in commands.items()})


@each_of(RUBIES | PHPS)
def test_every_caller_and_line(folder, command):
    return [check(folder, command, capture) for check in (check_callers, check_short_calls, check_churn)
            for capture in CAPTURES]


@each_of(RUBIES | PHPS)
def test_a_leak(folder, command):
    check_heap(folder, command)


@each_of(RUBIES)
def test_rubys_threads(folder, ruby):
    for capture in CAPTURES:
        check_ractors(folder, ruby, capture)
        check_rubys_waits(folder, ruby, capture)


@each_of({name: RUBIES[name] for name in ("ruby3.3", "ruby3.4", "ruby4.0")})  # The others are built without it.
def test_yjit(folder, ruby):
    command = with_yjit(ruby)
    for capture in CAPTURES:
        check_yjit(folder, command, capture)
    check_yjit(folder, (*with_moved_code(folder), *command))
    return [check(folder, command, capture) for check in (check_short_calls, check_churn) for capture in CAPTURES]


@each_of(PHPS)
def test_phps_jit(folder, php):
    check_leaving_traces(folder, php)
    return [(check_php_jit(folder, php, kind), check_short_calls(folder, with_jit(php, kind)))
            for kind in ("function", "tracing")]


def add_scripts(root):
    """With the C library of their own suite."""
    rig = paths.RIGS / "scripts-arm64"
    for path in *rig.glob("usr/lib/aarch64-linux-gnu/*.so.*"), rig / "usr/lib/php/20240924/opcache.so":
        shutil.copy(path, root / "lib")
    for path in rig / "usr/bin/ruby3.3", rig / "usr/bin/php8.4", RUBY_SCENES, PHP_SCENES:
        shutil.copy(path, root / "opt")


def test_on_arm64(folder):
    machine = Guest("arm64", "max,pauth-impdef=on", add_scripts)
    php = "php8.4 -n -dzend_extension=/lib/opcache.so", "/opt/scenes.php"
    commands = ("ruby3.3 --disable-gems /opt/scenes.rb", " ".join(php), " ".join(with_jit(php, "function")))
    with machine.owned:
        traces = [machine.trace(log=machine.sh(f"LANG=C.UTF-8 tperf record --capture {capture} -F 200 -- {command} 0.3"))
                  for command in commands for capture in ("bpf", "stop")]
        return [check_scenes(trace, trace.log, at_least=0.97) for trace in traces]
