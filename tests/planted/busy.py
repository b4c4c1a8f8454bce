"""busy.py ROUNDS [thread|fork|fork-in-thread]... does so many rounds, and as many again in each of
the ways named. The comments say how many calls a round makes."""

import os
import sys
import threading

DEPTH = 40


def leaf():  # 1 / 2 from rounds, 2 from descend, and 2 from counting
    pass


def twin():  # 1 / 2, from the same site as leaf
    pass


def descend(depth):  # 1 + DEPTH
    if depth:
        descend(depth - 1)
    else:
        leaf()
        leaf()


def failing(depth):  # 3
    if depth:
        failing(depth - 1)
    raise KeyError


def counting():  # 1 + 3
    yield leaf()
    yield leaf()


def rounds():
    for number in range(int(sys.argv[1])):
        (twin if number % 2 else leaf)()
        descend(DEPTH)
        try:
            failing(2)
        except KeyError:
            pass
        for _ in counting():
            pass


def in_thread(work=rounds):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def in_child():
    if os.fork() == 0:
        rounds()
        os._exit(0)
    os.wait()


WAYS = {"thread": in_thread, "fork": in_child, "fork-in-thread": lambda: in_thread(in_child)}
rounds()
for way in sys.argv[2:]:
    WAYS[way]()
