#include "lazygrad/graph/build.h"
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/flops.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

constexpr int64_t kMaxElementsPerNode = 1 << 16, kMaxElementsInAll = 1 << 23;

}  // namespace

Nodes fold_constants(const Graph& graph, const Values& roots) {
  int64_t budget = kMaxElementsInAll;
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    // A broadcast is free as it is.
    if (!has_reference_kernel(*node->op) || node->op == &kConstant || node->is("broadcast_to"))
      return {};
    std::vector<Tensor> constants;
    int64_t largest = node->shape().count().size();
    for (const Node& operand : operands) {
      const Tensor* constant = constant_of(operand.value());
      if (constant == nullptr) return {};
      constants.push_back(*constant);
      largest = std::max(largest, constant->size());
    }
    if (largest > std::min(kMaxElementsPerNode, budget)) return {};
    const int64_t work =
        node->is("contract") ? static_cast<int64_t>(FlopCounter{graph}.of(*node)) / 8 : 0;
    if (work > budget) return {};
    budget -= std::max(largest, work);
    // A failure is left for the run, which may not reach it.
    const absl::StatusOr<std::vector<Tensor>> values = evaluate(*node, constants);
    Nodes results;
    for (const Tensor& value : values.value_or(std::vector<Tensor>())) {
      results.push_back(constant_node(graph, value.dense(), node->source));
    }
    return results;
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
