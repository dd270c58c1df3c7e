// A program of its own that has CPython inside. It names the variables that we read, as
// PyCode_Check does, so the loader moves them into this program.
extern char PyCode_Type[], _PyRuntime[], Py_Version[];  // NOLINT(bugprone-reserved-identifier)
int Py_BytesMain(int argc, char **argv);

__attribute__((noinline)) static int host(int argc, char **argv) {
  return Py_BytesMain(argc, argv) != 0;
}

int main(int argc, char **argv) {
  if (!argc) return PyCode_Type[0] + _PyRuntime[0] + Py_Version[0];
  return 2 * host(argc, argv);
}
