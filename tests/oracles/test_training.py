"""Each layer and optimizer follows PyTorch for 20 steps, from a state dict that lazygrad wrote."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn, optim

RECURRENT = {"num_layers": 2, "bidirectional": True, "batch_first": True}
BLOCK = {"dropout": 0, "batch_first": True}


def plain(module, x):
    return module(x)


def outputs_of(module, x):
    return module(x)[0]


LAYERS = {
    "linear": (lambda: nn.Linear(8, 3), plain),
    "conv1d": (lambda: nn.Conv1d(5, 3, 3, 2, 1), plain),
    "conv2d": (lambda: nn.Conv2d(4, 6, 3, 1, 2, 2, 2), plain),
    "conv_transpose2d": (lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, 1), plain),
    "embedding": (lambda: nn.Embedding(10, 4), lambda m, x: m((x.abs() * 10).long())),
    "layer_norm": (lambda: nn.LayerNorm(8), plain),
    "rms_norm": (lambda: nn.RMSNorm(8, 1e-5), plain),
    "group_norm": (lambda: nn.GroupNorm(2, 4), plain),
    "batch_norm": (lambda: nn.BatchNorm2d(4), plain),
    "lstm": (lambda: nn.LSTM(8, 6, **RECURRENT), outputs_of),
    "gru": (lambda: nn.GRU(8, 6, **RECURRENT), outputs_of),
    "attention": (
        lambda: nn.MultiheadAttention(8, 2, batch_first=True),
        lambda m, x: m(x, x.sin(), x * 2)[0],
    ),
    "transformer": (
        lambda: nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", norm_first=True, **BLOCK),
        lambda m, x: m(x, nn.Transformer.generate_square_subsequent_mask(5)),
    ),
    "transformer_post_norm": (lambda: nn.TransformerEncoderLayer(8, 2, 16, **BLOCK), plain),
}

OPTIMIZERS = {
    "momentum": lambda p: optim.SGD(p, 0.1, 0.9),
    "nesterov": lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.01, nesterov=True),
    "adagrad": optim.Adagrad,
    "rmsprop": lambda p: optim.RMSprop(p, momentum=0.5),
    "adadelta": optim.Adadelta,
    "adam": lambda p: optim.Adam(p, 0.01, weight_decay=0.1),
    "adamw": lambda p: optim.AdamW(p, 0.01, weight_decay=0.1),
    "accumulate": optim.Adam,
    "lbfgs": lambda p: optim.LBFGS(p, max_iter=20, max_eval=500, line_search_fn="strong_wolfe"),
} | dict.fromkeys(["clip_norm", "clip_value", "cosine", "step_decay"], lambda p: optim.SGD(p, 0.5))

SCHEDULES = {
    "cosine": lambda o: optim.lr_scheduler.CosineAnnealingLR(o, 20, 0.1),
    "step_decay": lambda o: optim.lr_scheduler.StepLR(o, 6, 0.3),
}


@pytest.fixture(autouse=True)
def in_f64():
    torch.set_default_dtype(torch.float64)


def under(tensors, prefix):
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}


def follow(file, module, forward, make_optimizer, name):
    ours = load_file(file)
    module.load_state_dict(under(ours, "start/m."))
    optimizer = make_optimizer(module.parameters())
    schedule = SCHEDULES[name](optimizer) if name in SCHEDULES else None
    runs = 4 if name == "accumulate" else 1
    for step in range(len(under(ours, "x"))):

        def loss(x=ours[f"x{step}"]):
            if runs == 1:
                optimizer.zero_grad()
            value = (forward(module, x).sin() - 0.5).square().mean()
            (value / runs).backward()
            if name == "clip_norm":
                nn.utils.clip_grad_norm_(module.parameters(), 0.1)
            if name == "clip_value":
                nn.utils.clip_grad_value_(module.parameters(), 0.01)
            return value.detach()

        if (step + 1) % runs:
            loss()
            continue
        optimizer.step(loss)
        optimizer.zero_grad()
        if schedule:
            schedule.step()
    torch.testing.assert_close(
        under(ours, "end/m."), dict(module.state_dict()), rtol=1e-9, atol=1e-11
    )


@pytest.mark.parametrize("name", LAYERS)
def test_layer(cases, name):
    make, forward = LAYERS[name]
    follow(
        cases / "layers" / f"{name}.safetensors", make(), forward, lambda p: optim.SGD(p, 0.5), name
    )


@pytest.mark.parametrize("name", LAYERS)
def test_initial_values_have_the_same_spread(cases, name):
    ours = under(load_file(cases / "layers" / f"{name}.safetensors"), "start/m.")
    drawn = [LAYERS[name][0]().state_dict() for _ in range(300)]
    for key, value in ours.items():
        sizes = torch.stack([state[key].double().abs().mean() for state in drawn])
        assert abs(value.double().abs().mean() - sizes.mean()) <= 4 * sizes.std(), key


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(cases, name):
    file = cases / "optimizers" / f"{name}.safetensors"
    follow(file, nn.Linear(8, 3), lambda m, x: m(x) * 3 + x.sum(1, True), OPTIMIZERS[name], name)
