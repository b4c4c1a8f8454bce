"""Planted work, for ever: `heavy` does three units for each one of `light`. Each unit is reached
through a coroutine, a generator and a callback from C. With "profile", cProfile's own view of a few
rounds is printed instead."""

import asyncio
import sys


def größe(count):
    total = 0
    for i in range(count):
        total = (total * 31 + i) % 1000003
    return total


def units(count):
    for _ in range(count):
        yield max([4000], key=größe)


class Jobs:
    async def heavy(self):
        await asyncio.sleep(0)
        return sum(units(30))

    async def light(self):
        await asyncio.sleep(0)
        return sum(units(10))


async def main(rounds):
    print("ready", flush=True)
    for _ in range(rounds):
        await asyncio.gather(Jobs().heavy(), Jobs().light())


if sys.argv[1:] == ["profile"]:
    import cProfile

    cProfile.run("asyncio.run(main(50))", sort="cumulative")
else:
    asyncio.run(main(10**12))
