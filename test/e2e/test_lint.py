"""The project's own rules in tools/lint can fail, and only where they should."""

import shutil
import subprocess
import sys

from test.rigs import paths
from test.rigs.cases import suites

NAMING = ("bool is_python;", "struct go_row row;", "#define HOTSPOT_FILE 1", "int checkedV8;", "enum { IN_JAVA_HEAP };",
          '#include "src/profiling/runtimes/go/table.h"', 'puts("start Node again");', 'getenv("DOTNET_ROOT");',
          'puts("as .NET does");', 'puts("Go\'s allocator");', 'const char *url = "http://x/libjvm.so";',
          'char help[] = "Usage";\nchar *name = "Python";', '#define A_HELP "Usage"\nchar *name = "Java";',
          "bool is_newlang;")
INNOCENT = ("// As Python does.", "void let_go(struct node *node);", 'puts("it will go on");', "bool may_go_on, is_good;",
            'static const char help[] =\n    "Frames of Python; and\\n"\n    "Java.";',
            '#define FLAGS_HELP \\\n  "Of Node" \\\n  "and Go"')


@suites("default")
def test_only_the_folder_of_runtimes_may_name_one(folder):
    runtimes = shutil.copytree(paths.ROOT / "src/profiling/runtimes", folder / "profiling/runtimes")
    (runtimes / "newlang").mkdir()
    (runtimes / "newlang/runtime.c").touch()
    (runtimes / "list.h").write_text((runtimes / "list.h").read_text() + "RUNTIME(newlang)")

    def lint():
        return subprocess.run([sys.executable, "-B", "-m", "test.lint.runtime_names", folder], cwd=paths.ROOT,
                              capture_output=True, text=True)
    (folder / "innocent.c").write_text("\n".join(INNOCENT))
    assert lint().returncode == 0, lint().stderr
    for number, code in enumerate(NAMING):
        (folder / f"naming{number}.c").write_text(code)
    result = lint()
    missed = [code for number, code in enumerate(NAMING) if f"naming{number}.c:" not in result.stderr]
    assert result.returncode and not missed, missed
