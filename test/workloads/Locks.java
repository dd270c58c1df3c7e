// Threads with long names that wait for each other's locks. It prints a line once they do.
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

public class Locks {
  static final CountDownLatch HOLD_FIRST = new CountDownLatch(5);

  static void meet() {
    HOLD_FIRST.countDown();
    try {
      HOLD_FIRST.await();
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  static void enterBoth(Object first, Object second) {
    synchronized (first) {
      meet();
      synchronized (second) {
        meet();
      }
    }
  }

  static void lockThenEnter(ReentrantLock lock, Object monitor) {
    lock.lock();
    meet();
    synchronized (monitor) {
      meet();
    }
  }

  static void enterThenLock(Object monitor, ReentrantLock lock) {
    synchronized (monitor) {
      meet();
      lock.lock();
    }
  }

  public static void main(String[] arguments) throws InterruptedException {
    Object left = new Object(), right = new Object(), third = new Object();
    ReentrantLock lock = new ReentrantLock();
    Executors.newFixedThreadPool(1).submit(() -> {});
    new Thread(() -> enterBoth(left, right), "transfer from the left account").start();
    new Thread(() -> enterBoth(right, left), "transfer from the right account").start();
    new Thread(() -> lockThenEnter(lock, third), "monthly statement \u8fde").start();
    new Thread(() -> enterThenLock(third, lock), "monthly statement, again").start();
    new Thread(() -> enterBoth(new Object(), left), "a bystander of the transfer").start();
    HOLD_FIRST.await();
    Thread.sleep(200);
    System.out.println();
  }
}
