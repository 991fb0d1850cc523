#include <cmath>
#include <numbers>

#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr Op kRelu = {
    .name = "relu",
    .doc = "relu(x): x where it is positive, else 0. Its slope at 0 is 0.",
    .shape = number_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes { return {where(c.x[0] <= 0, 0, c.x[0])}; },
    // From the result, so that the backward pass need not keep x.
    .reverse = [](const Call& c) -> Nodes { return {where(c.y[0] <= 0, 0, c.g[0])}; },
};

constexpr Op kStep = {
    .name = "step",
    .doc = "step(x): 1 where x > 0, else 0.",
    .shape = number_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes { return {where(c.x[0] > 0, number_like(c.x[0], 1), 0)}; },
};

constexpr Op kLeakyRelu = float_composite(
    "leaky_relu", "leaky_relu(x, slope = 0.01): x where it is positive, else slope * x.",
    [](const Call& c) -> Nodes {
      return {where(c.x[0] > 0, c.x[0], c.x[0] * c.get<double>("slope"))};
    },
    [](const Call& c) -> Nodes {
      return {where(c.x[0] > 0, c.g[0], c.g[0] * c.get<double>("slope"))};
    },
    {"slope", Kind::real});

constexpr Op kElu =
    float_composite("elu", "elu(x, alpha = 1): x where it is positive, else alpha * (exp(x) - 1).",
                    [](const Call& c) -> Nodes {
                      const Node& x = c.x[0];
                      return {where(x > 0, x, expm1(where(x > 0, 0, x)) * c.get<double>("alpha"))};
                    },
                    nullptr, {"alpha", Kind::real});

constexpr Op kSelu = float_composite(
    "selu", "selu(x): The scaled elu of self-normalizing networks.",
    [](const Call& c) -> Nodes { return {elu(c.x[0], 1.6732632423543772) * 1.0507009873554805}; });

constexpr Op kSigmoid = float_primitive<[](double x) { return 1 / (1 + std::exp(-x)); }>(
    "sigmoid", "sigmoid(x): 1 / (1 + exp(-x)).",
    [](const Call& c) -> Nodes { return {c.g[0] * ((1 - c.y[0]) * c.y[0])}; });

constexpr Op kLogSigmoid =
    float_composite("log_sigmoid", "log_sigmoid(x): log(sigmoid(x)), without overflow.",
                    [](const Call& c) -> Nodes { return {-softplus(-c.x[0])}; });

constexpr Op kHardSigmoid =
    float_composite("hard_sigmoid", "hard_sigmoid(x): clip(x / 6 + 1 / 2, 0, 1).",
                    [](const Call& c) -> Nodes { return {clip(c.x[0] + 3, 0, 6) / 6}; });

constexpr Op kHardSwish = float_composite(
    "hard_swish", "hard_swish(x): x * hard_sigmoid(x).",
    [](const Call& c) -> Nodes { return {c.x[0] * hard_sigmoid(c.x[0])}; },
    [](const Call& c) -> Nodes {
      const Node& x = c.x[0];
      return {c.g[0] * where(x <= -3, 0, where(x >= 3, 1, x * (1.0 / 3) + 0.5))};
    });

constexpr Op kSoftplus = float_composite(
    "softplus", "softplus(x): log(1 + exp(x)), without overflow.",
    [](const Call& c) -> Nodes { return {relu(c.x[0]) + log1p(exp(-abs(c.x[0])))}; },
    [](const Call& c) -> Nodes { return {c.g[0] * sigmoid(c.x[0])}; });

constexpr Op kSoftsign =
    float_composite("softsign", "softsign(x): x / (1 + abs(x)).",
                    [](const Call& c) -> Nodes { return {c.x[0] / (abs(c.x[0]) + 1)}; });

constexpr Op kSilu = float_composite(
    "silu", "silu(x): x * sigmoid(x).",
    [](const Call& c) -> Nodes { return {c.x[0] * sigmoid(c.x[0])}; },
    [](const Call& c) -> Nodes {
      const Node gate = sigmoid(c.x[0]);
      return {c.g[0] * ((1 - gate) * c.y[0] + gate)};
    });

constexpr Op kMish =
    float_composite("mish", "mish(x): x * tanh(softplus(x)).",
                    [](const Call& c) -> Nodes { return {c.x[0] * tanh(softplus(c.x[0]))}; });

// (1 + tanh(u)) / 2 is sigmoid(2u); these are the coefficients of 2u.
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = kGeluLinear * 0.044715;

Node gelu_gate(const Call& c) {
  const Node& x = c.x[0];
  if (c.get("tanh_approximation") != 0) return sigmoid((square(x) * kGeluCubic + kGeluLinear) * x);
  // Negated, or OpenVINO puts in its own gelu, which on AVX-512 gives NaN at infinity.
  return 0.5 - erf(x * (-std::numbers::sqrt2 / 2)) * 0.5;
}

constexpr Op kGelu = float_composite(
    "gelu",
    "gelu(x, {.tanh_approximation = false}): x times the normal distribution function of x.",
    [](const Call& c) -> Nodes { return {c.x[0] * gelu_gate(c)}; },
    [](const Call& c) -> Nodes {
      const Node &x = c.x[0], gate = gelu_gate(c);
      if (c.get("tanh_approximation") != 0) {
        return {c.g[0] * ((1 - gate) * c.y[0] * (x * (3 * kGeluCubic) * x + kGeluLinear) + gate)};
      }
      return {c.g[0] * (exp(x * -0.5 * x) * (kGeluLinear / 4) * x + gate)};
    },
    {"tanh_approximation", Kind::integer});

}  // namespace

OpList activation_ops() {
  return {&kRelu,        &kStep,      &kLeakyRelu, &kElu,      &kSelu, &kSigmoid, &kLogSigmoid,
          &kHardSigmoid, &kHardSwish, &kSoftplus,  &kSoftsign, &kSilu, &kMish,    &kGelu};
}

Node relu(const Operand& x) { return make_node(kRelu, {x}); }
Node step(const Operand& x) { return make_node(kStep, {x}); }
Node leaky_relu(const Operand& x, double slope) { return make_node(kLeakyRelu, {x}, {slope}); }
Node elu(const Operand& x, double alpha) { return make_node(kElu, {x}, {alpha}); }
Node selu(const Operand& x) { return make_node(kSelu, {x}); }
Node sigmoid(const Operand& x) { return make_node(kSigmoid, {x}); }
Node log_sigmoid(const Operand& x) { return make_node(kLogSigmoid, {x}); }
Node hard_sigmoid(const Operand& x) { return make_node(kHardSigmoid, {x}); }
Node hard_swish(const Operand& x) { return make_node(kHardSwish, {x}); }
Node softplus(const Operand& x) { return make_node(kSoftplus, {x}); }
Node softsign(const Operand& x) { return make_node(kSoftsign, {x}); }
Node silu(const Operand& x) { return make_node(kSilu, {x}); }
Node mish(const Operand& x) { return make_node(kMish, {x}); }
Node gelu(const Operand& x, GeluOptions options) {
  return make_node(kGelu, {x}, {int64_t{options.tanh_approximation}});
}

}  // namespace lazygrad
