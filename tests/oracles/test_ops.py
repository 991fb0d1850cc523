"""The values and gradients of each sample in tools/selftest/samples.cc, against PyTorch's."""

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

SAME_NAME = """negative square abs sign floor ceil round trunc exp expm1 sin cos atan sinh cosh tanh
asinh erf relu selu sigmoid reciprocal sqrt rsqrt log log1p log2 log10 tan asin acos atanh acosh add
subtract multiply divide remainder maximum minimum atan2 not_equal less less_equal greater
greater_equal"""


def reduction(f):
    return lambda x: (f(x, (2,), False), f(x, (0, 2), True), f(x, (0,), False))


def norm(order):
    return reduction(lambda x, axes, keep: torch.linalg.vector_norm(x, order, axes, keep))


def product(x, axes, keep):
    for axis in reversed(axes):
        x = x.prod(axis, keep)
    return x


def conditioned(x):
    return x @ x.mT + 4 * torch.eye(3)


def recurrence(xs, start, u, w, reverse=False):
    h, total, states = start, start.sum(), []
    for x in xs.flip(0) if reverse else xs:
        new = torch.tanh(h @ u.T + x @ w)
        h, total = new, total + (new * h).sum()
        states.append(h)
    states = torch.stack(states[::-1] if reverse else states)
    return h, total, states * 2, states @ u


def nested(xs, w):
    h = w
    for x in xs.flatten(0, 1):
        h = torch.sin(h * w + x)
    return h


def batch_norm(x, weight, bias, mean, variance):
    # PyTorch's own op has no gradient for the running statistics.
    frozen = (x.mT - mean) * (variance + 1e-5).rsqrt() * weight + bias
    expected = F.batch_norm(x, mean.detach(), variance.detach(), weight, bias)
    torch.testing.assert_close(frozen.mT, expected)
    return F.batch_norm(x, None, None, weight, bias, True), frozen.mT


def attention(q, k, v, mask, added):
    attend = F.scaled_dot_product_attention
    return attend(q, k, v, is_causal=True), attend(q, k, v, mask), attend(q, k, v, added)


def weighted_cross_entropy(x, labels):
    labels = torch.cat([labels, labels * 0 - 100])
    return F.cross_entropy(
        torch.cat([x, x]), labels, torch.tensor([0.5, 1, 2, 3]), label_smoothing=0.1
    )


def share(hits):
    return hits.to(torch.get_default_dtype()).mean()


def linear_resize(x, size, align):
    return F.interpolate(x, size, mode="bilinear", align_corners=align)


ORACLES = (
    {name: getattr(torch, name) for name in SAME_NAME.split()}
    | {
        "step": lambda x: (x > 0).to(x.dtype),
        "log_sigmoid": F.logsigmoid,
        "softplus": F.softplus,
        "softsign": F.softsign,
        "silu": F.silu,
        "mish": F.mish,
        "hard_sigmoid": lambda x: F.relu6(x + 3) / 6,  # F.hardsigmoid's slope is 1/6 only to f32.
        "hard_swish": F.hardswish,
        "floor_divide": lambda a, b: a.detach() // b.detach(),
        "equal": torch.eq,
        "pow": lambda a, b: (a**b, a**2, a**3, 2**b),
        "clip": torch.clip,
        "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
        "elu": lambda x: F.elu(x, 0.7),
        "gelu": lambda x: (F.gelu(x), F.gelu(x, approximate="tanh")),
        "is_close": lambda a, b: torch.isclose(a, b, 0, 0.5),
        "is_finite": lambda x: (x.log().isnan(), (1 / x.relu()).isinf(), x.log().isfinite()),
        "logic": lambda a, b: (a & b, a | b, a ^ b, ~a),
        "where": lambda c, a, b: (torch.where(c, a, b), torch.where(a < b, a, 1)),
        "cast": lambda x: (x.double(), x.int(), x.byte(), x.long(), x.bool()),
        "arithmetic_chain": lambda a, b, c: (
            a * b + c,
            c - a * a,
            (a - b) * c,
            (a + c) * b - a,
            b + a + b,
        ),
        "full": lambda x: (x + 2, torch.zeros(5), torch.ones(2)),
        "arange": lambda x: (torch.arange(10), x * 5),
        "linspace": lambda x: torch.linspace(-1, 2, 7),
        "eye": lambda x: torch.eye(5),
        "one_hot": lambda x: F.one_hot(x, 4) * 1.0,
        "reduce_sum": reduction(torch.sum),
        "reduce_prod": reduction(product),
        "reduce_mean": reduction(torch.mean),
        "reduce_max": reduction(torch.amax),
        "reduce_min": reduction(torch.amin),
        "reduce_any": reduction(torch.any),
        "reduce_all": reduction(torch.all),
        "norm1": norm(1),
        "norm2": norm(2),
        "norm_max": norm(torch.inf),
        "logsumexp": reduction(torch.logsumexp),
        "reduce_all_axes": lambda x: (x.sum(), x.sum(1)),
        "argmax": lambda x: (x.argmax(-1), x.argmin(0, True)),
        "variance": lambda x: (x.var(2, correction=0), x.std((0, 2))),
        "moments": lambda x, _: [
            value
            for keep in (False, True)
            for value in torch.var_mean(x, (0, 2), correction=0, keepdim=keep)[::-1]
        ],
        "cumsum": lambda x: (x.cumsum(-1), x.cumsum(1)),
        "cumprod": lambda x: (x.cumprod(-1), x.cumprod(0)),
        "sort": lambda x: (x.sort()[0], x.sort(1, True)[0], x.argsort(0)),
        "top_k": lambda x: (x.topk(2)[0], x.topk(3)[1]),
        "reshape": lambda x: (x.reshape(-1, 6), x.flatten(1), x[..., None]),
        "transpose": lambda x: (x.permute(2, 0, 1), x.mT.flatten(), x.movedim(0, -1)),
        "broadcast_to": lambda x: x.broadcast_to(2, 5, 3),
        "slice": lambda x: (x[:, 1:9:2], x.flip(-1)[..., ::2], x[:, -1], x.flip(0, 2)),
        "update_slice": lambda x, part, start: x.slice_scatter(part, 1, int(start), int(start) + 2),
        "concat": lambda a, b: (
            torch.cat([a, b, a]),
            torch.cat([a * b, b], -1),
            torch.stack([a, b], 1),
        ),
        "split": lambda x: (x.chunk(2, 1)[1], x.split([1, 2], -1)[0]),
        "tile": lambda x: x.tile(2, 1, 3),
        "pad": lambda x: (
            F.pad(x, (2, 1, 1, 0)),
            F.pad(x, (0, 2), value=1),
            *(F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")),
        ),
        "tril": lambda x: (x.tril(), x.triu(1), x.tril(-1)),
        "gather": lambda x, i: (x[:, i], x[..., i]),
        "index_add": lambda x, i, updates: x.index_add(0, i, updates),
        "take_along_axis": lambda x, i: x.take_along_dim(i, 1),
        "scatter_add": lambda x, i, updates: x.scatter_add(1, i, updates),
        "matmul": lambda a, b, v: (a @ b, a @ v, v @ b, v @ v),
        "matmul_batched": torch.matmul,
        "linear": F.linear,
        "einsum": lambda a, b, c: (
            torch.einsum("...ij,jk,il->...lk", a, b, c),
            torch.einsum("ii", c),
            torch.einsum("ii->i", c),
            torch.einsum("bij,jk->k", a, b),
            torch.einsum("ja,bc", b, c),
        ),
        "linalg_cholesky": lambda x: torch.linalg.cholesky(conditioned(x)),
        "linalg_solve": lambda x, b, v: (
            torch.linalg.solve(conditioned(x) + x, b),
            torch.linalg.solve(conditioned(x), v),
            conditioned(x).inverse(),
        ),
        "linalg_log_determinant": lambda x: (x - conditioned(x)).slogdet()[1],
        "conv1d": lambda x, w, b: F.conv1d(x, w, b, 2, 1, 2, 2),
        "conv2d": lambda x, w, b: (F.conv2d(x, w, b), F.conv2d(x, w, None, (2, 1), (1, 2), (1, 2))),
        "conv2d_depthwise": lambda x, w: F.conv2d(x, w, padding=1, groups=4),
        "conv_transpose1d": lambda x, w: F.conv_transpose1d(x, w, None, 3, 1, 2, 2),
        "conv_transpose2d": lambda x, w, b: F.conv_transpose2d(x, w, b, 2, (1, 0), dilation=(2, 1)),
        "max_pool": lambda x, line: (
            F.max_pool2d(x, 2),
            F.max_pool2d(x, (3, 2), 1, 1),
            F.max_pool1d(line, 3, 2, 0, 2),
        ),
        "avg_pool": lambda x, line: (
            F.avg_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            F.avg_pool1d(line, 4, 1, 2),
        ),
        "adaptive_pool": lambda x, line: (
            F.adaptive_avg_pool2d(x, (3, 2)),
            F.adaptive_max_pool2d(x, (2, 4)),
            F.adaptive_avg_pool1d(line, 1),
            F.adaptive_max_pool1d(line, 3),
        ),
        "resize": lambda x: (
            F.interpolate(x, (14, 4)),
            linear_resize(x, (5, 9), False),
            linear_resize(x, (9, 4), True),
        ),
        "layer_norm": lambda x, w, b, wide: (
            F.layer_norm(x, (6,), w, b),
            F.layer_norm(x, (3, 6), wide),
        ),
        "rms_norm": lambda x, w: F.rms_norm(x, (6,), w, 1e-5),
        "group_norm": lambda x, w, b: F.group_norm(x, 2, w, b),
        "batch_norm": batch_norm,
        "standardize": lambda x: (x - x.mean(0)) / x.std(0, correction=0),
        "softmax": lambda x: (x.softmax(-1), x.softmax(1), x.log_softmax(-1), x.log_softmax(0)),
        "masked_softmax": lambda x, mask: x.masked_fill(~mask, -torch.inf).softmax(-1),
        "attention": attention,
        "cross_entropy": lambda x, labels, p: (
            F.cross_entropy(x, labels),
            F.cross_entropy(x, p, label_smoothing=0.2),
        ),
        "cross_entropy_weighted": weighted_cross_entropy,
        "binary_cross_entropy": lambda p, t, x: (
            F.binary_cross_entropy(p, t),
            F.binary_cross_entropy_with_logits(x, t),
        ),
        "kl_divergence": lambda x, t: F.kl_div(x, t, reduction="batchmean"),
        "l2_loss": lambda a, b, w: (F.mse_loss(a, b), F.mse_loss(a * w, b * w)),
        "l1_loss": lambda a, b: (F.l1_loss(a, b), F.huber_loss(a, b, delta=0.8), a.abs().mean()),
        "accuracy": lambda x, labels, p: (
            share(x.argmax(1) == labels),
            share(x.argmax(1) != p.argmax(1)),
        ),
        "scan": recurrence,
        "scan_reversed": lambda *x: recurrence(*x, reverse=True),
        "scan_nested": nested,
        "cond": lambda x, w: (x.sin() * w, x * x)[:: 1 if w[0] > 0 else -1],
        "custom_gradient": torch.sin,
        "check": lambda x: (x * 1, x * 1, x + (x.detach() - x.detach())),
    }
)


def numbered(tensors, prefix):
    return [tensors[f"{prefix}{i}"] for i in range(len(tensors)) if f"{prefix}{i}" in tensors]


def test_every_sample_that_draws_nothing_has_an_oracle(cases):
    samples = {path.stem for path in (cases / "ops/f64").iterdir()}
    assert {name for name in samples if not name.startswith("random")} == ORACLES.keys()


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("name", ORACLES)
def test_values_and_gradients(cases, name, dtype):
    torch.set_default_dtype(torch.float32 if dtype == "f32" else torch.float64)
    ours = load_file(cases / "ops" / dtype / f"{name}.safetensors")
    xs = numbered(ours, "x")
    floats = [x.requires_grad_() for x in xs if x.is_floating_point()]
    ys = ORACLES[name](*xs)
    ys = [ys] if torch.is_tensor(ys) else list(ys)
    total = sum(
        (y.flatten() * torch.arange(y.numel()).double().cos()).sum() for y in ys if y.requires_grad
    )
    if torch.is_tensor(total):
        total.backward()
    gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in floats]
    tolerance = 2e-5 if dtype == "f32" else 1e-11
    torch.testing.assert_close(
        numbered(ours, "y") + numbered(ours, "g"), ys + gradients, rtol=tolerance, atol=tolerance
    )
