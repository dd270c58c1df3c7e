import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.IOException;

// Prints its own stack, and then reads the standard input from that very place.
public class ReadsInput {
  static final FileInputStream INPUT = new FileInputStream(FileDescriptor.in);

  static FileInputStream report() {
    StackTraceElement[] stack = new Throwable().getStackTrace();
    StringBuilder text = new StringBuilder("expected");
    for (int i = stack.length - 1; i > 0; i--) {
      text.append("\t" + stack[i].getClassName() + "." + stack[i].getMethodName() + " " + stack[i].getFileName() + ":"
          + stack[i].getLineNumber());
    }
    System.out.println(text);
    return INPUT;
  }

  static class Inner {
    static int inlined() throws IOException {
      return report().read();
    }
  }

  static int descend(int depth) throws IOException {
    if (depth == 0) return Inner.inlined();
    return 1 + descend(depth - 1);
  }

  public static void main(String[] arguments) throws Exception {
    Class.forName("ReadsInput$Inner");
    descend(3);
  }
}
