"""Between two signals, enters frames in every way that the interpreter has. The comments say how
often: a generator is entered once to be made, and again for each time that it is resumed."""

import os
import signal


def plain(depth):  # 2 * 3, and 2 from C
    return plain(depth - 1) if depth else 0


def failing(depth):  # 2 * 2
    if depth:
        failing(depth - 1)
    raise KeyError


def counting():  # 2 * (1 + 3)
    yield 1
    yield 2


async def inner():  # 2 * (1 + 1)
    return 1


async def outer():  # 2 * (1 + 1)
    return await inner()


class Box:
    def __init__(self):  # 2
        pass

    def __getitem__(self, key):  # 2
        return key

    @property
    def size(self):  # 2
        return 1


def everything():  # 2
    plain(2)
    max((0,), key=plain)
    try:
        failing(1)
    except KeyError:
        pass
    for _ in counting():
        pass
    try:
        outer().send(None)
    except StopIteration:
        pass
    box = Box()
    return box[0] + box.size


signal.signal(signal.SIGUSR1, signal.SIG_IGN)
for _ in range(200):  # until the instructions have been specialised
    everything()
os.kill(os.getpid(), signal.SIGUSR1)
everything()
everything()
os.kill(os.getpid(), signal.SIGUSR1)
