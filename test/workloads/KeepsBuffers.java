// KeepsBuffers SECONDS: keeps direct buffers, which the JVM takes from malloc.
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

public class KeepsBuffers {
  static final List<ByteBuffer> kept = new ArrayList<>();

  static void keepBuffer() { kept.add(ByteBuffer.allocateDirect(100000)); }

  public static void main(String[] arguments) throws InterruptedException {
    System.out.println("ready");
    for (int i = 0; i < Double.parseDouble(arguments[0]) * 100; i++) {
      keepBuffer();
      Thread.sleep(10);
    }
  }
}
