#include <cmath>
#include <numbers>

#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr Op kSqrt = float_primitive<[](double x) { return std::sqrt(x); }>(
    "sqrt", "sqrt(x): The square root.",
    [](const Call& c) -> Nodes { return {c.g[0] * 0.5 / c.y[0]}; });

constexpr Op kRsqrt = float_composite(
    "rsqrt", "rsqrt(x): 1 / sqrt(x).", [](const Call& c) -> Nodes { return {1 / sqrt(c.x[0])}; },
    [](const Call& c) -> Nodes { return {c.g[0] * -0.5 * c.y[0] * square(c.y[0])}; });

constexpr Op kExp = float_primitive<[](double x) { return std::exp(x); }>(
    "exp", "exp(x): e to the power x.", [](const Call& c) -> Nodes { return {c.g[0] * c.y[0]}; });

constexpr Op kExpm1 = float_primitive<[](double x) { return std::expm1(x); }>(
    "expm1", "expm1(x): exp(x) - 1, accurate near 0.",
    [](const Call& c) -> Nodes { return {c.g[0] * exp(c.x[0])}; });

constexpr Op kLog = float_primitive<[](double x) { return std::log(x); }>(
    "log", "log(x): The natural logarithm.",
    [](const Call& c) -> Nodes { return {c.g[0] / c.x[0]}; });

constexpr Op kLog1p = float_primitive<[](double x) { return std::log1p(x); }>(
    "log1p", "log1p(x): log(1 + x), accurate near 0.",
    [](const Call& c) -> Nodes { return {c.g[0] / (c.x[0] + 1)}; });

constexpr Op kLog2 = float_primitive<[](double x) { return std::log2(x); }>(
    "log2", "log2(x): The logarithm to base 2.",
    [](const Call& c) -> Nodes { return {c.g[0] / (c.x[0] * std::numbers::ln2)}; });

constexpr Op kLog10 = float_primitive<[](double x) { return std::log10(x); }>(
    "log10", "log10(x): The logarithm to base 10.",
    [](const Call& c) -> Nodes { return {c.g[0] / (c.x[0] * std::numbers::ln10)}; });

constexpr Op kSin = float_primitive<[](double x) { return std::sin(x); }>(
    "sin", "sin(x): The sine.", [](const Call& c) -> Nodes { return {c.g[0] * cos(c.x[0])}; });

constexpr Op kCos = float_primitive<[](double x) { return std::cos(x); }>(
    "cos", "cos(x): The cosine.", [](const Call& c) -> Nodes { return {-c.g[0] * sin(c.x[0])}; });

constexpr Op kTan = float_composite(
    "tan", "tan(x): The tangent.",
    [](const Call& c) -> Nodes { return {sin(c.x[0]) / cos(c.x[0])}; },
    [](const Call& c) -> Nodes { return {c.g[0] * (square(c.y[0]) + 1)}; });

// sqrt(1 - x^2), accurate near 1.
Node other_leg(const Node& x) { return sqrt((1 - x) * (1 + x)); }

constexpr Op kAsin = float_composite(
    "asin", "asin(x): The inverse sine.",
    [](const Call& c) -> Nodes { return {atan2(c.x[0], other_leg(c.x[0]))}; },
    [](const Call& c) -> Nodes { return {c.g[0] / other_leg(c.x[0])}; });

constexpr Op kAcos = float_composite(
    "acos", "acos(x): The inverse cosine.",
    [](const Call& c) -> Nodes { return {atan2(other_leg(c.x[0]), c.x[0])}; },
    [](const Call& c) -> Nodes { return {-c.g[0] / other_leg(c.x[0])}; });

constexpr Op kAtan = float_composite("atan", "atan(x): The inverse tangent.",
                                     [](const Call& c) -> Nodes { return {atan2(c.x[0], 1)}; });

constexpr Op kAtan2 = float_primitive<[](double y, double x) { return std::atan2(y, x); }>(
    "atan2", "atan2(y, x): The angle of the point (x, y).", [](const Call& c) -> Nodes {
      const Node scaled = c.g[0] / (square(c.x[0]) + square(c.x[1]));
      return {scaled * c.x[1], -scaled * c.x[0]};
    });

constexpr Op kSinh = float_composite(
    "sinh", "sinh(x): The hyperbolic sine.",
    [](const Call& c) -> Nodes { return {tanh(c.x[0]) * cosh(c.x[0])}; },
    [](const Call& c) -> Nodes { return {c.g[0] * cosh(c.x[0])}; });

constexpr Op kCosh = float_composite(
    "cosh", "cosh(x): The hyperbolic cosine.",
    [](const Call& c) -> Nodes {
      const Node root = exp(abs(c.x[0]) * 0.5);  // exp(|x|) would overflow before the result does.
      return {root * 0.5 * root + 0.5 / square(root)};
    },
    [](const Call& c) -> Nodes { return {c.g[0] * sinh(c.x[0])}; });

constexpr Op kTanh = float_primitive<[](double x) { return std::tanh(x); }>(
    "tanh", "tanh(x): The hyperbolic tangent.",
    [](const Call& c) -> Nodes { return {c.g[0] * (1 - square(c.y[0]))}; });

// Past this, x + sqrt(x^2 ± 1) is 2x in any float type, and x^2 may overflow.
constexpr double kLarge = 1e9;

constexpr Op kAsinh = float_composite(
    "asinh", "asinh(x): The inverse hyperbolic sine.",
    [](const Call& c) -> Nodes {
      const Node x = abs(c.x[0]), near = log1p(x + square(x) / (sqrt(square(x) + 1) + 1));
      return {sign(c.x[0]) * where(x > kLarge, log(x) + std::numbers::ln2, near)};
    },
    [](const Call& c) -> Nodes { return {c.g[0] * rsqrt(square(c.x[0]) + 1)}; });

constexpr Op kAcosh = float_composite(
    "acosh", "acosh(x): The inverse hyperbolic cosine.",
    [](const Call& c) -> Nodes {
      const Node &x = c.x[0], near = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1));
      return {where(x > kLarge, log(x) + std::numbers::ln2, near)};
    },
    [](const Call& c) -> Nodes { return {c.g[0] * rsqrt((c.x[0] - 1) * (c.x[0] + 1))}; });

constexpr Op kAtanh = float_composite(
    "atanh", "atanh(x): The inverse hyperbolic tangent.",
    [](const Call& c) -> Nodes { return {(log1p(c.x[0]) - log1p(-c.x[0])) * 0.5}; });

constexpr Op kErf = float_primitive<[](double x) { return std::erf(x); }>(
    "erf", "erf(x): The error function.", [](const Call& c) -> Nodes {
      return {c.g[0] * (2 * std::numbers::inv_sqrtpi) * exp(-square(c.x[0]))};
    });

}  // namespace

OpList math_ops() {
  return {&kSqrt, &kRsqrt, &kExp,   &kExpm1, &kLog,  &kLog1p, &kLog2, &kLog10,
          &kSin,  &kCos,   &kTan,   &kAsin,  &kAcos, &kAtan,  &kSinh, &kCosh,
          &kTanh, &kAsinh, &kAcosh, &kAtanh, &kErf,  &kAtan2};
}

Node sqrt(const Operand& x) { return make_node(kSqrt, {x}); }
Node rsqrt(const Operand& x) { return make_node(kRsqrt, {x}); }
Node exp(const Operand& x) { return make_node(kExp, {x}); }
Node expm1(const Operand& x) { return make_node(kExpm1, {x}); }
Node log(const Operand& x) { return make_node(kLog, {x}); }
Node log1p(const Operand& x) { return make_node(kLog1p, {x}); }
Node log2(const Operand& x) { return make_node(kLog2, {x}); }
Node log10(const Operand& x) { return make_node(kLog10, {x}); }
Node sin(const Operand& x) { return make_node(kSin, {x}); }
Node cos(const Operand& x) { return make_node(kCos, {x}); }
Node tan(const Operand& x) { return make_node(kTan, {x}); }
Node asin(const Operand& x) { return make_node(kAsin, {x}); }
Node acos(const Operand& x) { return make_node(kAcos, {x}); }
Node atan(const Operand& x) { return make_node(kAtan, {x}); }
Node sinh(const Operand& x) { return make_node(kSinh, {x}); }
Node cosh(const Operand& x) { return make_node(kCosh, {x}); }
Node tanh(const Operand& x) { return make_node(kTanh, {x}); }
Node asinh(const Operand& x) { return make_node(kAsinh, {x}); }
Node acosh(const Operand& x) { return make_node(kAcosh, {x}); }
Node atanh(const Operand& x) { return make_node(kAtanh, {x}); }
Node erf(const Operand& x) { return make_node(kErf, {x}); }
Node atan2(const Operand& y, const Operand& x) { return make_node(kAtan2, {y, x}); }

}  // namespace lazygrad
