// A rank's sum over its own rows is one *term* of the whole batch's. Terms are added to each other
// for as long as possible, and summed over the ranks just before anything else reads them.
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

bool counts_rows(const Dim& size, const BatchShare& share) {
  return size.substitute(share.whole) != size;
}

int axes_of_rows(const Shape& shape, const BatchShare& share) {
  return static_cast<int>(std::ranges::count_if(
      shape.dims(), [&](const Dim& size) { return counts_rows(size, share); }));
}

// Whether it counts along the batch, or relates its rows in any way but a reduction.
bool mixes_rows(const NodeData& node, const BatchShare& share) {
  if (node.operands.empty()) return false;
  const Shape& x = node.operands[0].shape();
  const auto is_rows = [&](int64_t axis) { return counts_rows(x.dims()[axis], share); };
  if (node.is("argmax") || node.is("argmin") || node.is("windows"))
    return std::ranges::any_of(node.get<Ints>("axes"), is_rows);
  if (node.is("cumsum") || node.is("cumprod") || node.is("argsort")) return is_rows(node.axis());
  if ((node.is("gather") || node.is("index_add")) && is_rows(node.axis())) return true;
  if (node.is("concat") && counts_rows(node.shape()[node.axis()], share) &&
      std::ranges::any_of(node.operands, [&](const Value& part) {
        return !counts_rows(part.shape()[node.axis()], share);
      }))
    return true;
  if (node.is("scan")) return counts_rows(ScanParts(node).xs(node.operands)[0].shape()[0], share);
  Sizes none = share.whole;
  for (auto& [name, size] : none) size = 0;
  for (int axis = 0; node.is("slice") && axis < x.rank(); ++axis) {
    // Whole batches that were joined may come apart again.
    const Shape cut = {node.get<Shape>("begins")[axis], node.shape()[axis]};
    if (is_rows(axis) &&
        (node.get<Ints>("strides")[axis] != 1 || cut.substitute(none) != Shape{0, 0}))
      return true;
  }
  return axes_of_rows(node.shape(), share) > 1;
}

Node refused_for_ranks(const NodeData& node) {
  return Node(
      invalid(describe(node), ": it relates the rows of a batch in a way that ranks cannot share"));
}

class Sharing {
 public:
  // `terms` are the parameters that are terms.
  Sharing(const Graph& graph, const BatchShare& share, const Values& roots,
          const Values& terms = {})
      : graph_(graph),
        share_(share),
        roots_(roots),
        order_(topological_order(roots)),
        terms_(terms.begin(), terms.end()) {
    for (const NodePtr& node : order_) classify(node);
  }

  // A maximum, a minimum or a product over a rank's rows is no term of a sum.
  bool is_additive(const Value& value) const {
    return is_term(value) && (!is_reduction(*value.node) || value.node->is("reduce_sum"));
  }

  // Gives the roots, of which those in `as_terms` must be terms, and the others whole.
  Nodes build(const std::vector<bool>& as_terms = {}) {
    const auto stays_a_term = [&](size_t i) { return i < as_terms.size() && as_terms[i]; };
    for (size_t i = 0; i < roots_.size(); ++i) {
      if (!stays_a_term(i)) read_whole(roots_[i]);
    }
    // All the sums that wait for the same earlier ones go in one exchange.
    std::ranges::stable_sort(order_, {}, [&](const NodePtr& node) { return rounds_[node.get()]; });
    for (auto node = order_.begin(); node != order_.end(); ++node) {
      const Nodes results = spread_error(rebuild(*node), (*node)->results.size());
      for (int i = 0; i < std::ssize(results); ++i) built_[{*node, i}] = results[i];
      const int round = rounds_[node->get()];
      if (node + 1 == order_.end() || rounds_[node[1].get()] != round) exchange(to_sum_[round]);
    }
    Nodes results;
    for (size_t i = 0; i < roots_.size(); ++i)
      results.push_back(stays_a_term(i) ? as_term(roots_[i]) : whole(roots_[i]));
    return results;
  }

 private:
  bool is_term(const Value& value) const { return terms_.contains(value); }
  bool has_rows(const Value& value) const { return axes_of_rows(value.shape(), share_) > 0; }
  bool drops_rows(const NodePtr& node) const {
    return node->regions.empty() &&
           std::ranges::any_of(node->operands, [&](const Value& x) { return has_rows(x); }) &&
           !std::ranges::all_of(results_of(node), [&](const Value& y) { return has_rows(y); });
  }
  bool passes_terms_on(const NodeData& node) const {
    return (node.is("add") || node.is("reshape") || node.is("transpose")) &&
           std::ranges::all_of(node.operands, [&](const Value& x) { return is_additive(x); });
  }

  // A loop's carries that are running totals of terms, and then which of its ys are terms.
  std::vector<bool> terms_of_loop(const NodeData& loop) const {
    const Region& body = loop.regions[0];
    Values totals = ScanParts(loop).carry(body.parameters);
    std::erase_if(totals, [&](const Value& x) { return has_rows(x) || !is_float(x.dtype()); });
    const Sharing trial(graph_, share_, body.results, totals);
    std::vector<bool> are_terms;
    are_terms.reserve(body.results.size());
    for (int64_t i = 0; i < std::ssize(body.results); ++i)
      are_terms.push_back(trial.is_additive(body.results[i]) &&
                          (i >= ScanParts(loop).carries || is_float(body.results[i].dtype())));
    return are_terms;
  }

  int read_whole(const Value& value) {
    const int round = rounds_[value.node.get()];
    if (is_term(value) && sums_.try_emplace(value).second) to_sum_[round].push_back(value);
    return is_term(value) ? round + 1 : round;
  }

  void classify(const NodePtr& node) {
    if (node->operands.empty()) return;
    const bool passes = passes_terms_on(*node);
    int round = 0;
    for (const Value& x : node->operands)
      round = std::max(round, passes ? rounds_[x.node.get()] : read_whole(x));
    rounds_[node.get()] = round;
    const std::vector<bool> are_terms =
        node->is("scan") ? terms_of_loop(*node)
                         : std::vector<bool>(node->results.size(), passes || drops_rows(node));
    for (int i = 0; i < std::ssize(are_terms); ++i) {
      if (are_terms[i]) terms_.insert({node, i});
    }
  }

  Node whole(const Value& value) { return is_term(value) ? sums_[value] : built_[value]; }
  Node counted_once(const Node& x) const { return share_.rank == 0 ? x : zeros_like(x); }
  Node as_term(const Value& value) {
    return is_term(value) ? built_[value] : counted_once(built_[value]);
  }

  // For what is not additive, each rank fills its own row of a table, which all then reduce.
  void exchange(const Values& values) {
    Nodes terms;
    std::vector<ResultSpec> types;
    for (const Value& value : values) {
      Node term = built_[value];
      if (!is_additive(value)) {
        const Node is_own = equal(arange(graph_, share_.ranks), share_.rank);
        term = where(reshape(is_own, joined<int64_t>({share_.ranks}, Ints(term.rank(), 1))), term,
                     zeros_like(term));
      }
      types.push_back({term.dtype(), term.shape()});
      terms.push_back(term);
    }
    if (terms.empty()) return;
    for (size_t i = 0; const Node& sum : call(kRanksKernel, terms, types)) {
      const Value& value = values[i++];
      sums_[value] =
          is_additive(value)
              ? sum
              : reshape(Call{*value.node, graph_}.again({sum}, {{"axes", Ints{0}}}), value.shape());
    }
  }

  Nodes rebuild(const NodePtr& node) {
    Nodes x;
    for (const Value& operand : node->operands)
      x.push_back(passes_terms_on(*node) ? built_[operand] : whole(operand));
    if (!first_error(x).ok()) return {Node(first_error(x))};
    if (node->op == &kSize)
      return {Operand(node->get<Dim>("size").substitute(share_.whole), node->source)
                  .as(graph_, DType::i64)};
    if (node->is("arange") && has_rows({node}))
      return {Node(graph_, {node}) + node->shape()[0].substitute(share_.first)};
    if (node->is("random_unit") && has_rows({node}))
      x[0] = run_count_for_index(x[0], Operand(share_.rank).as(x[0]));
    if (mixes_rows(*node, share_)) return {refused_for_ranks(*node)};
    if (!node->regions.empty()) return rebuild_control(*node, x);
    if (!drops_rows(node) || is_reduction(*node) || node->is("contract"))
      return with_operands(graph_, node, x);
    if (!node->is("index_add")) return {refused_for_ranks(*node)};
    x[0] = counted_once(x[0]);
    return with_operands(graph_, node, x);
  }

  Nodes rebuild_control(const NodeData& node, Nodes x) const {
    const std::vector<bool> are_terms = node.is("scan") ? terms_of_loop(node) : std::vector<bool>();
    Regions regions = node.regions;
    for (Region& region : regions) {
      Values totals;
      for (int64_t i = 0; node.is("scan") && i < ScanParts(node).carries; ++i) {
        if (!are_terms[i]) continue;
        totals.push_back(region.parameters[i]);
        x[i] = counted_once(x[i]);
      }
      const Nodes results = Sharing(graph_, share_, region.results, totals).build(are_terms);
      if (!first_error(results).ok()) return results;
      region.results = to_values(results);
    }
    return remake(graph_, node, x, node.attributes, regions);
  }

  const Graph& graph_;
  const BatchShare& share_;
  const Values& roots_;
  std::vector<NodePtr> order_;
  ValueSet terms_;
  NodeMap<int> rounds_;  // How many exchanges come before it.
  std::map<int, Values> to_sum_;
  ValueMap<Node> built_, sums_;
};

}  // namespace

Nodes share_batch(const Graph& graph, const Values& roots, const BatchShare& share) {
  for (const NodePtr& node : topological_order_with_regions(roots)) {
    if (mixes_rows(*node, share)) return {refused_for_ranks(*node)};
  }
  const Nodes expanded =
      expand_composites(graph, roots, [](const NodePtr& node) { return node->is("adam_step"); });
  if (!first_error(expanded).ok()) return expanded;
  const Values primitives = to_values(expanded);
  return Sharing(graph, share, primitives).build();
}

}  // namespace lazygrad
