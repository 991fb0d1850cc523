#include "lazygrad/ops/rules.h"

#include <algorithm>

namespace lazygrad {

constinit const Axes all_axes{Axes::All{}};

Ints Axes::resolve(int rank) const {
  if (is_all_) return count_up(0, rank);
  Ints axes = axes_;
  for (int64_t& axis : axes) axis = wrap_axis(axis, rank);
  std::sort(axes.begin(), axes.end());
  return axes;
}

Types any_elementwise(Inference& in) {
  in.same_dtypes();
  Shape shape = in.shape(0);
  for (int i = 1; i < std::ssize(in.node.operands); ++i) shape = in.broadcast(shape, in.shape(i));
  return {{in.dtype(0), std::move(shape)}};
}

Types number_elementwise(Inference& in) {
  Types types = any_elementwise(in);
  return in.dtype(0) == DType::boolean ? in.fail("needs numbers, not bool; cast first") : types;
}

Types float_elementwise(Inference& in) {
  Types types = any_elementwise(in);
  in.is_float(0);
  return types;
}

Types bool_elementwise(Inference& in) {
  if (in.dtype(0) != DType::boolean)
    return in.fail("needs bool, not ", in.dtype(0), "; cast first");
  return any_elementwise(in);
}

Types comparison(Inference& in) { return {{DType::boolean, any_elementwise(in)[0].shape}}; }

absl::Status broadcast_all(In x, const Shape& shape, std::vector<Tensor>& dense) {
  for (const Tensor& operand : x) {
    dense.push_back(operand.viewed(operand.layout().broadcast(shape.sizes())).dense());
    LG_RETURN_IF_ERROR(dense.back().status());
  }
  return absl::OkStatus();
}

Around::Around(const Shape& shape, int axis)
    : outer(shape.part(0, axis).count().size()),
      size(shape[axis].size()),
      inner(shape.part(axis + 1, shape.rank()).count().size()) {}

int64_t wrap_axis(int64_t axis, int rank) { return axis < 0 && axis >= -rank ? axis + rank : axis; }

std::string axes_fault(const Ints& axes, int rank) {
  NodeData unused;
  Inference in(unused);
  in.has_axes(axes, rank);
  return in.failure;
}

Node count_along(const Node& x, int axis) {
  return reshape(arange(x.graph(), x.shape()[axis]), ones_but(x.rank(), axis, x.shape()[axis]));
}

Node number_like(const Node& x, const Operand& number) { return x.ok() ? number.as(x) : x; }

Node sum_to(const Node& x, const Shape& shape) {
  const int added = x.rank() - shape.rank();
  Ints axes = count_up(0, added);
  for (int axis = 0; axis < shape.rank() && added >= 0; ++axis) {
    if (shape[axis] == 1 && x.shape()[added + axis] != 1) axes.push_back(added + axis);
  }
  // Reshaping also gives back the operand's own names for sizes that are only assumed equal.
  return reshape(axes.empty() ? x : reduce_sum(x, axes, kKeepDims), shape);
}

std::optional<double> scalar_constant(const Value& value) {
  const Tensor* constant = constant_of(value);
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  return constant->item<double>();
}

Ints after_batch(Ints axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

Node batched_operand(const Call& c, int operand) {
  const Node& x = c.x[operand];
  return c.batched[operand] ? x : broadcast_to(x, join({c.batch}, x.shape()));
}

Node batched_to_rank(const Node& x, int rank) {
  return unsqueeze(x, count_up(1, rank + 2 - x.rank()));
}

Nodes batched_operands(const Call& c) {
  Nodes operands;
  for (int i = 0; i < std::ssize(c.x); ++i) operands.push_back(batched_operand(c, i));
  return operands;
}

Node batch_all_operands(const Call& c) { return c.again(batched_operands(c)); }

Node batch_along_axes(const Call& c) {
  return c.again(c.x, {{"axes", after_batch(c.get<Ints>("axes"))}});
}

Node batch_along_axis(const Call& c) {
  return c.again(batched_operands(c), {{"axis", c.get("axis") + 1}});
}

}  // namespace lazygrad
