// Upcalls SECONDS: C's qsort calls back into Java. It needs version 22.
import java.lang.foreign.*;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.management.ManagementFactory;
import java.util.Random;

public class Upcalls {
  static final Linker LINKER = Linker.nativeLinker();
  static final MethodHandle QSORT = LINKER.downcallHandle(LINKER.defaultLookup().find("qsort").get(),
      FunctionDescriptor.ofVoid(ValueLayout.ADDRESS, ValueLayout.JAVA_LONG, ValueLayout.JAVA_LONG, ValueLayout.ADDRESS));

  static int compare(MemorySegment left, MemorySegment right) {
    return Integer.compare(left.get(ValueLayout.JAVA_INT, 0), right.get(ValueLayout.JAVA_INT, 0));
  }

  public static void main(String[] arguments) throws Throwable {
    AddressLayout pointer = ValueLayout.ADDRESS.withTargetLayout(ValueLayout.JAVA_INT);
    FunctionDescriptor type = FunctionDescriptor.of(ValueLayout.JAVA_INT, pointer, pointer);
    MemorySegment compare = LINKER.upcallStub(
        MethodHandles.lookup().findStatic(Upcalls.class, "compare", type.toMethodType()), type, Arena.global());
    int[] numbers = new Random(1).ints(1000).toArray();
    while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < Double.parseDouble(arguments[0]) * 1e9) {
      try (Arena arena = Arena.ofConfined()) {
        QSORT.invokeExact(arena.allocateFrom(ValueLayout.JAVA_INT, numbers), (long) numbers.length, 4L, compare);
      }
    }
  }
}
