"""Work that depends on chance, on addresses and on the number of processors."""

import os

things = {object() for _ in range(500 * os.cpu_count() * len(os.sched_getaffinity(0)))}
print(len(things), min({os.urandom(8).hex() for _ in things}), hash(next(iter(things))))
