// Every form of new and delete. It is a program, or with -shared a plug-in for one written in C.
#include <cstdint>
#include <cstdlib>
#include <new>

#define FRAME extern "C" __attribute__((noipa))

static const std::align_val_t wide{256};
static void *volatile block;

FRAME void keep_each() {
  block = operator new(1);
  block = operator new[](2);
  block = operator new(4, std::nothrow);
  block = operator new[](8, std::nothrow);
  block = operator new(256, wide);
  block = operator new[](512, wide);
  block = operator new(1024, wide, std::nothrow);
  block = operator new[](2048, wide, std::nothrow);
  if (reinterpret_cast<uintptr_t>(block) % 256) abort();
}

FRAME void delete_each() {
  operator delete(block = operator new(256));
  operator delete(block = operator new(256), 256);
  operator delete(block = operator new(256), std::nothrow);
  operator delete[](block = operator new[](256));
  operator delete[](block = operator new[](256), 256);
  operator delete[](block = operator new[](256), std::nothrow);
  operator delete(block = operator new(256, wide), wide);
  operator delete(block = operator new(256, wide), 256, wide);
  operator delete(block = operator new(256, wide), wide, std::nothrow);
  operator delete[](block = operator new[](256, wide), wide);
  operator delete[](block = operator new[](256, wide), 256, wide);
  operator delete[](block = operator new[](256, wide), wide, std::nothrow);
  block = nullptr;
}

FRAME void entry_a() {
  static volatile size_t too_much = SIZE_MAX / 4;
  try {
    if (operator new(too_much, std::nothrow)) abort();
    block = operator new(too_much);
    abort();
  } catch (const std::bad_alloc &) {
    keep_each();
  }
  delete_each();
}

FRAME void entry_b() {}

int main() { entry_a(); }
