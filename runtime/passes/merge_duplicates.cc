#include "lazygrad/graph/build.h"
#include "lazygrad/graph/duplicates.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {

Nodes merge_duplicates(const Graph& graph, const Values& roots) {
  Duplicates duplicates;
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    NodePtr* const first = duplicates.first_like(*node, to_values(operands));
    if (first == nullptr) return {};
    if (*first != nullptr) return to_nodes(graph, results_of(*first));
    Nodes results = with_operands(graph, node, operands);
    *first = results[0].value().node;
    return results;
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
