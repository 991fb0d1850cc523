#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

constexpr Op kContractAdd = {
    .name = "contract_add",
    .operands = 3,
    .attributes =
        {{{"a", Kind::integers}, {"b", Kind::integers}, {"result", Kind::integers}, kShape}},
    .shape = [](Inference& in) -> Types { return {{in.dtype(0), in.node.get<Shape>("shape")}}; },
};

}  // namespace

Nodes absorb_addends(const Graph& graph, const Values& roots) {
  const std::vector<NodePtr> order = topological_order(roots);
  if (std::none_of(order.begin(), order.end(),
                   [](const NodePtr& node) { return node->is("contract"); }))
    return to_nodes(graph, roots);
  ValueMap<int> users = count_users(order, roots);
  return rewrite(graph, roots, [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    // The second operand is usually the newer, which then keeps its place in the order.
    for (int i = 1; i >= 0 && node->is("add"); --i) {
      const NodeData& product = *operands[i].value().node;
      if (!product.is("contract") || users[node->operands[i]] != 1 ||
          product.shape() != node->shape())
        continue;
      Nodes sum = make_nodes(
          graph, kContractAdd, joined(to_nodes(graph, product.operands), {operands[1 - i]}),
          joined<Attribute>(product.attributes, {product.shape()}), {}, product.source);
      sum[0].value().node->is_backward = product.is_backward;
      return sum;
    }
    return {};
  });
}

}  // namespace lazygrad
