"""What the peers' scripts share: arguments, the exported workload, and the check of its loss."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from timing import seconds_per_call

BATCHES = 4


@dataclass
class Workload:
    name: str
    threads: int
    seconds: float
    weights: dict[str, Any]
    batches: list[dict[str, Any]]
    outputs: list[Any]


@dataclass
class Runner:
    step: Callable[[int], Any]  # Takes the number of the call.
    steps_per_call: int = 1
    finish: Callable[[], object] = lambda: None


def load_workload() -> Workload:
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("file")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1)
    arguments = parser.parse_args()
    tensors = load_file(arguments.file)

    def under(prefix: str) -> dict[str, Any]:
        return {
            name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)
        }

    batches = [under(f"batch{i}/") for i in range(BATCHES)]
    outputs = [tensors[f"output{i}"] for i in range(BATCHES)]
    return Workload(
        arguments.name, arguments.threads, arguments.seconds, under("weight/"), batches, outputs
    )


def check(workload: Workload, runner: Runner) -> None:
    """From the same weights and without dropout, the peer's first steps give lazygrad's outputs."""
    for i, expected in enumerate(workload.outputs):
        np.testing.assert_allclose(np.asarray(runner.step(i)), expected, rtol=2e-4, atol=1e-6)


def measure(workload: Workload, runner: Runner) -> dict[str, float]:
    start = time.perf_counter()
    runner.step(0)
    runner.finish()
    first_step = time.perf_counter() - start
    calls = count(1)
    seconds = seconds_per_call(lambda: runner.step(next(calls)), workload.seconds, runner.finish)
    return {"seconds": seconds / runner.steps_per_call, "first_step": first_step}


def report(workload: Workload, runners: Iterator[tuple[str, Runner]]) -> None:
    print(json.dumps({mode: measure(workload, runner) for mode, runner in runners}))
