// Two methods for the JVM to compile.
public class Hot {
  static long hotInner(long seed) {
    for (int i = 0; i < 2000; i++) seed = (seed * 31 + i) % 1000003;
    return seed;
  }

  static long hotOuter(long seed) {
    for (int i = 0; i < 20; i++) seed = hotInner(seed);
    return seed;
  }

  public static void main(String[] arguments) {
    long seed = 1;
    for (int i = 0; i < 5000; i++) seed = hotOuter(seed);
    System.out.println(seed);
  }
}
