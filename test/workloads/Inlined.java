// Inlined SECONDS [tells]: a hot method with no safepoint is inlined beside a cheap one with a call.
import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;

public class Inlined {
  static long sink;

  static long heavy(long x) {
    x = x / (x % 5 + 6) + x * 37;
    x = x / (x % 17 + 18) + x * 13;
    x = x / (x % 19 + 20) + x * 23;
    return x & 0xffffffffffL;
  }

  static void cheap() { sink += Thread.holdsLock(Inlined.class) ? 1 : 0; }
  static long thrice(long x) { return heavy(heavy(heavy(x))); }

  static long step(long x) {
    sink = x = thrice(thrice(thrice(thrice(thrice(thrice(x))))));
    cheap();
    return x;
  }

  // For each byte of input, a new thread prints the value of the flag for exact records.
  static void tell() {
    try {
      var options = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
      while (System.in.read() >= 0) {
        Thread.sleep(100);
        new Thread(() -> System.out.println(options.getVMOption("DebugNonSafepoints").getValue())).start();
      }
    } catch (Exception exception) {
      throw new IllegalStateException(exception);
    }
  }

  public static void main(String[] arguments) {
    System.out.println("ready");
    if (arguments.length > 1) new Thread(Inlined::tell).start();
    long x = 1;
    do {
      for (int i = 0; i < 100000; i++) x = step(x + i);
    } while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < Double.parseDouble(arguments[0]) * 1e9);
  }
}
