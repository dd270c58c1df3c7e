#include "src/profiling/runtimes/hotspot/class_names.h"

#include "test/unit/unit.h"

TEST(only_generated_classes_lose_their_numbers) {
  static const char *const cases[][2] = {
      {"shop/Cart$$Lambda$14", "shop/Cart$$Lambda"},
      {"shop/Cart$1$$Lambda$14+0x00007f12", "shop/Cart$1$$Lambda"},
      {"java/lang/invoke/LambdaForm$MH+0x00007f12", "java/lang/invoke/LambdaForm$MH"},
      {"jdk/proxy12/$Proxy7", "jdk/proxy/$Proxy"},
      {"$Proxy7", "$Proxy"},
      {"jdk/internal/reflect/GeneratedMethodAccessor12",
       "jdk/internal/reflect/GeneratedMethodAccessor"},
      {"shop/Cart$$EnhancerBySpringCGLIB$$1f2e", "shop/Cart$$EnhancerBySpringCGLIB$$"},
      {"shop/Cart$Proxy2", "shop/Cart$Proxy2"},
      {"shop/Accessor2$1", "shop/Accessor2$1"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    AUTO_BUFFER struct buffer name = {0};
    buffer_append(&name, cases[i][0], strlen(cases[i][0]));
    class_names_make_stable(&name);
    buffer_append(&name, "", 1);
    assert_string_equal((char *)name.data, cases[i][1]);
  }
}
