// A toy server for docs/guide.md, with a fault of each kind that the guide looks for.
//   shop [ORDERS]   serves so many orders, by default 500
//   shop hang       deadlocks
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 3, RECEIPT_BYTES = 16384, ORDERS_PER_INDEX = 800 };

struct receipt {
  struct receipt *older;
  char text[RECEIPT_BYTES];
};

static pthread_mutex_t stock = PTHREAD_MUTEX_INITIALIZER, ledger = PTHREAD_MUTEX_INITIALIZER;
static struct receipt *receipts;
static atomic_long orders;
static long last_order = 500;

// Stands for real work.
#define COMPUTE(steps) \
  for (volatile long step = 0; step < (steps); step++) continue

static void price_order(void) { COMPUTE(400000); }

// Slow, but seldom needed.
static void rebuild_index(void) { COMPUTE(400000000); }

// Nothing ever frees these.
static void keep_receipt(long order) {
  struct receipt *receipt = malloc(sizeof *receipt);
  if (!receipt) return;
  snprintf(receipt->text, sizeof receipt->text, "Order %ld", order);
  receipt->older = receipts;
  receipts = receipt;
}

// Holds the lock while it waits, as if for a database.
static void save_order(long order) {
  pthread_mutex_lock(&ledger);
  keep_receipt(order);
  usleep(2000);
  pthread_mutex_unlock(&ledger);
}

static void *serve(void *unused) {
  pthread_setname_np(pthread_self(), "worker");
  for (long order = ++orders; order <= last_order; order = ++orders) {
    price_order();
    save_order(order);
    if (order % ORDERS_PER_INDEX == 0) rebuild_index();
  }
  return unused;
}

// This and restock() take the two locks in opposite orders.
static void *audit(void *both_hold_one) {
  pthread_setname_np(pthread_self(), "auditor");
  pthread_mutex_lock(&ledger);
  pthread_barrier_wait(both_hold_one);
  pthread_mutex_lock(&stock);
  return NULL;
}

static void restock(void) {
  pthread_barrier_t both_hold_one;
  pthread_barrier_init(&both_hold_one, NULL, 2);
  pthread_t auditor;
  pthread_create(&auditor, NULL, audit, &both_hold_one);
  pthread_mutex_lock(&stock);
  pthread_barrier_wait(&both_hold_one);
  pthread_mutex_lock(&ledger);
}

int main(int count, char **arguments) {
  if (count > 1 && !strcmp(arguments[1], "hang")) restock();
  if (count > 1) last_order = strtol(arguments[1], NULL, 10);
  pthread_t workers[WORKERS];
  for (int i = 0; i < WORKERS; i++) pthread_create(&workers[i], NULL, serve, NULL);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
  return 0;
}
