// The parts that op records share.
#pragma once

#include <limits>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/ops/ops.h"
#include "lazygrad/ops/table.h"

namespace lazygrad {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

using In = std::span<const Tensor>;
using Out = std::span<Tensor>;

// Shape rules of elementwise ops, by the dtypes that they take.
Types any_elementwise(Inference& in);
Types number_elementwise(Inference& in);
Types float_elementwise(Inference& in);
Types bool_elementwise(Inference& in);
Types comparison(Inference& in);

// Reference kernels from a function on elements: of doubles, or of doubles and of integers.
absl::Status broadcast_all(In x, const Shape& shape, std::vector<Tensor>& dense);

template <auto f, class T>
absl::Status map_elements(In operands, Tensor& result) {
  std::vector<Tensor> x;
  LG_RETURN_IF_ERROR(broadcast_all(operands, result.shape(), x));
  const T *a = x.front().data<const T>().data(), *b = x.back().data<const T>().data();
  const auto at = [&](int64_t i) {
    if constexpr (std::is_invocable_v<decltype(f), T>) {
      return f(a[i]);
    } else {
      return f(a[i], b[i]);
    }
  };
  using Result = std::conditional_t<std::is_floating_point_v<decltype(at(0))>, double, int64_t>;
  Result* const y = result.data<Result>().data();
  for (int64_t i = 0; i < result.size(); ++i) y[i] = at(i);
  return absl::OkStatus();
}

template <auto f>
absl::Status float_kernel(const NodeData&, In x, Out y) {
  return map_elements<f, double>(x, y[0]);
}

template <auto f>
absl::Status number_kernel(const NodeData&, In x, Out y) {
  return is_float(x[0].dtype()) ? map_elements<f, double>(x, y[0])
                                : map_elements<f, int64_t>(x, y[0]);
}

// The record of an elementwise function of floats: a primitive, or a composite.
using RuleFunction = Nodes (*)(const Call& c);
template <auto f>
constexpr Op float_primitive(std::string_view name, std::string_view doc, RuleFunction reverse) {
  return {.name = name,
          .doc = doc,
          .operands = std::is_invocable_v<decltype(f), double> ? 1 : 2,
          .shape = float_elementwise,
          .elementwise = true,
          .kernel = float_kernel<f>,
          .reverse = reverse};
}
constexpr Op float_composite(std::string_view name, std::string_view doc, RuleFunction expand,
                             RuleFunction reverse = nullptr, AttributeSpec attribute = {}) {
  return {.name = name,
          .doc = doc,
          .attributes = {attribute},
          .shape = float_elementwise,
          .elementwise = true,
          .expand = expand,
          .reverse = reverse};
}

// Calls f with a zero of the type that a reference kernel's tensor holds.
template <class F>
absl::Status visit_widened(const Tensor& tensor, F&& f) {
  return is_float(tensor.dtype()) ? f(double{}) : f(int64_t{});
}

inline constexpr AttributeSpec kAxis = {"axis", Kind::integer}, kShape = {"shape", Kind::shape},
                               kStrides = {"strides", Kind::integers};

// For expansions.
int64_t wrap_axis(int64_t axis, int rank);  // One out of range is left for the op to refuse.
std::string axes_fault(const Ints& axes, int rank);
Node count_along(const Node& x, int axis);  // 0, 1, 2, ... along that axis, to broadcast with x.
Node number_like(const Node& x, const Operand& number);
Node sum_to(const Node& x, const Shape& shape);  // Undoes broadcasting.
std::optional<double> scalar_constant(const Value& value);
inline constexpr ReduceOptions kKeepDims = {.keep_dims = true};

// For reductions, whose first attributes are these.
inline constexpr AttributeSpec kAxes = {"axes", Kind::integers},
                               kKeep = {"keep_dims", Kind::integer};
Node reduce(const Op& op, const Operand& x, const Axes& axes, bool keep_dims, Attributes rest = {});
Operand accumulated(const Operand& x);  // Integers as i64.
Types reduced_type(Inference& in);
Types reduced_floats(Inference& in);
Shape reduced_shape(const Shape& shape, const Ints& axes, bool keep_dims);
Dim reduced_count(const Shape& shape, const Ints& axes);
Node with_kept_dims(const Call& c, const Node& result);  // So that it broadcasts with the operand.
Node as_result(const Call& c, const Node& kept);         // And back.

// For batching rules.
Ints after_batch(Ints axes);
Node batched_operand(const Call& c, int operand);  // Broadcast along the batch, unless it has it.
Nodes batched_operands(const Call& c);
Node batched_to_rank(const Node& x, int rank);  // With axes of size 1 after the batch.
Node batch_all_operands(const Call& c);         // For ops that take leading axes as they come.
Node batch_along_axes(const Call& c);           // For ops with an attribute "axes".
Node batch_along_axis(const Call& c);           // For ops with an attribute "axis".

}  // namespace lazygrad
