"""Files go both ways between lazygrad and the formats' own libraries."""

import numpy as np
import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

DTYPES = ["?", "u1", "i1", "<i2", ">u2", "<i4", ">i4", "<u4", "<i8", "<f2", "<f4", ">f4", "<f8"]
ARRAYS = {
    f"{dtype}{shape}{order}": (np.arange(np.prod(shape)).reshape(shape) * 3.5).astype(dtype, order)
    for dtype in DTYPES
    for shape in [(), (0, 3), (3,), (2, 3, 4)]
    for order in "CF"
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(run, tmp_path, save):
    save(tmp_path / "theirs.npz", **ARRAYS)
    run("tools/lazygrad", "convert", tmp_path / "theirs.npz", tmp_path / "ours.npz")
    ours = np.load(tmp_path / "ours.npz")
    assert list(ours) == list(ARRAYS)
    for name, array in ARRAYS.items():
        assert ours[name].shape == array.shape
        np.testing.assert_array_equal(ours[name], array)


def test_npy_and_savetxt(run, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(5, 3))
    np.savetxt(tmp_path / "theirs.txt", matrix, header="a b c")
    run("tools/lazygrad", "convert", tmp_path / "theirs.txt", tmp_path / "ours.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "ours.npy"), matrix)
    np.save(tmp_path / "theirs.npy", matrix.T)
    run("tools/lazygrad", "convert", tmp_path / "theirs.npy", tmp_path / "ours.csv")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "ours.csv", delimiter=","), matrix.T)


def test_safetensors(run, tmp_path):
    dtypes = [
        torch.bool,
        torch.uint8,
        torch.int32,
        torch.int64,
        torch.half,
        torch.bfloat16,
        torch.float,
    ]
    theirs = {
        f"{dtype}{shape}": (torch.rand(shape) * 9).to(dtype)
        for dtype in dtypes
        for shape in [(), (0, 3), (3, 5)]
    }
    safetensors.torch.save_file(theirs, tmp_path / "theirs.safetensors", {"format": "pt"})
    run("tools/lazygrad", "convert", tmp_path / "theirs.safetensors", tmp_path / "ours.safetensors")
    torch.testing.assert_close(
        safetensors.torch.load_file(tmp_path / "ours.safetensors"), theirs, rtol=0, atol=0
    )


def test_tensorboard(run, tmp_path):
    model, metrics = tmp_path / "model.lgraph", tmp_path / "metrics.csv"
    run("examples/regression", "--epochs=1", f"--output={model}")
    np.savez(tmp_path / "data.npz", x=np.ones((9, 2)), y=np.ones((9, 2)))
    options = ["--epochs", 3, "--metrics", metrics, "--tensorboard", tmp_path / "events"]
    run("tools/lazygrad", "train", model, "-o", model, *options, "--input", tmp_path / "data.npz")
    events = EventAccumulator(str(tmp_path / "events")).Reload().Scalars("loss")
    expected = np.loadtxt(metrics, delimiter=",", skiprows=1)
    np.testing.assert_allclose([(event.step, event.value) for event in events], expected, rtol=1e-6)
