// Garbage SECONDS: keeps replacing the oldest of many small objects, then prints its own CPU time.
import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;

public class Garbage {
  public static void main(String[] arguments) {
    OperatingSystemMXBean system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    Object[] live = new Object[400_000];
    while (system.getProcessCpuTime() < Double.parseDouble(arguments[0]) * 1e9)
      for (int i = 0; i < live.length; i++) live[i] = new Object[] {new int[2], new int[2]};
    System.out.println("used " + system.getProcessCpuTime() / 1e9);
  }
}
