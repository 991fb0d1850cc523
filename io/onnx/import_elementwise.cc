#include <numeric>

#include "lazygrad/io/onnx/converter.h"
#include "lazygrad/io/onnx/same_ops.h"

namespace lazygrad::onnx {
namespace {

// With the sign of a, as C's.
Node truncated_remainder(const Node& a, const Node& b) { return abs(a) % abs(b) * sign(a); }

Nodes convert_div(Converter& c) {
  const Node a = c.x(0), b = c.x(1);
  return {is_float(a.dtype()) ? a / b : floor_divide(a - truncated_remainder(a, b), b)};
}

Nodes convert_pow(Converter& c) {
  const Node base = c.x(0), exponent = c.x(1);
  const DType dtype =
      is_float(base.dtype()) || !is_float(exponent.dtype()) ? base.dtype() : DType::f64;
  return {cast(pow(cast(base, dtype), cast(exponent, dtype)), base.dtype())};
}

Nodes convert_clip(Converter& c) {
  Node x = c.x();
  if (c.has(1) || c.has("min")) x = maximum(x, c.has(1) ? Operand(c.x(1)) : c.real("min", 0));
  if (c.has(2) || c.has("max")) x = minimum(x, c.has(2) ? Operand(c.x(2)) : c.real("max", 0));
  return {x};
}

Nodes convert_cast(Converter& c, DType dtype) {
  c.ignore("saturate");  // It is for 8-bit floats.
  return {cast(c.x(), dtype)};
}

Nodes convert_gelu(Converter& c) {
  const std::string kind = c.text("approximate", "none");
  if (kind != "none" && kind != "tanh")
    return c.fail("approximate = '", kind, "' is not supported");
  return {gelu(c.x(), {.tanh_approximation = kind == "tanh"})};
}

Nodes convert_is_inf(Converter& c) {
  const Node x = c.x();
  return {logical_or(logical_and(equal(x, kInfinity), c.flag("detect_positive", true)),
                     logical_and(equal(x, -kInfinity), c.flag("detect_negative", true)))};
}

Nodes convert_shrink(Converter& c) {
  const double limit = c.real("lambd", 0.5), bias = c.real("bias", 0);
  return {where(c.x() < -limit, c.x() + bias, where(c.x() > limit, c.x() - bias, 0))};
}

// It drops when the graph is trained here, as it did where it came from.
Nodes convert_dropout(Converter& c) {
  c.ignore("seed");
  const double ratio = c.has(1) ? known_value(c.x(1)).value_or(Tensor::scalar(0.0)).item<double>()
                                : c.real("ratio", 0.5);
  if (c.has(2) && c.constant(2).item<bool>() && (!c.has(1) || c.constant(1).item<double>() != 0))
    return c.fail("training_mode is not supported");
  const Node kept = broadcast_to(
      Operand(1).as(c.graph, c.opset < 10 ? c.x().dtype() : DType::boolean), c.x().shape());
  return {dropout(c.x(), ratio), kept};
}

Node folded(Converter& c, Node (*combine)(const Operand&, const Operand&)) {
  const Nodes all = c.all();
  return std::accumulate(all.begin() + 1, all.end(), all[0], combine);
}

}  // namespace

Converters elementwise_converters() {
  Converters table = {
      {"Identity", [](Converter& c) -> Nodes { return {c.x()}; }},
      {"Div", convert_div},
      {"Mod",
       [](Converter& c) -> Nodes {
         return {c.flag("fmod") ? truncated_remainder(c.x(0), c.x(1)) : c.x(0) % c.x(1)};
       }},
      {"Pow", convert_pow},
      {"Clip", convert_clip},
      {"Cast", [](Converter& c) { return convert_cast(c, c.dtype("to", DType::f32)); }},
      {"CastLike", [](Converter& c) { return convert_cast(c, c.x(1).dtype()); }},
      {"Sum", [](Converter& c) -> Nodes { return {folded(c, add)}; }},
      {"Mean", [](Converter& c) -> Nodes { return {folded(c, add) / c.count()}; }},
      {"Max", [](Converter& c) -> Nodes { return {folded(c, maximum)}; }},
      {"Min", [](Converter& c) -> Nodes { return {folded(c, minimum)}; }},
      {"IsInf", convert_is_inf},
      {"Gelu", convert_gelu},
      {"Mish", [](Converter& c) -> Nodes { return {mish(c.x())}; }},
      {"Elu", [](Converter& c) -> Nodes { return {elu(c.x(), c.real("alpha", 1))}; }},
      {"Celu",
       [](Converter& c) -> Nodes {
         return {elu(c.x() / c.real("alpha", 1)) * c.real("alpha", 1)};
       }},
      {"Selu",
       [](Converter& c) -> Nodes {
         return {elu(c.x(), c.real("alpha", 1.6732632423543772)) *
                 c.real("gamma", 1.0507009873554805)};
       }},
      {"LeakyRelu",
       [](Converter& c) -> Nodes { return {leaky_relu(c.x(), c.real("alpha", 0.01))}; }},
      {"PRelu", [](Converter& c) -> Nodes { return {where(c.x() < 0, c.x() * c.x(1), c.x())}; }},
      {"ThresholdedRelu",
       [](Converter& c) -> Nodes { return {where(c.x() > c.real("alpha", 1), c.x(), 0)}; }},
      {"HardSigmoid",
       [](Converter& c) -> Nodes {
         return {clip(c.x() * c.real("alpha", 0.2) + c.real("beta", 0.5), 0, 1)};
       }},
      {"Shrink", convert_shrink},
      {"Dropout", convert_dropout},
  };
  for (const auto& [theirs, ours] : kSameOps) {
    table.emplace(theirs,
                  [op = find_op(ours)](Converter& c) { return make_nodes(c.graph, *op, c.all()); });
  }
  return table;
}

}  // namespace lazygrad::onnx
