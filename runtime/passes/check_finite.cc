#include <cmath>

#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

bool is_written_infinity(const NodeData& node) {
  if (node.is("full")) return std::isinf(node.get<double>("value"));
  if (node.op != &kConstant || !is_float(node.dtype())) return false;
  const std::vector<double> values = node.get<Tensor>("value").to_vector<double>();
  return std::any_of(values.begin(), values.end(), [](double x) { return std::isinf(x); });
}

}  // namespace

// A node's users wait for its check, so the one that fails is the first bad one.
Nodes check_finite(const Graph& graph, const Values& roots) {
  // An infinity written as a constant is a mask. It may be moved, shifted and scaled, but NaN is
  // still wrong.
  ValueSet masked;
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    const bool carries_mask = node->op->moves_data || node->is("add") || node->is("subtract") ||
                              node->is("multiply") || node->is("divide") || node->is("log_softmax");
    const bool is_masked =
        is_written_infinity(*node) ||
        (carries_mask && std::any_of(operands.begin(), operands.end(),
                                     [&](const Node& x) { return masked.contains(x.value()); }));
    const bool is_given = node->op == &kInput || node->op == &kVariable;
    const std::string what =
        is_given ? str(node->op->name, " '", node->get<std::string>("name"), "'")
                 : str(node->op->name, node->is_backward ? " (in the backward pass)" : "");
    Nodes results = with_operands(graph, node, operands);
    for (Node& y : results) {
      if (!y.ok() || !is_float(y.dtype())) continue;
      if (is_given || !operands.empty()) {
        y = check({y, node->source}, is_masked ? equal(y, y) : is_finite(y),
                  what + " is not finite");
      }
      if (is_masked) masked.insert(y.value());
    }
    return results;
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
