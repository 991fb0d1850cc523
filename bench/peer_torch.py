"""Times a workload in PyTorch, eager and compiled."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F

import models
from models import Array
from peer import BATCHES, Runner, Workload, check, load_workload, report


class TorchLayers(models.Layers):
    xp, nn = torch, F

    def dense(self, x: Array) -> Array:
        return F.linear(x, *self.take("weight", "bias"))

    def images(self, x: Array) -> Array:
        return x.contiguous(memory_format=torch.channels_last)

    def flatten(self, x: Array) -> Array:
        return x.flatten(1)

    def global_mean(self, x: Array) -> Array:
        return x.mean((2, 3))

    def conv(self, x: Array, stride: int = 1, padding: int = 0) -> Array:
        weight, bias = self.take("weight", "bias")
        return F.conv2d(x, weight, bias, stride, padding)

    def max_pool(self, x: Array) -> Array:
        return F.max_pool2d(x, 2)

    def norm(self, x: Array) -> Array:
        return F.layer_norm(x, x.shape[-1:], *self.take("weight", "bias"))

    def batch_norm(self, x: Array) -> Array:
        weight, bias = self.take("weight", "bias")
        return F.batch_norm(x, None, None, weight, bias, training=True)

    def embed(self, x: Array) -> Array:
        return F.embedding(x, self.take("weight")[0])

    def lstm(self, x: Array) -> Array:
        weights = self.take_recurrent()
        state = x.new_zeros(1, len(x), weights[1].shape[1])
        return torch.lstm(x, (state, state), weights, True, 1, 0.0, True, False, True)[0]

    def gru(self, x: Array) -> Array:
        weights = self.take_recurrent()
        state = x.new_zeros(1, len(x), weights[1].shape[1])
        return torch.gru(x, state, weights, True, 1, 0.0, True, False, True)[0]

    def scan(self, step: Callable[[Array, Array], Array], state: Array, xs: Array) -> Array:
        return torch.stack([state := step(state, x) for x in xs])

    def attend(self, q: Array, k: Array, v: Array, causal: bool) -> Array:
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def gelu(self, x: Array, approximate: bool) -> Array:
        return F.gelu(x, approximate="tanh" if approximate else "none")

    def dropout(self, x: Array, p: float) -> Array:
        return F.dropout(x, p) if p and self.key else x

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return F.cross_entropy(logits.flatten(0, -2), labels.flatten())

    def value_and_curvature(self, f: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
        x = x.detach().requires_grad_()
        u = f(x)
        (slope,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        return u, torch.autograd.grad(slope.sum(), x, create_graph=True)[0]


# torch.compile has no second derivatives, and leaves the built-in recurrent layers to eager mode.
EAGER_ONLY = {
    models.pinn,
    models.pinn2d,
    models.oscillator,
    models.lstm,
    models.stacked_lstm,
    models.gru,
    models.infer,
}


def make_runner(workload: Workload, compiled: bool, with_dropout: bool) -> Runner:
    model = models.find(workload.name)
    weights = {name: torch.tensor(x) for name, x in workload.weights.items()}
    for name, x in weights.items():
        weights[name] = (
            x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
        ).requires_grad_()
    batches = [{name: torch.tensor(x) for name, x in batch.items()} for batch in workload.batches]
    optimizer = torch.optim.Adam(weights.values(), fused=True) if weights else None

    def forward(batch: models.Batch) -> Array:
        return model(TorchLayers(weights, with_dropout), batch)

    run = torch.compile(forward) if compiled else forward

    def step(i: int) -> Array:
        batch = batches[i % BATCHES]
        if model is models.moments:
            batch["x"].requires_grad_().grad = None
        output = run(batch)
        if output.ndim == 0:
            output.backward()
            if optimizer:
                optimizer.step()
                optimizer.zero_grad()
        return output.detach()

    return Runner(step)


def runners(workload: Workload) -> Iterator[tuple[str, Runner]]:
    torch.set_num_threads(workload.threads)
    torch.set_flush_denormal(True)
    check(workload, make_runner(workload, False, False))
    yield "torch", make_runner(workload, False, True)
    if models.find(workload.name) not in EAGER_ONLY:
        yield "torch.compile", make_runner(workload, True, True)


if __name__ == "__main__":
    loaded = load_workload()
    report(loaded, runners(loaded))
