// Callers MILLISECONDS: methods of each shape that .NET's compilers give a frame. A method called NameLeaf is called
// only by NameCaller. Each part prints its CPU time, as test/truth/judge.py reads it.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

interface IShape { long Area(long side); }
class Square : IShape { public long Area(long side) => side * side; }
class Strip : IShape { public long Area(long side) => side + side; }

class Callers {
  const MethodImplOptions Apart = MethodImplOptions.NoInlining;
  static readonly IShape[] shapes = {new Square(), new Strip()};
  static object kept;
  static long sink;

  [DllImport("libc")] static extern int clock_gettime(int clock, long[] time);
  static long UsedNs() {
    var time = new long[2];
    clock_gettime(3, time);
    return time[0] * 1000000000 + time[1];
  }

  [MethodImpl(Apart)] static long Work(long sum) { for (int i = 0; i < 200; i++) sum = (sum * 31 + i) % 1000003; return sum; }

  // It gets no frame pointer.
  [MethodImpl(Apart)] static long WrapperLeaf(long sum) => Work(sum) + 1;
  [MethodImpl(Apart)] static void WrapperCaller() { for (int i = 0; i < 200; i++) sink = WrapperLeaf(sink); }

  // It is all prologue and epilogue, and calls the write barrier without aligning the stack.
  [MethodImpl(Apart)] static void StoreLeaf(object[] box, object value) { kept = value; sink++; }
  [MethodImpl(Apart)] static void StoreCaller() { for (int i = 0; i < 20000; i++) StoreLeaf(null, shapes); }

  [MethodImpl(Apart)] static long TableLeaf(long choice) {
    switch (choice & 7) {
      case 0: return choice * choice / 3;
      case 1: return choice / 7;
      case 2: return choice % 11;
      case 3: return choice / 13 + 1;
      case 4: return choice % 17;
      case 5: return choice / 19;
      default: return 1;
    }
  }
  [MethodImpl(Apart)] static void TableCaller() { for (int i = 0; i < 20000; i++) sink += TableLeaf(i); }

  [MethodImpl(Apart)] static long StubLeaf(int i) => shapes[i & 1].Area(i) + 1;
  [MethodImpl(Apart)] static void StubCaller() { for (int i = 0; i < 20000; i++) sink += StubLeaf(i); }

  [MethodImpl(Apart)] static void HandlerLeaf() {
    try {
      throw new InvalidOperationException();
    } catch (InvalidOperationException) {
      for (int i = 0; i < 50; i++) sink = Work(sink);
    } finally {
      for (int i = 0; i < 50; i++) sink = Work(sink);
    }
  }
  [MethodImpl(Apart)] static void HandlerCaller() { HandlerLeaf(); sink++; }

  // The library is precompiled, until it turns out to be hot.
  [MethodImpl(Apart)] static void LibraryLeaf() {
    var words = new Dictionary<string, int>();
    for (int i = 0; i < 500; i++) words[(i / 7.0).ToString()] = i;
    new List<string>(words.Keys).Sort(StringComparer.Ordinal);
  }
  [MethodImpl(Apart)] static void LibraryCaller() { LibraryLeaf(); sink++; }

  // It is called once, so its code is replaced while it runs.
  [MethodImpl(Apart)] static void ReplacedLeaf(long end) {
    for (long i = 0; i % 1000 != 0 || UsedNs() < end; i++) sink = Work(sink) + i * i % 7;
  }
  [MethodImpl(Apart)] static void ReplacedCaller(long ns) { ReplacedLeaf(UsedNs() + ns); sink++; }

  [MethodImpl(Apart)] static void Time(string name, long ns, Action part) {
    long start = UsedNs();
    while (UsedNs() < start + ns) part();
    Console.WriteLine($"{{\"part\": \".*::{name}Caller\\\\(.*\", \"cpu\": {UsedNs() - start}}}");
  }

  static void Main(string[] arguments) {
    long ns = long.Parse(arguments[0]) * 1000000;
    Time("Wrapper", 2 * ns, WrapperCaller);
    Time("Store", ns, StoreCaller);
    Time("Table", ns, TableCaller);
    Time("Stub", ns, StubCaller);
    Time("Handler", ns, HandlerCaller);
    Time("Library", 2 * ns, LibraryCaller);
    Time("Replaced", ns, () => ReplacedCaller(ns));
  }
}
