// Virtual threads on two paths, which give up their carriers in the middle of each.
import java.util.concurrent.Executors;

public class Virtual {
  static volatile long sink;

  static void burnRed() {
    for (long i = 0; i < 100000; i++) sink += i;
  }

  static void burnBlue() {
    for (long i = 0; i < 100000; i++) sink -= i;
  }

  static void viaRed(long end) {
    for (; System.nanoTime() < end; Thread.yield()) burnRed();
  }

  static void viaBlue(long end) {
    for (; System.nanoTime() < end; Thread.yield()) burnBlue();
  }

  public static void main(String[] arguments) {
    long end = System.nanoTime() + 1_500_000_000L;
    try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      for (int i = 0; i < 8; i++) {
        threads.submit(() -> viaRed(end));
        threads.submit(() -> viaBlue(end));
      }
    }
  }
}
