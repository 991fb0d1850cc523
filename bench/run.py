"""Times lazygrad beside its peers in one run, and prints the tables of docs/performance.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
BINARIES = HERE.parent / "bazel-bin" / "bench"
SUITES = {
    "main": ["regress", "mlp", "lenet", "lstm", "gpt", "pinn"],
    "ops": ["moments", "dropout", "infer"],
    "bf16": ["mlp+mixed_precision"],
    "siblings": ["autoencoder", "gru", "cell", "attention", "resnet", "pinn2d"],
    "untuned": ["tabular", "stacked_lstm", "convnet", "encoder", "elman", "oscillator"],
    "sweep": [f"dense:{batch}:{width}" for batch in (1, 7, 100, 4096) for width in (8, 100, 1024)],
}


@dataclass
class Result:
    name: str
    ours: dict[str, float]
    peers: dict[str, dict[str, float]]

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=lambda mode: self.peers[mode]["seconds"])

    @property
    def ratio(self) -> float:
        return self.peers[self.best_peer]["seconds"] / self.ours["seconds"]


def run_json(command: list[Any], cores: list[int], avx2: bool = False) -> Any:
    environment = dict(os.environ, OMP_NUM_THREADS=str(len(cores)), JAX_PLATFORMS="cpu")
    if len(cores) == 1:
        environment["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    if avx2:
        command = ["env", f"LD_PRELOAD={BINARIES.resolve() / 'without_avx512.so'}", *command]
        # What torch.compile has cached may use AVX-512.
        environment["TORCHINDUCTOR_CACHE_DIR"] = str(Path.home() / ".cache/lazygrad-bench-avx2")
    pinned = ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]
    return json.loads(
        subprocess.run(pinned, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )


def measure(label: str, cores: list[int], seconds: float, avx2: bool) -> Result:
    name, *flags = label.split("+")  # The flags are for timing; the losses are checked without.
    ours = [
        BINARIES / "time_workload",
        f"--workload={name}",
        f"--threads={len(cores)}",
        f"--seconds={seconds}",
    ]
    peers: dict[str, dict[str, float]] = {}
    timed = ours + [f"--{flag}" for flag in flags]
    runs = [run_json(timed, cores, avx2)]  # And after each peer, since a host's speed drifts.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "workload.safetensors"
        subprocess.run([*map(str, ours), f"--export_to={file}"], check=True)
        for peer in ["onnxruntime"] if name == "infer" else ["torch", "jax"]:
            script = HERE / f"peer_{peer}.py"
            peers |= run_json(
                [
                    sys.executable,
                    script,
                    name,
                    file,
                    f"--threads={len(cores)}",
                    f"--seconds={seconds}",
                ],
                cores,
                avx2,
            )
            runs.append(run_json(timed, cores, avx2))
    return Result(label, {key: statistics.median(x[key] for x in runs) for key in runs[0]}, peers)


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{2 if seconds < 1e-5 else 0}f}"


def row(result: Result, peak: float | None) -> str:
    ours, jax = result.ours, result.peers.get("jax.jit")
    cells = [
        f"`{result.name}`",
        microseconds(ours["seconds"]),
        microseconds(result.peers[result.best_peer]["seconds"]),
        result.best_peer,
        f"**{result.ratio:.2f}**",
        f"{ours['flops'] / ours['seconds'] / peak * (2 if result.name == 'pinn2d' else 1):.0%}"
        if ours["flops"] and peak
        else "",
        f"{ours['first_step'] * 1e3:.1f} ms, {jax['first_step'] / ours['first_step']:.0f}x sooner"
        if jax
        else "",
    ]
    return "| " + " | ".join(cells) + " |"


def draw(ratios: dict[int, dict[str, float]], path: str) -> None:
    """A bar for each workload and number of threads."""
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(10, 3.6), layout="constrained")
    width = 0.8 / len(ratios)
    for i, (threads, bars) in enumerate(ratios.items()):
        places = [place - 0.4 + (i + 0.5) * width for place in range(len(bars))]
        axes.bar(places, list(bars.values()), width, label=f"{threads} thread(s)")
        axes.set_xticks(range(len(bars)), list(bars), rotation=40, ha="right")
    for level, style in [(1, "-"), (2, ":")]:
        axes.axhline(level, color="black", linewidth=0.8, linestyle=style)
    axes.set_ylabel("times the best peer's speed")
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=["main", "ops"],
        help=f"workloads, or suites: {', '.join(SUITES)}",
    )
    parser.add_argument("--cores", choices=["one", "all", "both"], default="both")
    parser.add_argument("--seconds", type=float, default=1, help="to measure each contender for")
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 from all contenders")
    parser.add_argument("--chart", help="draw the training steps' ratios in this SVG file")
    arguments = parser.parse_args()
    ratios: dict[int, dict[str, float]] = {}
    available = sorted(os.sched_getaffinity(0))
    rates = run_json([BINARIES / "matmul"], available[-1:])
    print(
        "One core, f32, in GFLOP/s:",
        ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items()),
    )
    for cores in {"one": [available[-1:]], "all": [available], "both": [available[-1:], available]}[
        arguments.cores
    ]:
        print(f"\n{len(cores)} thread(s):\n")
        print("| Workload | lazygrad, µs | Best peer, µs | Which | Ratio | Of peak | First step |")
        print("|---|--:|--:|---|--:|--:|--:|")
        for suite in arguments.names:
            results = []
            for name in SUITES.get(suite, [suite]):
                results.append(measure(name, cores, arguments.seconds, arguments.avx2))
                peak = None if arguments.avx2 else rates["peak"] * len(cores)
                print(row(results[-1], peak), flush=True)
            if suite in SUITES and suite not in ("ops", "bf16"):
                mean = statistics.geometric_mean(result.ratio for result in results)
                print(f"| Geometric mean | | | | **{mean:.2f}** | | |")
                ratios.setdefault(len(cores), {}).update({x.name: x.ratio for x in results})
    if arguments.chart:
        draw(ratios, arguments.chart)


if __name__ == "__main__":
    main()
