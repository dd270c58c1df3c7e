// Churn SECONDS MODE: two paths of methods, which a JIT compiles, throws away and compiles again.
package churn;

import java.io.InputStream;
import java.util.function.LongUnaryOperator;

public class Churn {
  // The profiler looks at a JVM's code this often. On a fast CPU, 3,000 jobs would be over before that.
  static final long SHORTEST_TURN_NS = 20_000_000;
  static volatile long sink;

  public static class Red implements LongUnaryOperator {
    public long applyAsLong(long value) {
      for (long i = 0; i < 2000; i++) value = value * 31 + i;
      return value;
    }
  }

  public static class Blue implements LongUnaryOperator {
    public long applyAsLong(long value) {
      for (long i = 0; i < 2000; i++) value = value * 37 + i;
      return value;
    }
  }

  // Its class is unloaded once it is no longer used.
  static class Loader extends ClassLoader {
    LongUnaryOperator make(String name) throws Exception {
      try (InputStream in = Churn.class.getResourceAsStream("Churn$" + name + ".class")) {
        byte[] bytes = in.readAllBytes();
        return (LongUnaryOperator) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
      }
    }
  }

  static long descend(int depth, LongUnaryOperator job) {
    return depth > 0 ? descend(depth - 1, job) + 1 : job.applyAsLong(sink);
  }

  static void viaRed(LongUnaryOperator job) {
    long end = System.nanoTime() + SHORTEST_TURN_NS;
    for (int i = 0; i < 3000 || System.nanoTime() < end; i++) sink += descend(5, job);
  }

  static void viaBlue(LongUnaryOperator job) {
    long end = System.nanoTime() + SHORTEST_TURN_NS;
    for (int i = 0; i < 3000 || System.nanoTime() < end; i++) sink += descend(5, job);
  }

  public static void main(String[] arguments) throws Exception {
    boolean unloads = arguments[1].equals("unloads");
    long a = arguments.length;
    // This takes much room for operands, which on arm64 reaches past the frames of main's callees.
    sink = a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + (a + a)))))))))))))))))));
    System.out.println("ready");
    if (arguments[1].equals("sleeps")) Thread.sleep(Long.parseLong(arguments[0]) * 1000);
    for (long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000L; System.nanoTime() < end;) {
      viaRed(unloads ? new Loader().make("Red") : new Red());
      viaBlue(unloads ? new Loader().make("Blue") : new Blue());
      if (unloads) System.gc();
    }
  }
}
