#include <cmath>

#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {

Nodes saturate_casts(const Graph& graph, const Values& roots) {
  return rewrite(graph, roots, [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (!node->is("cast") || !is_float(operands[0].dtype()) || !is_integer(node->dtype()))
      return {};
    const int64_t first_id = next_node_id(graph);
    const auto bound = [&](double infinity) { return Tensor::scalar(infinity).to(node->dtype()); };
    const Tensor least = bound(-kInfinity), most = bound(kInfinity);
    const Node x = is_half(operands[0].dtype()) ? cast(operands[0], DType::f32) : operands[0];
    const Node is_low = x <= least.item<double>(), is_high = x >= most.item<double>() + 1;
    const Node within =
        where(logical_and(x > least.item<double>(), x < most.item<double>() + 1), x, 0);
    const Node y = where(is_low, graph.constant(least),
                         where(is_high, graph.constant(most), cast(within, node->dtype())));
    attribute_to(*node, {y}, first_id, node->is_backward);
    return {y};
  });
}

}  // namespace lazygrad
