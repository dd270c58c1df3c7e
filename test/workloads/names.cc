// C++ names, as the programmer wrote them.
#include <ctime>

namespace shop {
template <typename Item>
struct Cart {
  __attribute__((noinline)) void total(int step) const {
    for (volatile long sum = 0; std::clock() < CLOCKS_PER_SEC / 3;) {
      for (int i = 0; i < 50000; i++) sum = sum + step;
    }
  }
};
}  // namespace shop

int main(int argc, char **) {
  shop::Cart<double>().total(argc);
  return 0;
}
