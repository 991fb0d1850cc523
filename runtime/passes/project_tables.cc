// With few rows in a table and many lookups, as in a model of characters, multiplying the table and
// then looking rows up is less work than the other way round. The same holds for the gradients,
// whose terms are then summed first: with an infinite weight, one may be infinite and not NaN.
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

// With shorter rows, moving a result costs as much as computing it.
constexpr int64_t kLeastLookupsPerRow = 4, kLeastRowLength = 16;

bool is_worth_projecting(const NodeData& node, std::string_view op) {
  if (!node.is(op) || is_row_lookup(node) || node.axis() != 0 || !is_float(node.dtype()) ||
      is_half(node.dtype()))
    return false;
  const GatherSizes sizes(node);
  return sizes.size > 0 && sizes.picks >= kLeastLookupsPerRow * sizes.size &&
         sizes.inner >= kLeastRowLength;
}

// Those of `labels` that are among `set`, or that are not.
Ints filtered(Ints labels, const Ints& set, bool are_among) {
  std::erase_if(labels, [&](int64_t label) { return (index_of(set, label) >= 0) != are_among; });
  return labels;
}

bool overlap(const Ints& a, const Ints& b) { return !filtered(a, b, true).empty(); }

Node rearranged(const Node& x, const Ints& from, Ints to) {
  for (int64_t& label : to) label = index_of(from, label);
  return std::ranges::is_sorted(to) ? x : permute(x, to);
}

// A product's operand.
struct Factor {
  Node x;
  Ints labels;
};

std::pair<Factor, Factor> factors_of(const NodeData& product, const Nodes& operands, int first) {
  const Labels labels = labels_of(product);
  const Factor both[] = {{operands[0], labels.a}, {operands[1], labels.b}};
  return {both[first], both[1 - first]};
}

// The indices of a gather or an index_add, whose axes have the first of a product's `labels`.
class Lookups {
 public:
  Lookups(const Call& lookup, const NodeData& product, const Ints& labels)
      : table(lookup.x[0]),
        axes(part_of(labels, 0, lookup.x[1].rank())),
        row_({unused_label(product)}),
        rows_(table.shape()[0].size()),
        indices_(resolved_indices(lookup.node, lookup.x[1])) {}

  // The labels of a value that has a table's rows in place of the indices' axes.
  Ints by_row(const Ints& labels) const { return joined(row_, filtered(labels, axes, false)); }

  Node look_up(const Node& rows, const Ints& result) const {
    const Ints order = filtered(result, axes, true);
    return rearranged(look_up_rows(rows, rearranged(indices_, axes, order)),
                      joined(order, filtered(result, axes, false)), result);
  }

  Node sum_by_row(const Factor& terms) const {
    const Ints order = filtered(terms.labels, axes, true);
    return sum_into_rows(
        rearranged(terms.x, terms.labels, joined(order, filtered(terms.labels, axes, false))),
        rearranged(indices_, axes, order), rows_);
  }

  // Rows that are never looked up take no part, whatever they hold.
  Node without_unused(const Node& rows) const {
    const Node uses =
        sum_into_rows(broadcast_to(number_like(rows, 1), indices_.shape()), indices_, rows_);
    return where(equal(reshape(uses, ones_but(rows.rank(), 0, rows_)), 0), 0, rows);
  }

  const Node table;
  const Ints axes;

 private:
  const Ints row_;
  const int64_t rows_;
  const Node indices_;
};

// Each of these gives an unset node where it does not apply.

Node project_gathered(const Call& c, int side) {
  const NodeData& lookup = *c.x[side].value().node;
  if (!is_worth_projecting(lookup, "gather")) return {};
  const auto [gathered, other] = factors_of(c.node, c.x, side);
  const Ints result = labels_of(c.node).result;
  const Lookups lookups({lookup, c.graph, to_nodes(c.graph, lookup.operands)}, c.node,
                        gathered.labels);
  const Ints table = lookups.by_row(gathered.labels);
  if (!overlap(other.labels, lookups.axes)) {
    return lookups.look_up(
        contract(lookups.table, other.x, {table, other.labels, lookups.by_row(result)}), result);
  }
  if (overlap(result, lookups.axes)) return {};
  return contract(lookups.without_unused(lookups.table), lookups.sum_by_row(other),
                  {table, lookups.by_row(other.labels), result});
}

Node project_scattered(const Call& c, int side) {
  const NodeData& product = *c.x[2].value().node;
  const auto [terms, other] = factors_of(product, to_nodes(c.graph, product.operands), side);
  const Ints result = labels_of(product).result;
  const Lookups lookups(c, product, result);
  if (overlap(other.labels, lookups.axes)) return {};
  return lookups.table + lookups.without_unused(contract(
                             lookups.sum_by_row(terms), other.x,
                             {lookups.by_row(terms.labels), other.labels, lookups.by_row(result)}));
}

// A bias goes into the projected table too.
Node add_before_lookup(const Call& c, int side) {
  const NodeData& lookup = *c.x[side].value().node;
  if (!is_row_lookup(lookup) || lookup.shape() != c.node.shape()) return {};
  const Nodes from = to_nodes(c.graph, lookup.operands);
  const Node& bias = c.x[1 - side];
  const int extra = std::max(bias.rank() - from[0].rank() + 1, 0);
  if (bias.shape().part(0, extra).count() != 1) return {};
  return look_up_rows(from[0] + reshape(bias, bias.shape().part(extra, bias.rank())), from[1]);
}

}  // namespace

Nodes project_tables(const Graph& graph, const Values& roots) {
  const std::vector<NodePtr> order = topological_order(roots);
  if (std::ranges::none_of(
          order, [](const NodePtr& node) { return is_worth_projecting(*node, "gather"); }))
    return to_nodes(graph, roots);
  ValueMap<int> users = count_users(order, roots);
  const Rule rule = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    const Call c{*node, graph, operands};
    Node better;
    for (int side = 0; side < 2 && !better.is_set(); ++side) {
      if (node->is("contract")) better = project_gathered(c, side);
      if (node->is("add") && users[node->operands[side]] == 1) better = add_before_lookup(c, side);
      if (node->is_backward && is_worth_projecting(*node, "index_add") &&
          operands[2].value().node->is("contract") && users[node->operands[2]] == 1)
        better = project_scattered(c, side);
    }
    return better.is_set() ? Nodes{better} : Nodes();
  };
  const Nodes projected = rewrite(graph, roots, rule);
  return first_error(projected).ok() ? merge_duplicates(graph, to_values(projected)) : projected;
}

}  // namespace lazygrad
