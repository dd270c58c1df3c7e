// Stubs MODE,... SECONDS: loops that spend their time in the code that HotSpot generates round methods.
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.math.BigInteger;
import java.security.MessageDigest;
import java.util.*;
import java.util.function.LongSupplier;
import java.util.zip.CRC32;

public class Stubs {
  static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
  static volatile Object sink;
  static final Object[] THINGS = {new ArrayList<>(), new TreeMap<>(), "", 1, new ArrayDeque<>(), new Object()};
  static final TreeMap<Integer, Object> TREE = new TreeMap<>();
  static final Random RANDOM = new Random(1);
  static final Error ERROR = new Error();

  static void types() {
    int count = 0;
    Object[] copies = new Cloneable[1];
    for (int i = 0; i < 10000; i++) {
      Object thing = THINGS[i % THINGS.length];
      if (thing instanceof Comparable || thing instanceof Queue || thing instanceof RandomAccess) count++;
      if (thing instanceof Cloneable) copies[0] = thing;
      count += thing.toString().length();
    }
    sink = count;
  }

  static void tree() {
    for (int i = 0; i < 1000; i++) TREE.put(RANDOM.nextInt(200000), new long[RANDOM.nextInt(200)]);
  }

  static int fail(int depth) {
    if (depth == 0) throw ERROR;
    return fail(depth - 1) + 1;
  }

  static void exceptions() {
    for (int i = 0; i < 100; i++) {
      try {
        fail(6);
      } catch (Error error) {
        sink = error;
      }
    }
  }

  static void intrinsics() throws Exception {
    byte[] bytes = new byte[2000];
    double sum = 0;
    for (int i = 1; i < 100; i++) {
      sum += Math.pow(i, 1.5) + Math.sin(i) + Math.log(i) + Math.exp(1.0 / i) + (sum + i) % 3.5 + System.nanoTime();
      sink = Arrays.copyOf(THINGS, i);
      new CRC32().update(bytes);
      sink = Arrays.equals(bytes, bytes.clone());
    }
    RANDOM.nextBytes(bytes);
    sink = Base64.getEncoder().encodeToString(MessageDigest.getInstance("SHA-256").digest(bytes)) + sum;
    sink = new BigInteger(bytes).pow(3);
  }

  static void locks() {
    for (int i = 0; i < 1000; i++) {
      Object lock = new Object();
      synchronized (lock) {
        sink = lock.hashCode();
      }
    }
  }

  public static long burn() {
    long seed = RANDOM.nextLong();
    for (int i = 0; i < 50; i++) seed = (seed * 31 + i) % 1000003;
    return seed;
  }

  static void indirect() throws Throwable {
    Method method = Stubs.class.getMethod("burn");
    MethodHandle handle = MethodHandles.lookup().findStatic(Stubs.class, "burn", MethodType.methodType(long.class));
    LongSupplier proxy = (LongSupplier) Proxy.newProxyInstance(Stubs.class.getClassLoader(),
        new Class<?>[] {LongSupplier.class}, (self, called, arguments) -> burn());
    for (int i = 0; i < 1000; i++) sink = (long) method.invoke(null) + (long) handle.invokeExact() + proxy.getAsLong();
  }

  static void work(String mode) throws Throwable {
    switch (mode) {
      case "types": types(); break;
      case "tree": tree(); break;
      case "exceptions": exceptions(); break;
      case "intrinsics": intrinsics(); break;
      case "locks": locks(); break;
      case "indirect": indirect(); break;
      default: throw new IllegalArgumentException(mode);
    }
  }

  public static void main(String[] arguments) throws Throwable {
    String[] modes = arguments[0].split(",");
    for (String mode : modes) {
      double end = THREADS.getCurrentThreadCpuTime() + Double.parseDouble(arguments[1]) * 1e9 / modes.length;
      while (THREADS.getCurrentThreadCpuTime() < end) work(mode);
    }
  }
}
