#include "lazygrad/graph/evaluate.h"

#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"

namespace lazygrad {
namespace {

DType widened(DType dtype) { return is_float(dtype) ? DType::f64 : DType::i64; }

template <class T>
void place(const NodeData& node, std::span<const Tensor> x, Tensor& y) {
  const std::span<T> out = y.data<T>();
  const bool accumulates = !node.op->moves_data;  // Storing instead keeps the sign of a zero.
  const std::vector<Layout> places = node.op->placements(node, y.layout());
  for (size_t i = 0; i < x.size(); ++i) {
    const T* next = x[i].data<T>().data();
    for_each_offset(places[i], [&](int64_t at) {
      out[at] = accumulates ? out[at] + *next : *next;
      ++next;
    });
  }
}

absl::Status run_widened(const NodeData& node, std::span<const Tensor> x, std::span<Tensor> y) {
  if (node.op->kernel != nullptr) return node.op->kernel(node, x, y);
  if (node.op->placements == nullptr) return absl::UnimplementedError("has no reference kernel");
  is_float(node.dtype()) ? place<double>(node, x, y[0]) : place<int64_t>(node, x, y[0]);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> evaluate_unnamed(const NodeData& node,
                                                     std::span<const Tensor> operands) {
  std::vector<Tensor> x, y;
  if (node.op == &kConstant) return std::vector{node.get<Tensor>("value")};
  if (node.op->view != nullptr) {
    const Tensor operand = operands[0].dense();
    LG_RETURN_IF_ERROR(operand.status());
    y.push_back(operand.viewed(node.op->view(node, operand.layout()).value_or(Layout())));
    return y;
  }
  for (const Tensor& operand : operands) {
    LG_RETURN_IF_ERROR(x.emplace_back(operand.to(widened(operand.dtype()))).status());
  }
  for (const Type& type : node.results) {
    LG_RETURN_IF_ERROR(y.emplace_back(Tensor::zeros(type.shape, widened(type.dtype))).status());
  }
  LG_RETURN_IF_ERROR(run_widened(node, x, y));
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = y[i].to(node.results[i].dtype);
    LG_RETURN_IF_ERROR(y[i].status());
  }
  return y;
}

absl::Status run_error(const NodeData& node, const absl::Status& cause) {
  // A check's message names the op that it guards.
  if (!node.is("check")) return in_context(describe(node), cause);
  return node.source.file != nullptr ? in_context(node.source, cause) : cause;
}

}  // namespace

bool has_reference_kernel(const Op& op) {
  return op.kernel != nullptr || op.view != nullptr || op.placements != nullptr ||
         &op == &kConstant;
}

bool is_given(const NodeData& node) {
  return node.operands.empty() && !has_reference_kernel(*node.op);
}

bool is_leaf(const NodeData& node) { return is_given(node) || node.op == &kConstant; }

absl::StatusOr<std::vector<Tensor>> evaluate(const NodeData& node,
                                             std::span<const Tensor> operands) {
  auto results = evaluate_unnamed(node, operands);
  if (results.ok()) return results;
  return run_error(node, results.status());
}

absl::StatusOr<std::vector<Tensor>> evaluate(const Region& region,
                                             std::span<const Tensor> arguments) {
  const std::vector<NodePtr> order = topological_order(region.results);
  NodeMap<int64_t> readers;
  for (const NodePtr& node : order) {
    for (const Value& operand : node->operands) ++readers[operand.node.get()];
  }
  for (const Value& result : region.results) ++readers[result.node.get()];
  NodeMap<std::vector<Tensor>> known;
  for (size_t i = 0; i < arguments.size(); ++i)
    known[region.parameters[i].node.get()] = {arguments[i]};
  const auto take = [&](const Values& values) {
    std::vector<Tensor> tensors;
    for (const auto& [node, index] : values) {
      tensors.push_back(known[node.get()][index]);
      if (--readers[node.get()] == 0) known.erase(node.get());
    }
    return tensors;
  };
  for (const NodePtr& node : order) {
    if (known.contains(node.get())) continue;
    LG_ASSIGN_OR_RETURN(std::vector<Tensor> results, evaluate(*node, take(node->operands)));
    known[node.get()] = std::move(results);
  }
  return take(region.results);
}

std::string position_of(int64_t flat, const Shape& shape) {
  Ints index = shape.sizes();
  for (int axis = shape.rank(); axis-- > 0;) {
    const int64_t size = index[axis];
    index[axis] = flat % size;
    flat /= size;
  }
  return str(Shape(index));
}

}  // namespace lazygrad
