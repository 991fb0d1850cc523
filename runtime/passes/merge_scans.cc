#include <map>

#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

// Scans with the same key run the same recurrence on the same operands.
std::pair<Values, bool> recurrence_of(const NodeData& scan) {
  const ScanParts parts(scan);
  const Region& body = scan.regions[0];
  return {joined(joined(scan.operands, body.parameters), parts.carry(body.results)), parts.reverse};
}

struct Merged {
  Values ys;
  ValueMap<size_t> places;
  Nodes results;
};

}  // namespace

Nodes merge_scans(const Graph& graph, const Values& roots) {
  if (!has_regions(roots)) return to_nodes(graph, roots);
  absl::flat_hash_map<std::pair<Values, bool>, Merged> loops;
  for (const NodePtr& node : topological_order(roots)) {
    if (!node->is("scan")) continue;
    Merged& merged = loops[recurrence_of(*node)];
    for (const Value& y : ScanParts(*node).ys(node->regions[0].results)) {
      if (merged.places.try_emplace(y, merged.ys.size()).second) merged.ys.push_back(y);
    }
  }
  return rewrite(graph, roots, [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (!node->is("scan")) return {};
    const ScanParts parts(*node);
    const Region& body = node->regions[0];
    Merged& merged = loops[recurrence_of(*node)];
    if (merged.results.empty()) {
      Nodes inner = merge_scans(graph, joined(parts.carry(body.results), merged.ys));
      if (!first_error(inner).ok()) return inner;
      merged.results =
          remake(graph, *node, operands, node->attributes, {{body.parameters, to_values(inner)}});
    }
    if (!merged.results[0].ok()) return merged.results;
    Nodes results = parts.carry(merged.results);
    for (const Value& y : parts.ys(body.results))
      results.push_back(merged.results[parts.carries + merged.places[y]]);
    return results;
  });
}

}  // namespace lazygrad
