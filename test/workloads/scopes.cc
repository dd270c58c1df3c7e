// C++ functions of every kind that has no linkage name in gcc's DWARF. Each causes a page fault.
// With -DHOW=noinline their symbols say what they are called.
#include <sys/mman.h>

#define F __attribute__((HOW))
#define WORK() \
  fault();     \
  sink = __LINE__

static volatile long sink;

extern "C" __attribute__((noinline)) void fault() {
  *(volatile char *)mmap(nullptr, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

namespace {
enum Color { RED, GREEN };
typedef const char *Text;

struct Parser {
  F Parser() { WORK(); }
  F ~Parser() { WORK(); }
  F void run() { WORK(); }
  F void run(Text, const unsigned long) const & { WORK(); }
  F void operator<<(short) { WORK(); }
  int field;
};

struct Writer {
  F void run() { WORK(); }
};

template <class Item, int count>
struct Box {
  F void fill(Item, const Item &) { WORK(); }
  template <class Other>
  F void put(Other *) {
    WORK();
  }
};
}  // namespace

namespace shop {
F static inline void tidy(void (*)(int), int (&)[3], int Parser::*, void (Writer::*)()) { WORK(); }

template <class... Items>
F static inline void many(Items &&...) {
  WORK();
}

template <bool flag, Color color, unsigned long size>
F static inline void constants() {
  WORK();
}

template <class Function>
F static inline void apply(Function) {
  WORK();
}

struct Cart {
  void total(int) const;
};

__attribute__((noinline)) void Cart::total(int) const {
  struct Local {
    F void run() { WORK(); }
  };
  Local().run();
  [](int) F {
    WORK();
    []() F { WORK(); }();
  }(1);
}
}  // namespace shop

static auto global = [](int) F { WORK(); };

int main(int count, char **) {
  auto first = []() F { WORK(); };
  auto second = []() F { WORK(); };
  {
    auto in_a_block = [&](long) F { WORK() + count; };
    in_a_block(1);
  }
  auto generic = [](const auto &) F { WORK(); };
  first(), second(), generic(1), generic(2.0), global(1);

  Parser parser;
  parser.run(), parser.run("", 1), parser << 1, Writer().run();
  Box<long, 3>().fill(1, 2), Box<Box<Text, 0>, -1>().put(&parser);

  int array[3];
  shop::tidy(nullptr, array, &Parser::field, nullptr);
  shop::many(1, parser), shop::constants<true, GREEN, 4>();
  shop::apply(first), shop::apply(second);
  shop::Cart().total(1);
}
