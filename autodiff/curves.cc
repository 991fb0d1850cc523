#include "lazygrad/autodiff/curves.h"

#include "lazygrad/autodiff/reverse.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

// Where a mask meets an infinite slope, the two modes disagree on NaN. These ops have neither.
constexpr std::array kSmooth = {"add",  "subtract", "multiply", "divide",  "negative",  "square",
                                "sin",  "cos",      "tanh",     "sigmoid", "softplus",  "silu",
                                "gelu", "mish",     "exp",      "erf",     "derivative"};

bool is_product(const NodeData& node) {
  return node.is("linear") || node.is("matmul") || node.is("contract");
}

// Whether each row of the result reads only that row of this operand, and smoothly.
bool keeps_rows(const NodeData& node, size_t operand) {
  const Shape &from = node.operands[operand].shape(), &to = node.shape();
  if (to.rank() == 0 || from[0] != to[0]) return false;
  if (node.is("reshape")) return true;
  if (node.is("slice")) return node.get<Ints>("strides")[0] == 1;
  if (from.rank() != to.rank()) return false;
  if (!is_product(node))
    return std::ranges::count(kSmooth, node.op->name) > 0 && (operand == 0 || !node.is("divide"));
  if (operand != 0 || to.rank() < 2) return false;
  return !node.is("contract") || labels_of(node).a[0] == labels_of(node).result[0];
}

}  // namespace

bool is_curve(const Node& u, const Node& x) {
  if (x.rank() == 0 || x.shape().count() != x.shape()[0] || is_half(x.dtype())) return false;
  const std::vector<NodePtr> order = topological_order({u.value()}, x.value().node->id + 1);
  const ValueSet active = active_values(order, {x.value()});
  bool has_product = false;
  for (const NodePtr& node : order) {
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (!active.contains(node->operands[i])) continue;
      if (!keeps_rows(*node, i)) return false;
      has_product = has_product || is_product(*node);
    }
  }
  return has_product;
}

}  // namespace lazygrad
