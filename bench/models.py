"""The models of workloads.cc, on the layers that each peer supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

Array = Any
Batch = dict[str, Array]


class Layers(ABC):
    """One forward pass. Layers take their weights in the order of use, as in workloads.cc."""

    xp: Any  # The peer's NumPy-like functions.
    nn: Any  # Its activations.

    def __init__(self, weights: dict[str, Array], key: Array = None) -> None:
        self.weights = weights
        self.key = key  # None turns dropout off.
        self.count = 0

    def take(self, *names: str) -> list[Array]:
        self.count += 1
        return [self.weights.get(f"{self.count - 1}.{name}") for name in names]

    def take_recurrent(self) -> list[Array]:
        return self.take("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")

    def repeatable(self, f: Callable[..., Array]) -> Callable[..., Array]:
        """f, with the same weights each time that it is called."""
        first = self.count

        def again(*arguments: Array) -> Array:
            self.count = first
            return f(*arguments)

        return again

    def stack(
        self, x: Array, depth: int, activation: Callable[[Array], Array], drop: float = 0
    ) -> Array:
        for _ in range(depth - 1):
            x = self.dropout(activation(self.dense(x)), drop)
        return self.dense(x)

    def self_attention(self, x: Array, heads: int, causal: bool) -> Array:
        parts = self.dense(x).reshape(*x.shape[:2], 3, heads, -1)
        q, k, v = (parts[:, :, i].swapaxes(1, 2) for i in range(3))
        return self.dense(self.attend(q, k, v, causal).swapaxes(1, 2).reshape(x.shape))

    @abstractmethod
    def dense(self, x: Array) -> Array: ...
    @abstractmethod
    def images(self, x: Array) -> Array:
        """From [batch, channels, height, width] to the layout that the peer is fastest in."""

    @abstractmethod
    def flatten(self, x: Array) -> Array: ...
    @abstractmethod
    def global_mean(self, x: Array) -> Array: ...
    @abstractmethod
    def conv(self, x: Array, stride: int = 1, padding: int = 0) -> Array: ...
    @abstractmethod
    def max_pool(self, x: Array) -> Array: ...
    @abstractmethod
    def norm(self, x: Array) -> Array: ...
    @abstractmethod
    def batch_norm(self, x: Array) -> Array: ...
    @abstractmethod
    def embed(self, x: Array) -> Array: ...
    @abstractmethod
    def lstm(self, x: Array) -> Array: ...
    @abstractmethod
    def gru(self, x: Array) -> Array: ...
    @abstractmethod
    def scan(self, step: Callable[[Array, Array], Array], state: Array, xs: Array) -> Array: ...
    @abstractmethod
    def attend(self, q: Array, k: Array, v: Array, causal: bool) -> Array: ...
    @abstractmethod
    def gelu(self, x: Array, approximate: bool) -> Array: ...
    @abstractmethod
    def dropout(self, x: Array, p: float) -> Array: ...
    @abstractmethod
    def cross_entropy(self, logits: Array, labels: Array) -> Array: ...
    @abstractmethod
    def value_and_curvature(self, f: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
        """f(x) and its second derivative, where each row of f(x) depends on one element of x."""


def regress(m: Layers, b: Batch) -> Array:
    return (((m.stack(b["x"], 3, m.xp.tanh) - b["y"]) * m.xp.linspace(0.5, 2, 46)) ** 2).mean()


def mlp(m: Layers, b: Batch) -> Array:
    return m.cross_entropy(m.stack(b["x"], 3, m.nn.relu, 0.2), b["y"])


def lenet(m: Layers, b: Batch) -> Array:
    x = m.images(b["x"])
    for _ in range(2):
        x = m.max_pool(m.nn.relu(m.conv(x)))
    return m.cross_entropy(m.stack(m.flatten(x), 3, m.nn.relu), b["y"])


def lstm(m: Layers, b: Batch) -> Array:
    return m.cross_entropy(m.dense(m.lstm(m.embed(b["x"]))), b["y"])


def gpt(m: Layers, b: Batch) -> Array:
    x = m.embed(b["x"]) + m.embed(m.xp.arange(64))
    for _ in range(2):
        x = x + m.self_attention(m.norm(x), 4, True)
        x = x + m.stack(m.norm(x), 2, lambda h: m.gelu(h, True))
    return m.cross_entropy(m.dense(m.norm(x)), b["y"])


def pinn(m: Layers, b: Batch) -> Array:
    u, curvature = m.value_and_curvature(m.repeatable(lambda x: m.stack(x, 4, m.xp.tanh)), b["x"])
    return ((curvature + u - m.xp.sin(b["x"])) ** 2).mean()


def autoencoder(m: Layers, b: Batch) -> Array:
    return ((m.stack(b["x"], 4, m.nn.sigmoid) - b["x"]) ** 2).mean()


def gru(m: Layers, b: Batch) -> Array:
    return m.cross_entropy(m.dense(m.gru(b["x"])[:, -1]), b["y"])


def cell(m: Layers, b: Batch) -> Array:
    def step(h: Array, x: Array) -> Array:
        gate = m.nn.sigmoid(m.dense(m.xp.concatenate([x, h], 1)))
        return h + gate * (m.xp.tanh(m.dense(x) + m.dense(h)) - h)

    return (
        (m.dense(m.scan(m.repeatable(step), m.xp.zeros((24, 48)), b["x"])) - b["y"]) ** 2
    ).mean()


def attention(m: Layers, b: Batch) -> Array:
    x = m.dense(b["x"])
    x = m.norm(x + m.self_attention(x, 3, False))
    x = m.norm(x + m.stack(x, 2, lambda h: m.gelu(h, False)))
    return m.cross_entropy(m.dense(x.mean(1)), b["y"])


def resnet(m: Layers, b: Batch) -> Array:
    def normed(x: Array, stride: int = 1) -> Array:
        return m.batch_norm(m.conv(x, stride, 1))

    x = m.images(b["x"])
    for stride in (1, 2):
        x = m.nn.relu(normed(x, stride))
        x = m.nn.relu(x + normed(m.nn.relu(normed(x))))
    return m.cross_entropy(m.dense(m.global_mean(x)), b["y"])


def pinn2d(m: Layers, b: Batch) -> Array:
    f = m.repeatable(lambda x, y: m.stack(m.xp.concatenate([x, y], 1), 4, m.xp.sin))
    u, along_x = m.value_and_curvature(lambda x: f(x, b["y"]), b["x"])
    _, along_y = m.value_and_curvature(lambda y: f(b["x"], y), b["y"])
    return ((along_x + along_y + u) ** 2).mean()


def tabular(m: Layers, b: Batch) -> Array:
    x = m.dense(b["x"])
    for _ in range(2):
        x = x + m.nn.silu(m.dense(m.norm(x)))
    return m.cross_entropy(m.dense(x), b["y"])


def stacked_lstm(m: Layers, b: Batch) -> Array:
    return ((m.dense(m.lstm(m.lstm(b["x"]))) - b["y"]) ** 2).mean()


def convnet(m: Layers, b: Batch) -> Array:
    x = m.max_pool(m.xp.tanh(m.conv(m.images(b["x"]))))
    return m.cross_entropy(m.dense(m.flatten(m.max_pool(m.nn.silu(m.conv(x))))), b["y"])


def encoder(m: Layers, b: Batch) -> Array:
    x = m.embed(b["x"])
    for _ in range(3):
        x = m.norm(x + m.self_attention(x, 2, False))
        x = m.norm(x + m.stack(x, 2, m.nn.relu))
    return m.cross_entropy(m.dense(x), b["y"])


def elman(m: Layers, b: Batch) -> Array:
    step = m.repeatable(lambda h, x: m.xp.tanh(m.dense(x) + m.dense(h)))
    return m.cross_entropy(m.dense(m.scan(step, m.xp.zeros((100, 72)), b["x"]).mean(0)), b["y"])


def oscillator(m: Layers, b: Batch) -> Array:
    f = m.repeatable(lambda x: m.stack(x, 3, m.nn.softplus))
    u, curvature = m.value_and_curvature(f, b["x"])
    return ((curvature + u**3 - m.xp.cos(b["x"])) ** 2).mean()


def dense(m: Layers, b: Batch) -> Array:
    return m.cross_entropy(m.stack(b["x"], 3, m.nn.relu), b["y"])


def moments(m: Layers, b: Batch) -> Array:
    mean = b["x"].mean((0, 1, 2))
    variance = ((b["x"] - mean) ** 2).mean((0, 1, 2))
    return (mean**2 + variance**2).sum()


def dropout(m: Layers, b: Batch) -> Array:
    return m.dropout(b["x"], 0.3)


def infer(m: Layers, b: Batch) -> Array:
    return m.stack(b["x"], 3, m.xp.tanh)


def find(name: str) -> Callable[[Layers, Batch], Array]:
    model: Callable[[Layers, Batch], Array] = globals()[name.split(":")[0]]
    return model
