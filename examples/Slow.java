// A slow program for docs/guide.md: it looks words up in a list.
import java.util.ArrayList;
import java.util.List;

public class Slow {
  static List<String> unique(List<String> words) {
    List<String> seen = new ArrayList<>();
    for (String word : words) {
      if (!seen.contains(word)) seen.add(word);
    }
    return seen;
  }

  public static void main(String[] arguments) {
    List<String> words = new ArrayList<>();
    for (int i = 0; i < 60000; i++) words.add("word" + i % 6000);
    System.out.println(unique(words).size() + " different words");
  }
}
