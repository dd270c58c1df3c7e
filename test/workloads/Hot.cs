// Burns a second of CPU under a known path of methods.
using System;
using System.Runtime.CompilerServices;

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

  static void Main() {
    long value = 1;
    for (long end = Environment.TickCount64 + 1000; Environment.TickCount64 < end;) value = Outer(value);
  }
}
