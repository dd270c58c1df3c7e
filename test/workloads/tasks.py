"""tasks.py MODE SECONDS [COUNT]: asyncio's tasks and threads that wait. It prints a line once they are there."""

import asyncio
import sys
import threading
import time

SECONDS = float(sys.argv[2])


async def ask_bank(seconds):
    await asyncio.sleep(seconds)


async def fetch_slowly():
    await ask_bank(0.03)


async def fetch_quickly():
    await asyncio.sleep(0.01)


async def client():
    while True:
        await fetch_slowly()
        await fetch_quickly()


async def take_turn(lock):
    async with lock:
        pass


async def worker(queue):
    await queue.get()


def read_settings():
    time.sleep(0.01)  # blocks


async def careless():
    while True:
        read_settings()
        await asyncio.sleep(0.02)


async def left_leaf():
    await asyncio.sleep(0)


async def right_leaf():
    await asyncio.sleep(0)


async def left():
    await left_leaf()


async def right():
    await right_leaf()


async def restless():
    while True:
        await left()
        await right()


async def brief_jobs():
    while True:
        await asyncio.gather(*(job() for job in (left, right) * 10))


async def serve(mode, count):
    lock, queue = asyncio.Lock(), asyncio.Queue()
    await lock.acquire()
    jobs = {"shop": lambda: [client(), client(), take_turn(lock), worker(queue)], "careless": lambda: [careless()],
            "parked": lambda: [take_turn(lock) for _ in range(count)],
            "churn": lambda: [brief_jobs(), *(restless() for _ in range(50))]}[mode]()
    tasks = [asyncio.create_task(job) for job in jobs]
    await asyncio.sleep(0)
    print(len(tasks), flush=True)
    await asyncio.sleep(SECONDS)


def crunch(end):
    while time.monotonic() < end:
        sum(range(1000))


def poll(end):
    while time.monotonic() < end:
        time.sleep(0.001)


def share_the_gil():
    end = time.monotonic() + SECONDS
    threads = [threading.Thread(target=work, args=(end,), name=f"{work.__name__} for the nightly report é")
               for work in (crunch, poll)]
    for thread in threads:
        thread.start()
    print(flush=True)
    for thread in threads:
        thread.join()


if sys.argv[1] == "gil":
    share_the_gil()
else:
    asyncio.run(serve(sys.argv[1], int(sys.argv[-1]) if len(sys.argv) > 3 else 0))
