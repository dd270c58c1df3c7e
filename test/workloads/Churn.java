// Churn SECONDS MODE: two paths of methods, which a JIT compiles, throws away and compiles again.
package churn;

import java.io.InputStream;
import java.util.function.LongUnaryOperator;

public class Churn {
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
    for (int i = 0; i < 3000; i++) sink += descend(5, job);
  }

  static void viaBlue(LongUnaryOperator job) {
    for (int i = 0; i < 3000; i++) sink += descend(5, job);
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
