#include "lazygrad/runtime/flops.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/internal.h"

namespace lazygrad {

double FlopCounter::elements(const Shape& shape) const {
  return static_cast<double>(shape.count().substitute(sizes).size());
}

double FlopCounter::of(const NodeData& node) const {
  if (node.is("scan"))
    return elements({ScanParts(node).xs(node.operands)[0].shape()[0]}) *
           of_all(node.regions[0].results);
  if (node.is("cond"))
    return std::max(of_all(node.regions[0].results), of_all(node.regions[1].results));
  if (node.op->expand != nullptr) {
    const int64_t first_id = next_node_id(graph);
    const Nodes expansion = expand(graph, node, to_nodes(graph, node.operands));
    return first_error(expansion).ok() ? of_all(to_values(expansion), first_id) : 0;
  }
  if (node.op->moves_data || node.operands.empty() || !is_float(node.dtype())) return 0;
  if (!node.is("contract"))
    return products_only ? 0
                         : std::max(elements(node.shape()), elements(node.operands.back().shape()));
  const Labels labels = labels_of(node);
  Dim depth = 1;
  for (size_t i = 0; i < labels.a.size(); ++i) {
    if (index_of(labels.result, labels.a[i]) < 0)
      depth = depth * node.operands[0].shape().dims()[i];
  }
  return 2 * elements({depth}) * elements(node.shape());
}

double FlopCounter::of_all(const Values& roots, int64_t first_id) const {
  double total = 0;
  for (const NodePtr& node : topological_order(roots, first_id)) total += of(*node);
  return total;
}

}  // namespace lazygrad
