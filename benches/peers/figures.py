"""How the benchmark's Python parts take their figures, and hand them on."""

import json
import os
import statistics
import time
from collections.abc import Callable

TURNS = 7
Works = dict[str, Callable[[], object]]


def by_turns(turn: Callable[[int], Works]) -> dict[str, float]:
    """The median milliseconds of each piece of work."""
    timings: dict[str, list[float]] = {}
    for number in range(TURNS):
        for name, work in turn(number).items():
            os.sync()
            start = time.perf_counter()
            work()
            timings.setdefault(name, []).append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(runs) for name, runs in timings.items()}


def report(work: str, figures: dict[str, float], unit: str, target: float) -> None:
    """Prints a row of JSON, with our figure and the lowest of the others."""
    others = {name: figure for name, figure in figures.items() if name != "ours"}
    best = min(others, key=lambda name: others[name])
    print(json.dumps([work, figures["ours"], best, others[best], unit, target]), flush=True)
