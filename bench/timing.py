"""How the peers' times are taken: as in timing.h."""

import statistics
import time
from collections.abc import Callable


def seconds_per_call(
    call: Callable[[], object], budget: float, finish: Callable[[], object]
) -> float:
    """The median over rounds of about 20 ms. `finish` waits for work that runs asynchronously."""
    calls = 1

    def one_round() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        finish()
        return time.perf_counter() - start

    call()
    while one_round() < 0.02:
        calls *= 2
    rounds: list[float] = []
    while sum(rounds) < budget or len(rounds) < 3:
        rounds.append(one_round())
    return statistics.median(rounds) / calls
