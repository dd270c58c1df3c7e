"""An inlined C++ function has the name that its symbol would give it."""

import functools
import re
import tempfile
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import record

SOURCE = paths.WORKLOADS / "scopes.cc"
FUNCTIONS = 22


def build(folder, compiler, *flags):
    run(compiler, *flags, "-c", SOURCE, cwd=folder)
    run(compiler, *flags, "scopes.o", "-o", "scopes", cwd=folder)


def callers_of_fault(folder, program="./scopes"):
    trace = record(folder, program, flags=("-e", "page-faults", "--period", 1, "--inherit"))
    names = {stack[stack.index("fault") - 1] for stack in trace.stacks if "fault" in stack}
    # clang numbers its lambdas in the order in which it emits them, which inlining changes.
    return sorted(re.sub(r"\$_\d+", "$_", name) for name in names)


@functools.cache
def symbols(compiler):
    with tempfile.TemporaryDirectory(prefix="tperf-") as folder:
        build(folder, compiler, "-O0", "-DHOW=noinline")
        names = callers_of_fault(Path(folder))
    assert len(names) == FUNCTIONS, names
    return names


def check_names(folder, compiler):
    names = callers_of_fault(folder)
    assert names == symbols(compiler), "\n".join(sorted(set(names) ^ set(symbols(compiler))))


@each(**{words: words for words in (
    "g++ -g", "g++ -gdwarf-4", "g++ -g -gsplit-dwarf", "g++ -g -flto", "clang++ -g",
    "clang++ -g -gsplit-dwarf")})
def test_inlined_functions_have_their_symbols_names(folder, words):
    compiler, *flags = words.split()
    build(folder, compiler, "-O2", "-DHOW=always_inline", *flags)
    assert "Writer" not in run("nm", folder / "scopes").stdout
    check_names(folder, compiler)


def test_inlined_names_after_dwz(folder):
    build(folder, "g++", "-O2", "-g", "-DHOW=always_inline")
    run("cp", "scopes", "twin", cwd=folder)
    run("dwz", "-m", folder / "shared.debug", "scopes", "twin", cwd=folder)
    check_names(folder, "g++")


def test_inlined_names_with_type_units(folder):
    build(folder, "g++", "-O2", "-gdwarf-4", "-fdebug-types-section", "-DHOW=always_inline")
    other, = set(callers_of_fault(folder)) - set(symbols("g++"))  # No variable lies in a type's unit.
    assert re.fullmatch(r"{lambda\(int\) at scopes.cc:\d+:\d+}::operator\(\)\(int\) const", other), other


def test_dwarf_that_has_no_parameters_does_not_say_that_there_are_none(folder):
    build(folder, "g++", "-O2", "-g1", "-DHOW=always_inline")
    assert "tidy" in callers_of_fault(folder)


# DWARF has neither the form of the parameter in the template, nor the lambda that leaves no code.
BOTH_WAYS = """
#define HOW always_inline
#define main unused_main
#include "%s"
#undef main
template <class T> struct Same { typedef T type; };
template <class T> F static inline void dependent(typename Same<T>::type) { WORK(); }
int main() {
  static_assert([] { return true; }(), "");
  auto kept = []() F { WORK(); };
  auto after = []() F { WORK(); };
  void (*volatile function)(int) = dependent<int>;
  void (decltype(kept)::*volatile method)() const = &decltype(kept)::operator();
  dependent<int>(1), function(1), kept(), (kept.*method)(), after();
}
"""


def test_a_copy_that_was_not_inlined_lends_its_symbol(folder):
    (folder / "both.cc").write_text(BOTH_WAYS % SOURCE)
    run("g++", "-O2", "-g", "both.cc", "-o", "both", cwd=folder)
    assert callers_of_fault(folder, "./both") == [
        "dependent<int>(Same<int>::type)", "main::{lambda()#2}::operator()() const",
        "main::{lambda()#3}::operator()() const"]
