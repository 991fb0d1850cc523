#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

constexpr int64_t kMaxUnrolledNodes = 50'000;

Nodes unrolled(const Graph& graph, const NodeData& scan, const Nodes& operands, int64_t length) {
  const ScanParts parts(scan);
  Nodes carry = parts.carry(operands);
  std::vector<Nodes> ys(scan.results.size() - parts.carries, Nodes(length));
  for (int64_t done = 0; done < length; ++done) {
    const int64_t step = parts.reverse ? length - 1 - done : done;
    for (const Node& x : parts.xs(operands)) carry.push_back(select(x, 0, step));
    const Nodes results =
        inline_region(graph, scan.regions[0], joined(std::move(carry), parts.captures(operands)));
    carry = parts.carry(results);
    for (size_t i = 0; i < ys.size(); ++i) ys[i][step] = results[parts.carries + i];
  }
  for (const Nodes& steps : ys) carry.push_back(stack(steps, 0));
  return carry;
}

}  // namespace

Nodes unroll_scans(const Graph& graph, const Values& roots) {
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (!node->is("scan")) return {};
    const int64_t length = ScanParts(*node).xs(operands)[0].shape()[0].size();
    const std::vector<NodePtr> body = topological_order(node->regions[0].results);
    // The host would have to take part in every step.
    const bool has_control = std::ranges::any_of(
        body, [](const NodePtr& part) { return part->is("call") || !part->regions.empty(); });
    if (length == 0 || has_control || length > kMaxUnrolledNodes / (std::ssize(body) + 1))
      return {};
    const int64_t first_id = next_node_id(graph);
    const Nodes results = unrolled(graph, *node, operands, length);
    if (node->pin != kNoPin) attribute_to(*node, results, first_id, node->is_backward);
    return results;
  };
  return rewrite(graph, roots, rule, {.into_regions = true});
}

}  // namespace lazygrad
