// Burns a second of CPU under a known path of methods.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static class Hot {
  [MethodImpl(MethodImplOptions.NoInlining)]
  static long Inner(long value) {
    for (int i = 0; i < 100; i++) value = value * 31 + i;
    return value;
  }

  [MethodImpl(MethodImplOptions.NoInlining)]
  static long Outer(long value) {
    for (int i = 0; i < 100; i++) value += Inner(value);
    return value;
  }

  [DllImport("libc")]
  static extern long clock();  // Microseconds of CPU time.

  static void Main() {
    long value = 1;
    for (long end = clock() + 1000000; clock() < end;) value = Outer(value);
  }
}
