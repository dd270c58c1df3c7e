// A program of its own that has CPython inside.
int Py_BytesMain(int argc, char **argv);

__attribute__((noinline)) static int host(int argc, char **argv) {
  return Py_BytesMain(argc, argv) != 0;
}

int main(int argc, char **argv) { return 2 * host(argc, argv); }
