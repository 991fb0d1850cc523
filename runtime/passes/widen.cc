#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

// A row may get all the updates, one after another, and a running f32 sum drifts.
bool is_long_scatter(const NodeData& node) {
  if (!node.is("index_add") || !is_float(node.dtype()) || node.dtype() == DType::f64) return false;
  const GatherSizes sizes(node);
  return sizes.picks > std::max<int64_t>(1 << 14, sizes.size);
}

}  // namespace

Nodes widen(const Graph& graph, const Values& roots) {
  return rewrite(graph, roots, [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (is_long_scatter(*node)) {
      const Nodes wide = {cast(operands[0], DType::f64), operands[1],
                          cast(operands[2], DType::f64)};
      return {cast(Call{*node, graph}.again(wide), node->dtype())};
    }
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
