// Visiting and rewriting the nodes under some values, without recursing on a graph's depth.
#pragma once

#include <functional>

#include "lazygrad/graph/op.h"

namespace lazygrad {

// The nodes that `roots` need, operands first, leaving out those older than first_id.
std::vector<NodePtr> topological_order(const Values& roots, int64_t first_id = 0);

// The same, as if each use of a value were one of what `redirect` gives for it.
using Redirect = std::function<const Value&(const Value&)>;
std::vector<NodePtr> topological_order(const Values& roots, const Redirect& redirect);

// The same, with the nodes of each region before the node that owns it.
std::vector<NodePtr> topological_order_with_regions(const Values& roots);

bool has_regions(const Values& roots);  // Anywhere under them.

// Gives what replaces a node, from its operands' replacements. Giving nothing keeps the node, on
// those operands.
using Rule = std::function<Nodes(const NodePtr& node, const Nodes& operands)>;

struct RewriteOptions {
  int64_t first_id = 0;  // Older nodes stay as they are.
  bool into_regions = false;
  Values from = {};  // Each of these becomes its partner in `to`; what it needs is not visited.
  Nodes to = {};
};

// The replacements of `roots`. On failure they all hold the error.
Nodes rewrite(const Graph& graph, const Values& roots, const Rule& rule,
              const RewriteOptions& options = {});

// `node` on these operands: itself, if they are the ones that it has.
Nodes with_operands(const Graph& graph, const NodePtr& node, const Nodes& operands);

// The region's results, with `arguments` in place of its parameters.
Nodes inline_region(const Graph& graph, const Region& region, const Nodes& arguments);

// `roots` as a function of `inputs`.
absl::StatusOr<Region> cut_out(const Graph& graph, const Values& inputs, const Values& roots);

// Makes a region of the nodes built since first_id. What they use from before becomes further
// parameters, whose arguments are `captures`. With `hoist`, so does all that needs no parameter.
struct Closure {
  Region region;
  Nodes captures;
};
absl::StatusOr<Closure> close_region(const Graph& graph, const Nodes& parameters,
                                     const Nodes& results, int64_t first_id, bool hoist = false);

}  // namespace lazygrad
