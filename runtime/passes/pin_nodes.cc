#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {

Nodes pin_nodes(const Graph& graph, const Values& roots,
                const std::function<int16_t(const std::string& name)>& pin_of) {
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    for (const Value& result : operands.empty() ? Values() : results_of(node)) {
      const int16_t pin = pin_of(Node(graph, result).name());
      if (pin == kNoPin) continue;
      // A copy, since other sessions share the node.
      const Nodes copy = remake(graph, *node, operands, node->attributes, node->regions);
      if (copy[0].ok()) copy[0].value().node->pin = pin;
      return copy;
    }
    return {};
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
