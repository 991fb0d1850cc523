#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {

Nodes expand_composites(const Graph& graph, const Values& roots,
                        const std::function<bool(const NodePtr&)>& keep) {
  Rule rule;
  rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (node->op->identity) return {operands[0]};
    if (is_reduction(*node) && node->get("keep_dims") == 0) {
      const Node kept = Call{*node, graph}.again(operands, {{"keep_dims", int64_t{1}}});
      return {reshape(kept, node->shape())};
    }
    if (node->op->expand == nullptr || keep(node)) return {};
    const int64_t first_id = next_node_id(graph);
    Nodes results = expand(graph, *node, operands);
    if (const absl::Status error = first_error(results); !error.ok())
      return {Node(in_context(describe(*node), error))};
    attribute_to(*node, results, first_id, node->is_backward);
    return rewrite(graph, to_values(results), rule, {.first_id = first_id, .into_regions = true});
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
