// faults MODE: C++ with one thing to mend in each mode. A comment marks the line that a report must
// name.
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "frames.h"

static void *volatile kept;

template <class Item>
FRAME size_t count_distinct(const std::vector<Item> &items) {
  std::vector<Item> seen;
  for (const Item &item : items)
    if (!std::count(seen.begin(), seen.end(), item)) seen.push_back(item);  // SLOW
  return seen.size();
}

FRAME static void search() {
  std::vector<std::string> words;
  std::vector<long> numbers;
  for (int i = 0; i < 9000; i++)
    words.push_back("a word that needs the heap " + std::to_string(i + 10000));
  for (int i = 0; i < 9000; i++) numbers.push_back(i);
  // By the clock, so that on a fast machine too the start and the exit are a small part of the run.
  while (thread_time_us() < 600 * 1000) sink = count_distinct(words) + count_distinct(numbers);
}

FRAME static void *checked_malloc(size_t size) {
  void *block = malloc(size);
  if (!block) abort();
  return block;
}

FRAME static void remember(int key) {
  static auto *cache = new std::map<int, std::string>;
  (*cache)[key] = std::string(2000, 'x');  // LEAK
}

FRAME static void lose_buffer() {
  kept = checked_malloc(1 << 20);  // BUFFER
}

FRAME static void borrow(size_t size) {
  kept = malloc(size);
  free(kept);
}

FRAME static void small_blocks() {
  for (int i = 0; i < 1000000; i++) borrow(16);
  STAY();
}

FRAME static void large_blocks() {
  for (int i = 0; i < 50000; i++) borrow(20000);
  STAY();
}

FRAME static void add_to_index(std::mutex &lock) {
  std::lock_guard<std::mutex> held(lock);  // CONTENDED
  spin();
}

// Twenty idle threads wait far longer than the three that contend.
FRAME static void contend() {
  std::mutex lock, idle_lock;
  std::condition_variable wake;
  bool is_over = false;
  std::vector<std::thread> idle(20), busy(3);
  for (auto &thread : idle) {
    thread = std::thread([&] {
      std::unique_lock<std::mutex> held(idle_lock);
      wake.wait(held, [&] { return is_over; });
    });
  }
  budget_us = 5000;
  for (auto &thread : busy) {
    thread = std::thread([&] {
      for (int i = 0; i < 20; i++) {
        add_to_index(lock);
        usleep(100);
      }
    });
  }
  for (auto &thread : busy) thread.join();
  idle_lock.lock();
  is_over = true;
  idle_lock.unlock();
  wake.notify_all();
  for (auto &thread : idle) thread.join();
}

FRAME static void first_step(long ms) {
  budget_us = 1000 * ms;
  spin();
  STAY();
}

FRAME static void second_step(long ms) {
  budget_us = 1000 * ms;
  spin();
  STAY();
}

int main(int, char **argv) {
  std::string mode = argv[1];
  if (mode == "search") search();
  if (mode == "contend") contend();
  if (mode == "threads") {
    for (int i = 0; i < 3; i++) std::thread(spin).detach();
    pause();
  }
  if (mode == "blocks") small_blocks(), large_blocks();
  if (mode == "steps") first_step(atol(argv[2])), second_step(atol(argv[3]));
  if (mode == "leak") {
    for (int i = 0; i < 4000; i++) remember(i);
    lose_buffer();
  }
  puts("done");
}
