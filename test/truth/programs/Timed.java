// Timed SECONDS: phases of work that time themselves. It prints what test/truth/judge.py reads.
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Arrays;

public class Timed {
  static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
  static volatile long sink;

  static void sortPrices() {
    int[] prices = new int[20000];
    for (int i = 0; i < prices.length; i++) prices[i] = i * 7919 % 10007;
    Arrays.sort(prices);
    sink = prices[7];
  }

  static void checksum() {
    long seed = 1;
    for (int i = 0; i < 300000; i++) seed = (seed * 31 + i) % 1000003;
    sink = seed;
  }

  static void run(String name, Runnable work, double seconds) {
    long start = THREADS.getCurrentThreadCpuTime(), used;
    while ((used = THREADS.getCurrentThreadCpuTime() - start) < seconds * 1e9) work.run();
    System.out.println("{\"part\": \"Timed." + name + "\", \"cpu\": " + used + "}");
  }

  public static void main(String[] arguments) {
    double seconds = Double.parseDouble(arguments[0]);
    run("sortPrices", Timed::sortPrices, 0.3 * seconds);
    run("checksum", Timed::checksum, 0.7 * seconds);
  }
}
