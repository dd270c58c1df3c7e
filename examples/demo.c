// A small program to profile: it finds the commonest word of a made-up text, the slow way.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WORDS = 20000, LETTERS = 4 };

typedef char word[LETTERS + 1];

__attribute__((noinline)) void invent_text(word *text, uint32_t seed);
__attribute__((noinline)) int count_by_sorting(word *text);
__attribute__((noinline)) int count_one_word(word *text, const char *wanted);
__attribute__((noinline)) int count_by_searching(word *text);

static uint32_t next_random(uint32_t *state) {
  return (*state = *state * 1664525 + 1013904223) >> 16;
}

void invent_text(word *text, uint32_t seed) {
  for (int i = 0; i < WORDS; i++) {
    for (int j = 0; j < LETTERS; j++) text[i][j] = (char)('a' + next_random(&seed) % 6);
  }
}

static int compare_words(const void *left, const void *right) { return strcmp(left, right); }

int count_by_sorting(word *text) {
  qsort(text, WORDS, sizeof *text, compare_words);
  int most = 0;
  for (int i = 1, run = 1; i < WORDS; i++) {
    run = strcmp(text[i], text[i - 1]) ? 1 : run + 1;
    if (run > most) most = run;
  }
  return most;
}

int count_one_word(word *text, const char *wanted) {
  int count = 0;
  for (int i = 0; i < WORDS; i++) count += !strcmp(text[i], wanted);
  return count;
}

int count_by_searching(word *text) {
  int most = 0;
  for (int i = 0; i < WORDS; i += 200) {
    int count = count_one_word(text, text[i]);
    if (count > most) most = count;
  }
  return most;
}

int main(void) {
  static word text[WORDS];
  int most = 0;
  for (uint32_t seed = 0; clock() < CLOCKS_PER_SEC; seed++) {
    invent_text(text, seed);
    most = count_by_searching(text);
    int exact = count_by_sorting(text);
    if (exact > most) most = exact;
  }
  printf("The commonest word of the last text came %d times.\n", most);
  return 0;
}
