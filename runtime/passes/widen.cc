#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {

Nodes widen(const Graph& graph, const Values& roots) {
  return rewrite(graph, roots, [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    const bool has_half = std::any_of(operands.begin(), operands.end(),
                                      [](const Node& x) { return is_half(x.dtype()); });
    if (!has_half || node->op->moves_data) return {};
    const auto as_it_is = [](const Call& c) {
      return remake(c.graph, c.node, c.x, c.node.attributes, {});
    };
    return apply_widened(as_it_is, {*node, graph, operands});
  });
}

}  // namespace lazygrad
