"""Times a workload in JAX: one jitted step, and 20 steps in one jitted loop."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import models
from models import Array
from peer import BATCHES, Runner, Workload, check, load_workload, report

LOOP_STEPS = 20


class JaxLayers(models.Layers):
    """Weights are [in, out] or [height, width, in, out], and images have their channels last."""

    xp, nn = jnp, jax.nn

    def dense(self, x: Array) -> Array:
        weight, bias = self.take("weight", "bias")
        return x @ weight + bias

    def images(self, x: Array) -> Array:
        return x.transpose(0, 2, 3, 1)

    def flatten(self, x: Array) -> Array:
        return x.transpose(0, 3, 1, 2).reshape(len(x), -1)

    def global_mean(self, x: Array) -> Array:
        return x.mean((1, 2))

    def conv(self, x: Array, stride: int = 1, padding: int = 0) -> Array:
        weight, bias = self.take("weight", "bias")
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(
            x, weight, (stride,) * 2, [(padding, padding)] * 2, dimension_numbers=layout
        )
        return y if bias is None else y + bias

    def max_pool(self, x: Array) -> Array:
        return lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    def normalize(self, x: Array, axes: tuple[int, ...]) -> Array:
        weight, bias = self.take("weight", "bias")
        return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(
            x.var(axes, keepdims=True) + 1e-5
        ) * weight + bias

    def norm(self, x: Array) -> Array:
        return self.normalize(x, (-1,))

    def batch_norm(self, x: Array) -> Array:
        return self.normalize(x, (0, 1, 2))

    def embed(self, x: Array) -> Array:
        return self.take("weight")[0].T[x]

    def lstm(self, x: Array) -> Array:
        weight_ih, weight_hh, bias_ih, bias_hh = self.take_recurrent()

        def step(state: Array, from_input: Array) -> Array:
            i, f, g, o = jnp.split(from_input + state[0] @ weight_hh, 4, -1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((len(x), len(weight_hh)))
        inputs = x.swapaxes(0, 1) @ weight_ih + (bias_ih + bias_hh)
        return lax.scan(step, (zeros, zeros), inputs)[1].swapaxes(0, 1)

    def gru(self, x: Array) -> Array:
        weight_ih, weight_hh, bias_ih, bias_hh = self.take_recurrent()

        def step(h: Array, from_input: Array) -> Array:
            new, past = jnp.split(from_input, 3, -1), jnp.split(h @ weight_hh + bias_hh, 3, -1)
            fresh = jnp.tanh(new[2] + jax.nn.sigmoid(new[0] + past[0]) * past[2])
            return fresh + jax.nn.sigmoid(new[1] + past[1]) * (h - fresh)

        inputs = x.swapaxes(0, 1) @ weight_ih + bias_ih
        return self.scan(step, jnp.zeros((len(x), len(weight_hh))), inputs).swapaxes(0, 1)

    def scan(self, step: Callable[[Array, Array], Array], state: Array, xs: Array) -> Array:
        return lax.scan(lambda h, x: (step(h, x),) * 2, state, xs)[1]

    def attend(self, q: Array, k: Array, v: Array, causal: bool) -> Array:
        scores = q * q.shape[-1] ** -0.5 @ k.swapaxes(2, 3)
        if causal:
            scores = jnp.where(np.tri(q.shape[2], dtype=bool), scores, -np.inf)
        return jax.nn.softmax(scores) @ v

    def gelu(self, x: Array, approximate: bool) -> Array:
        return jax.nn.gelu(x, approximate)

    def dropout(self, x: Array, p: float) -> Array:
        if not p or self.key is None:
            return x
        return jnp.where(
            jax.random.bernoulli(jax.random.fold_in(self.key, self.count), 1 - p, x.shape),
            x / (1 - p),
            0,
        )

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()

    def value_and_curvature(self, f: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
        ones = jnp.ones_like(x)
        (u, _), (_, curvature) = jax.jvp(lambda at: jax.jvp(f, (at,), (ones,)), (x,), (ones,))
        return u, curvature


def adam(
    weights: Any, first: Any, second: Any, gradients: Any, count: Array
) -> tuple[Any, Any, Any]:
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradients)
    rate, correction = 1e-3 / (1 - 0.9**count), (1 - 0.999**count) ** -0.5
    weights = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) * correction + 1e-8), weights, first, second
    )
    return weights, first, second


def make_runner(workload: Workload, looped: bool, with_dropout: bool) -> Runner:
    model = models.find(workload.name)
    weights = {
        name: jnp.array(x.transpose(2, 3, 1, 0) if x.ndim == 4 else x.T)
        for name, x in workload.weights.items()
    }
    batches = jax.device_put(workload.batches)

    def one_step(state: Any, batch: models.Batch) -> tuple[Any, Any]:
        weights, first, second, count = state
        key = jax.random.fold_in(jax.random.key(0), count) if with_dropout else None
        if model is models.moments:
            return state, jax.value_and_grad(lambda b: model(JaxLayers({}), b))(batch)
        if model is models.dropout:
            return (weights, first, second, count + 1), (model(JaxLayers({}, key), batch),)
        loss, gradients = jax.value_and_grad(lambda w: model(JaxLayers(w, key), batch))(weights)
        return (*adam(weights, first, second, gradients, count + 1), count + 1), (loss,)

    if looped:
        batches = [
            jax.tree.map(lambda *xs: jnp.stack(xs * (LOOP_STEPS // BATCHES)), *batches)
        ] * BATCHES
    run = jax.jit(
        (lambda state, many: lax.scan(one_step, state, many)) if looped else one_step,
        donate_argnums=0,
    )
    state = (
        weights,
        jax.tree.map(jnp.zeros_like, weights),
        jax.tree.map(jnp.zeros_like, weights),
        jnp.array(0),
    )
    outputs: Any = None

    def step(i: int) -> Array:
        nonlocal state, outputs
        state, outputs = run(state, batches[i % BATCHES])
        return outputs[0]

    return Runner(
        step, LOOP_STEPS if looped else 1, lambda: jax.block_until_ready((state, outputs))
    )


def runners(workload: Workload) -> Iterator[tuple[str, Runner]]:
    jax.config.update("jax_enable_x64", workload.outputs[0].dtype == np.float64)
    yield "jax.jit", make_runner(workload, False, True)
    check(workload, make_runner(workload, False, False))
    if workload.weights:
        yield "jax loop", make_runner(workload, True, True)


if __name__ == "__main__":
    loaded = load_workload()
    report(loaded, runners(loaded))
