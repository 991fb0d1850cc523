"""Models from PyTorch and from a model hub come in, and the examples' models go out."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from huggingface_hub import hf_hub_download
from torch import nn


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 8, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def cnn():
    features = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Conv2d(8, 4, 3, stride=2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)]
    return nn.Sequential(*features, *head)


def transformer():
    layer = nn.TransformerEncoderLayer(16, 4, 32, activation="gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


MODELS = {
    "mlp": (lambda: nn.Sequential(nn.Linear(5, 9), nn.GELU(), nn.Linear(9, 3), nn.Softmax(1)), [5]),
    "cnn": (cnn, [3, 12, 12]),
    "lstm": (Recurrent, [7, 6]),
    "transformer": (transformer, [7, 16]),
}


@pytest.fixture
def predict(run, tmp_path):
    def call(model, feeds):
        np.savez(tmp_path / "in.npz", **feeds)
        run(
            "tools/lazygrad", "run", model, "--input", tmp_path / "in.npz", "-o", tmp_path / "o.npz"
        )
        return np.load(tmp_path / "o.npz")

    return call


def assert_matches_onnx_runtime(ours, model, feeds):
    session = onnxruntime.InferenceSession(model)
    for output, expected in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        np.testing.assert_allclose(ours[output.name], expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_a_pytorch_export_matches_at_another_batch_size(predict, tmp_path, name, dynamo):
    torch.manual_seed(0)
    build, row = MODELS[name]
    model, path = build().eval(), tmp_path / "model.onnx"
    sizes = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    names = {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(model, (torch.randn(2, *row),), path, dynamo=dynamo, **names, **sizes)
    x = torch.randn(5, *row)
    torch.testing.assert_close(torch.tensor(predict(path, {"x": x.numpy()})["y"]), model(x))


def test_a_published_model_matches_onnx_runtime(predict):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokens = np.random.default_rng(0).integers(1000, 30000, (3, 19))
    mask = (np.arange(19) < np.array([[19], [11], [4]])).astype(np.int64)
    feeds = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": tokens * 0}
    assert_matches_onnx_runtime(predict(model, feeds), model, feeds)


@pytest.mark.parametrize(
    "example",
    [
        "fashion_mnist --epochs 1",
        "fashion_mnist --epochs 1 --model lenet",
        "regression",
        "char_lstm --epochs 1",
        "gpt --epochs 1",
        "pinn",
        "cartpole --steps 1000",
    ],
)
def test_an_example_exports(run, predict, tmp_path, example):
    saved, exported = tmp_path / "model.lgraph", tmp_path / "model.onnx"
    run(*f"examples/{example}".split(), "--output", saved)
    run("tools/lazygrad", "convert", saved, exported)
    onnx.checker.check_model(exported, full_check=True)
    random, feeds = np.random.default_rng(0), {}
    for value in onnx.load(exported).graph.input:
        kind = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        shape = [dim.dim_value or 7 for dim in kind.shape.dim]
        feeds[value.name] = (random.random(shape) * (127 if dtype == np.uint8 else 1)).astype(dtype)
    assert_matches_onnx_runtime(predict(saved, feeds), exported, feeds)
