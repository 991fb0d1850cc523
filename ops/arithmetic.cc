#include "lazygrad/ops/rules.h"
#include "lazygrad/ops/scalar.h"

namespace lazygrad {
namespace {

constexpr Op kAdd = {
    .name = "add",
    .doc = "add(a, b): a + b.",
    .operands = 2,
    .shape = number_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto a, auto b) { return a + b; }>,
    .reverse = [](const Call& c) -> Nodes { return {c.g[0], c.g[0]}; },
};

constexpr Op kSubtract = {
    .name = "subtract",
    .doc = "subtract(a, b): a - b.",
    .operands = 2,
    .shape = number_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto a, auto b) { return a - b; }>,
    .reverse = [](const Call& c) -> Nodes { return {c.g[0], -sum_to(c.g[0], c.x[1].shape())}; },
};

constexpr Op kMultiply = {
    .name = "multiply",
    .doc = "multiply(a, b): a * b.",
    .operands = 2,
    .shape = number_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto a, auto b) { return a * b; }>,
    .reverse = [](const Call& c) -> Nodes { return {c.g[0] * c.x[1], c.g[0] * c.x[0]}; },
};

constexpr Op kDivide = {
    .name = "divide",
    .doc = "divide(a, b): a / b, for floats.",
    .operands = 2,
    .shape = [](Inference& in) -> Types {
      if (in.same_dtypes() && is_integer(in.dtype(0))) {
        return in.fail("needs floats; cast first, or use floor_divide");
      }
      return float_elementwise(in);
    },
    .elementwise = true,
    .kernel = float_kernel<[](double a, double b) { return a / b; }>,
    .reverse = [](const Call& c) -> Nodes {
      const Node scaled = c.g[0] / c.x[1];
      return {scaled, -sum_to(scaled * c.y[0], c.x[1].shape())};
    },
};

constexpr Op kNegative = {
    .name = "negative",
    .doc = "negative(x): -x.",
    .shape = number_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto x) { return -x; }>,
    .reverse = [](const Call& c) -> Nodes { return {-c.g[0]}; },
};

constexpr Op kFloorDivide = {
    .name = "floor_divide",
    .doc = "floor_divide(a, b): a / b rounded down. An integer divisor of 0 fails the run.",
    .operands = 2,
    .shape = number_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto a, auto b) { return scalar::floor_divide(a, b); }>,
};

constexpr Op kRemainder = {
    .name = "remainder",
    .doc = "remainder(a, b): a % b, with the sign of b. An integer divisor of 0 fails the run.",
    .operands = 2,
    .shape = number_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto a, auto b) { return scalar::remainder(a, b); }>,
    .reverse = [](const Call& c) -> Nodes {
      return {c.g[0], -c.g[0] * floor_divide(c.x[0], c.x[1])};
    },
};

constexpr Op kPow = {
    .name = "pow",
    .doc = "pow(x, y): x to the power y. A negative integer exponent fails the run.",
    .operands = 2,
    .shape = number_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto a, auto b) { return scalar::pow(a, b); }>,
    .reverse = [](const Call& c) -> Nodes {
      const Node &base = c.x[0], &exponent = c.x[1];
      // Guards keep 0 * infinity out of both slopes where the base is 0.
      const Node lower =
          scalar_constant(exponent.value()).value_or(0) != 0
              ? exponent - 1
              : where(logical_and(equal(base, 0), equal(exponent, 0)), 0, exponent - 1);
      return {c.g[0] * (exponent * pow(base, lower)),
              c.g[0] * c.y[0] * log(where(equal(base, 0), 1, base))};
    },
};

constexpr Op kSquare = {
    .name = "square",
    .doc = "square(x): x * x.",
    .shape = number_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes { return {c.x[0] * c.x[0]}; },
    .reverse = [](const Call& c) -> Nodes { return {c.g[0] * 2 * c.x[0]}; },
};

constexpr Op kReciprocal = {
    .name = "reciprocal",
    .doc = "reciprocal(x): 1 / x.",
    .shape = float_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes { return {1 / c.x[0]}; },
};

constexpr Op kAbs = {
    .name = "abs",
    .doc = "abs(x): The absolute value. Its slope at 0 is 0.",
    .shape = number_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto x) { return scalar::abs(x); }>,
    .reverse = [](const Call& c) -> Nodes { return {c.g[0] * sign(c.x[0])}; },
};

constexpr Op kSign = {
    .name = "sign",
    .doc = "sign(x): -1, 0 or 1; NaN for NaN.",
    .shape = number_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes {
      const Node x = stop_gradient(c.x[0]);
      return {where(x > 0, 1, x.dtype() == DType::u8 ? x : where(x < 0, -1, x))};
    },
};

Nodes share_between(const Call& c, const Node& first_loses, const Node& second_loses) {
  const Node share = where(equal(c.x[0], c.x[1]), c.g[0] * 0.5, c.g[0]);
  return {where(first_loses, 0, share), where(second_loses, 0, share)};
}

constexpr Op kMaximum = {
    .name = "maximum",
    .doc = "maximum(a, b): The larger, or NaN if either is. A tie shares the gradient.",
    .operands = 2,
    .shape = any_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto a, auto b) { return scalar::maximum(a, b); }>,
    .reverse = [](const Call& c) { return share_between(c, c.x[0] < c.x[1], c.x[1] < c.x[0]); },
};

constexpr Op kMinimum = {
    .name = "minimum",
    .doc = "minimum(a, b): The smaller, or NaN if either is. A tie shares the gradient.",
    .operands = 2,
    .shape = any_elementwise,
    .elementwise = true,
    .kernel = number_kernel<[](auto a, auto b) { return scalar::minimum(a, b); }>,
    .reverse = [](const Call& c) { return share_between(c, c.x[1] < c.x[0], c.x[0] < c.x[1]); },
};

constexpr Op kClip = {
    .name = "clip",
    .doc = "clip(x, low, high): x within those bounds. At a bound, the gradient goes to the bound.",
    .operands = 3,
    .shape = number_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes { return {minimum(maximum(c.x[0], c.x[1]), c.x[2])}; },
    .reverse = [](const Call& c) -> Nodes {
      const Node is_low = c.x[0] <= c.x[1], is_high = c.x[2] <= maximum(c.x[0], c.x[1]);
      const Node below_high = where(is_high, 0, c.g[0]);
      return {where(is_low, 0, below_high), where(is_low, below_high, 0),
              where(is_high, c.g[0], 0)};
    },
};

constexpr Op kFloor = {
    .name = "floor",
    .doc = "floor(x): Rounds down.",
    .shape = float_elementwise,
    .elementwise = true,
    .kernel = float_kernel<[](double x) { return std::floor(x); }>,
};

constexpr Op kCeil = {
    .name = "ceil",
    .doc = "ceil(x): Rounds up.",
    .shape = float_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes { return {-floor(-c.x[0])}; },
};

constexpr Op kRound = {
    .name = "round",
    .doc = "round(x): Rounds to the nearest whole number, and ties to the even one.",
    .shape = float_elementwise,
    .elementwise = true,
    .kernel = float_kernel<[](double x) { return std::nearbyint(x); }>,
};

constexpr Op kTrunc = {
    .name = "trunc",
    .doc = "trunc(x): Rounds toward zero.",
    .shape = float_elementwise,
    .elementwise = true,
    .expand = [](const Call& c) -> Nodes {
      return {where(c.x[0] < 0, ceil(c.x[0]), floor(c.x[0]))};
    },
};

// Integers have no infinity to give, so the right operand of some ops is checked as they run.
Node with_integer_guard(const Op& op, const Operand& a, const Operand& b,
                        Node (*is_valid)(const Operand&, const Operand&), const char* problem) {
  Node plain = make_node(op, {a, b});
  if (!is_integer(plain.dtype())) return plain;
  const Operand right(b.as(plain), b.source());
  return make_node(op, {a, check(right, is_valid(right, 0), str(op.name, ": ", problem))});
}

}  // namespace

OpList arithmetic_ops() {
  return {&kAdd,  &kSubtract, &kMultiply,   &kDivide, &kNegative, &kFloorDivide, &kRemainder,
          &kPow,  &kSquare,   &kReciprocal, &kAbs,    &kSign,     &kMaximum,     &kMinimum,
          &kClip, &kFloor,    &kCeil,       &kRound,  &kTrunc};
}

Node add(const Operand& a, const Operand& b) { return make_node(kAdd, {a, b}); }
Node subtract(const Operand& a, const Operand& b) { return make_node(kSubtract, {a, b}); }
Node multiply(const Operand& a, const Operand& b) { return make_node(kMultiply, {a, b}); }
Node divide(const Operand& a, const Operand& b) { return make_node(kDivide, {a, b}); }
Node negative(const Operand& x) { return make_node(kNegative, {x}); }
Node operator+(const Operand& a, const Operand& b) { return add(a, b); }
Node operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
Node operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
Node operator/(const Operand& a, const Operand& b) { return divide(a, b); }
Node operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
Node operator-(const Operand& x) { return negative(x); }
Node& operator+=(Node& a, const Operand& b) { return a = a + b; }
Node& operator-=(Node& a, const Operand& b) { return a = a - b; }
Node& operator*=(Node& a, const Operand& b) { return a = a * b; }
Node& operator/=(Node& a, const Operand& b) { return a = a / b; }

Node floor_divide(const Operand& a, const Operand& b) {
  return with_integer_guard(kFloorDivide, a, b, not_equal, "division by zero");
}
Node remainder(const Operand& a, const Operand& b) {
  return with_integer_guard(kRemainder, a, b, not_equal, "division by zero");
}
Node pow(const Operand& x, const Operand& y) {
  return with_integer_guard(kPow, x, y, greater_equal, "an integer exponent is negative");
}
Node square(const Operand& x) { return make_node(kSquare, {x}); }
Node reciprocal(const Operand& x) { return make_node(kReciprocal, {x}); }
Node abs(const Operand& x) { return make_node(kAbs, {x}); }
Node sign(const Operand& x) { return make_node(kSign, {x}); }
Node maximum(const Operand& a, const Operand& b) { return make_node(kMaximum, {a, b}); }
Node minimum(const Operand& a, const Operand& b) { return make_node(kMinimum, {a, b}); }
Node clip(const Operand& x, const Operand& low, const Operand& high) {
  return make_node(kClip, {x, low, high});
}
Node floor(const Operand& x) { return make_node(kFloor, {x}); }
Node ceil(const Operand& x) { return make_node(kCeil, {x}); }
Node round(const Operand& x) { return make_node(kRound, {x}); }
Node trunc(const Operand& x) { return make_node(kTrunc, {x}); }

}  // namespace lazygrad
