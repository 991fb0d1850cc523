"""Times a large table beside pandas, and a published model beside ONNX Runtime."""

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas
from huggingface_hub import hf_hub_download

from timing import seconds_per_call

BINARIES = Path(__file__).parent.parent / "bazel-bin"


def number_from(pattern: str, *command: object) -> float:
    printed = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return float(re.findall(pattern, printed.stdout)[0])


def table() -> None:
    values = np.random.default_rng(0).normal(size=(530_000, 20)).round(6)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pandas.DataFrame(values).add_prefix("c").to_csv(file.name, index=False)
        theirs = seconds_per_call(lambda: pandas.read_csv(file.name), 2, lambda: None)
        ours = number_from(r"load_table: (\S+)", BINARIES / "bench/data", file.name)
    print(f"A 100 MB CSV: {ours:.3f} s; pandas {theirs:.3f} s")


def minilm(rows: int, tokens: int, threads: int) -> None:
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    feeds = {x.name: np.ones((rows, tokens), np.int64) for x in session.get_inputs()}
    theirs = seconds_per_call(partial(session.run, None, feeds), 2, lambda: None)
    del session  # Its threads spin.
    sizes = [f"--dim=batch_size={rows}", f"--dim=sequence_length={tokens}"]
    command = [BINARIES / "tools/lazygrad", "bench", path, f"--threads={threads}", "--seconds=2"]
    ours = number_from(r"median (\S+) us", *command, *sizes) / 1e3
    print(f"MiniLM, {rows} x {tokens}, {threads} thread(s): {ours:.1f} ms;", end=" ")
    print(f"ONNX Runtime {theirs * 1e3:.1f} ms")


if __name__ == "__main__":
    table()
    for shape in [(1, 16), (1, 128), (8, 64)]:
        for count in (1, 2):
            minilm(*shape, count)
