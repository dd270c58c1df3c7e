"""Which code the first screen takes for the user's, and reports on frames that a view folds away."""

import re

from test.e2e.test_causes import first_row, report
from test.rigs.cases import each, suites
from test.rigs.processes import run
from test.rigs.tperf import folded, record, tperf
from test.rigs.workloads import compile_c, compile_go, program, python_command

GO = """package main
import ("regexp"; "time")
func valid(address string) bool { return regexp.MustCompile(`^[a-z]+@[a-z]+$`).MatchString(address) }
func main() { for i, end := 0, time.Now().Add(time.Second / 2); i < 20000 || time.Now().Before(end); i++ { valid("a@b") } }
"""
CPP = """#include <ctime>
namespace core { __attribute__((noipa)) void step() { for (volatile int i = 0; i < 1000000; i = i + 1) continue; } }
int main() { while (clock() < CLOCKS_PER_SEC / 4) core::step(); }
"""
JAR = """package org.maker.codec;
public class Codec { static long sum; public static void pack() { for (int i = 0; i < 9999; i++) sum += sum % 7 + i; } }
"""
JAVA = """package com.example.shop;
public class Shop {
  static class Cart { static void save() { org.maker.codec.Codec.pack(); } }
  public static void main(String[] words) { for (int i = 0; i < 5000; i++) Cart.save(); }
}
"""
PYTHON = """import os
kept = []
def cache_alloc(): kept.append(bytearray(200_000))
def clone(): cache_alloc()
def main():
    for _ in range(100): clone()
main()
os._exit(0)
"""


def written(path, text):
    path.write_text(text)
    return path


def hottest(text):
    return first_row(text, "Hottest lines")


@each(plain=((),), with_trimmed_paths=(("-trimpath",),))
def test_the_library_of_go_is_not_the_users(folder, flags):
    compile_go(folder / "shop", *flags, source=written(folder / "shop.go", GO))
    for text in record(folder, "./shop", name="tperf").log, report(folder):
        assert "main.valid  shop.go:3  in regexp.MustCompile" in hottest(text), text
    assert re.search(r"s  regexp[./]", hottest(report(folder, "--mine", "regexp*")))


@each(with_lines=("-g", "core::step  engine.cc:2"), without=("-g0", "main  in core::step"))
def test_a_namespace_called_core_is_the_users(folder, flag, row):
    compile_c(folder / "engine", flag, source=written(folder / "engine.cc", CPP), compiler="g++")
    text = record(folder, "./engine", name="tperf").log
    assert (row in text) == (flag == "-g"), text
    for text in report(folder, "--mine", "main"), record(folder, "./engine", flags=("--mine", "main")).log:
        assert "in core::step" in hottest(text)
    assert "--mine 'mian' matches no" in tperf("report", "--mine", "main", "--mine", "mian", cwd=folder).stderr


def test_a_librarys_jar_is_not_the_users(folder):
    run("javac", "-d", "classes", written(folder / "Codec.java", JAR), written(folder / "Shop.java", JAVA), cwd=folder)
    run("jar", "cf", "codec.jar", "-C", "classes", "org", cwd=folder)
    run("rm", "-r", folder / "classes/org")
    text = record(folder, "java", "-Xint", "-cp", "codec.jar:classes", "com.example.shop.Shop", name="tperf").log
    assert "Shop$Cart.save  Shop.java:3  in org.maker.codec.Codec.pack" in hottest(text), text
    assert "Codec.pack  Codec.java:2" in hottest(report(folder, "--mine", "org.maker.*"))


@suites("default")
def test_a_python_function_is_no_allocator_and_starts_no_thread(folder):
    text = tperf("heap", "--", "/usr/bin/python3", written(folder / "grow.py", PYTHON), cwd=folder).stderr
    assert re.search(r"at cache_alloc  grow.py:3\n +from clone  grow.py:4\n +from main  ", text), text
    assert re.search(r"  main  \(grow.py\)\n\n.*Callers\n.* <module> .*\n\n.*Callees\n.* clone ",
                     text := report(folder, "--function", "main")) and "(python3" not in text, text


@suites("default", only=["a_wrapper", "a_longer_word"])
@each(a_wrapper=("pool_alloc", False), by_its_class=("_ZN4Pool8allocateEm", False), numbered=("xmalloc0", False),
      a_longer_word=("run_allocator_test", True), of_such_a_class=("_ZN11test_malloc3runEv", True))
def test_only_a_wrappers_name_makes_it_one(folder, symbol, is_named):
    run("objcopy", f"--redefine-sym=_ZL11lose_bufferv={symbol}", program(folder, source="faults.cc"))
    text = tperf("heap", "--", "./faults", "leak", cwd=folder).stderr
    assert ("at main" not in first_row(text, "1.0 MiB in 1 block")) == is_named, text
    for text in report(folder, "--mine", "*"), tperf("heap", "--mine", "*", "--", "./faults", "leak", cwd=folder).stderr:
        assert "at main" not in first_row(text, "1.0 MiB in 1 block")


def figures(text):
    """The function's total and own weight, and those of its callees."""
    callees = re.search(r"Callees\n((?:.+\n)*)", text)[1]
    return first_row(text, "Self +Function"), sorted(callees.splitlines())


@suites("default")
def test_a_frame_that_is_folded_away_has_its_whole_figure(folder):
    path = record(folder, *python_command(0.7), name="tperf").path
    samples = folded(path)
    assert "Py_BytesMain" not in report(folder, "--sort", "total", "-n", 9999)
    for name in "_PyEval_EvalFrameDefault", "Py_RunMain", "PyObject_Vectorcall":
        true = sum(count for stack, count in samples.items() if name in stack)
        asked = "--weight", "samples", "--function", name
        text, whole = report(folder, *asked), report(folder, *asked, "--frames", "all")
        assert figures(text) == figures(whole) and figures(text)[0].split()[1] == str(true), text
        callers = report(folder, *asked, "--callers")
        assert first_row(callers, "its callers").split()[1] == str(true), callers
    assert figures(report(folder, "--function", "get_close_matches", "--frames", "native"))[0].split()[0] \
        == figures(report(folder, "--function", "get_close_matches"))[0].split()[0]
    assert "_start" in first_row(report(folder, "--function", "_start", "--callers"), "its callers")
