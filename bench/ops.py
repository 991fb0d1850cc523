"""Times each op alone, forward and backward, beside PyTorch eager on one thread."""

import argparse
import json
import runpy
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from timing import seconds_per_call

ROOT = Path(__file__).parent.parent
ORACLES = runpy.run_path(str(ROOT / "tests/oracles/test_ops.py"))["ORACLES"]
# These oracles hold one size, check themselves, or loop in Python.
LEFT_OUT = "full arange linspace eye broadcast_to batch_norm scan scan_reversed scan_nested"
DTYPES = {"f32": torch.float32, "i64": torch.int64, "bool": torch.bool}


def time_in_torch(f: Callable[..., Any], arguments: list[Any]) -> float:
    xs = []
    for sizes, low, high, dtype in arguments:
        x = torch.empty(sizes).uniform_(low, high)
        xs.append(x.requires_grad_() if dtype == "f32" else x.floor().to(DTYPES[dtype]))

    def call() -> None:
        results = f(*xs)
        ys = [y for y in ([results] if torch.is_tensor(results) else results) if y.requires_grad]
        if ys:
            wanted = [x for x in xs if x.requires_grad]
            torch.autograd.grad(ys, wanted, [y.detach() for y in ys], allow_unused=True)

    return seconds_per_call(call, 0, lambda: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("elements", nargs="*", type=int, default=[100, 10**4, 10**7])
    parser.add_argument("--only", help="samples, with commas between them")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    names = arguments.only or ",".join(name for name in ORACLES if name not in LEFT_OUT.split())
    for elements in arguments.elements:
        command = [
            str(ROOT / "bazel-bin/bench/time_ops"),
            f"--elements={elements}",
            f"--only={names}",
        ]
        ratios = {}
        for line in map(json.loads, subprocess.check_output(command).splitlines()):
            ratios[line["name"]] = (
                time_in_torch(ORACLES[line["name"]], line["arguments"]) / line["seconds"]
            )
        slower = [
            f"{name} {ratios[name]:.2f}"
            for name in sorted(ratios, key=ratios.__getitem__)
            if ratios[name] < 1
        ]
        mean = statistics.geometric_mean(ratios.values())
        print(f"{elements:,} elements: {mean:.1f}x over {len(ratios)} samples")
        print("  slower:", ", ".join(slower) or "none", flush=True)


if __name__ == "__main__":
    main()
