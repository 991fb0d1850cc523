// The slices become the steps of a scan without carries. Their number follows from shapes alone, so
// the thread count changes no bit.
#include <bit>
#include <numeric>

#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/device.h"
#include "lazygrad/runtime/flops.h"
#include "lazygrad/runtime/passes/batch_axes.h"
#include "lazygrad/runtime/passes/fixed_matrix.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

// The least arithmetic of a slice: in all, for each node, and for each weight that it reads or
// sums.
constexpr double kLeastWork = 1e6, kWorkPerNode = 4000, kWorkPerWeight = 512;
// Slices past the second help only machines with more cores, so they must cost the others less.
constexpr double kWorkPerNodeOfMany = 40000;
constexpr double kWorkPerCutElement = 200, kLeastShareOfWork = 0.9;
constexpr int64_t kMostSlices = 256;
// Convolutions run vectors along the batch, and a loop's products have only the batch for rows.
constexpr int64_t kLeastImages = 16, kLeastSequences = 8;

// Where a value is made: before the slices, as a slice, as each slice's term of a sum, or after.
enum class Phase { before, slice, term, after };

bool is_zeros(const Value& value) {
  const Tensor* constant =
      constant_of(value.node->is("broadcast_to") ? value.node->operands[0] : value);
  return constant != nullptr &&
         std::ranges::all_of(constant->to_vector<double>(), [](double x) { return x == 0; });
}

class Slicing {
 public:
  Slicing(const Graph& graph, const Values& roots, BatchAxes axes)
      : graph_(graph), roots_(roots), order_(topological_order(roots)), axes_(std::move(axes)) {
    Values checked;
    for (const NodePtr& node : order_) {
      if (node->op->fallible && !node->is("scan"))
        checked = joined(std::move(checked), node->operands);
    }
    for (const NodePtr& node : topological_order(checked)) is_checked_.insert(node.get());
    for (const NodePtr& node : order_) classify(node);
    find_borders();
  }

  int64_t possible_count(int64_t wanted) const {
    const bool has_cut =
        std::ranges::any_of(entries_, [&](const Value& x) { return axes_.of(x) >= 0; });
    return has_cut ? std::gcd(axes_.common_factor(), wanted) : 1;
  }

  int64_t best_count(int64_t batch) const {
    const FlopCounter counter{graph_};
    double inside = 0, outside = 0, nodes = 0, weights = 0, cut = 0;
    for (const NodePtr& node : order_) {
      if (node->op->expand == nullptr) (is_inside({node}) ? inside : outside) += counter.of(*node);
      nodes += is_inside({node}) ? 1 : 0;
    }
    for (const Value& value : joined(entries_, exits_))
      (axes_.of(value) < 0 ? weights : cut) += counter.elements(value.shape());
    if (inside < kLeastShareOfWork * (inside + outside) || inside < kWorkPerCutElement * cut)
      return 1;
    int64_t least_rows = 1;
    for (const NodePtr& node : order_)
      least_rows =
          std::max(least_rows,
                   node->is("windows") ? kLeastImages : (node->is("scan") ? kLeastSequences : 1));
    const double least_work =
        std::max({kLeastWork, kWorkPerNode * nodes, kWorkPerWeight * weights});
    const double by_work =
        std::min(inside / least_work, std::max(inside / (kWorkPerNodeOfMany * nodes), 2.0));
    const int64_t most = std::min({static_cast<int64_t>(by_work), batch / least_rows, kMostSlices});
    // Powers of two share out evenly between the usual numbers of threads.
    return possible_count(
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1))));
  }

  Nodes apply(int64_t count) const {
    Values cut, whole;
    Nodes xs;
    for (const Value& entry : entries_) {
      const int axis = axes_.of(entry);
      (axis < 0 ? whole : cut).push_back(entry);
      if (axis < 0) continue;
      const Shape& shape = entry.shape();
      const Shape split = join(join(shape.part(0, axis), {count, shape[axis] / count}),
                               shape.part(axis + 1, shape.rank()));
      xs.push_back(move_axis(reshape(Node(graph_, entry), split), axis, 0));
    }
    const Rule resize = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
      const int axis = axes_.of({node});
      if (node->is("contract") && !is_inside(node->operands[1]) && axes_.of(node->operands[1]) < 0)
        return with_matrix_laid_out({*node, graph_, operands}, 1);
      if (axis < 0 ||
          std::ranges::none_of(
              node->op->attributes, [](const AttributeSpec& a) { return a.name == kShape.name; }))
        return {};
      return {Call{*node, graph_}.again(
          operands, {{"shape", node->shape().with(axis, node->shape()[axis] / count)}})};
    };
    const auto body = [&](const Nodes&, const Nodes& slices) {
      return Scanned{.ys = rewrite(graph_, exits_, resize,
                                   {.into_regions = true,
                                    .from = joined(cut, whole),
                                    .to = joined(slices, to_nodes(graph_, whole))})};
    };
    Nodes ys = scan(body, {}, xs).ys;
    for (size_t i = 0; i < ys.size(); ++i) {
      const int axis = axes_.of(exits_[i]);
      ys[i] = reshape(axis < 0 ? reduce_sum(ys[i], 0, kKeepDims) : move_axis(ys[i], 0, axis),
                      exits_[i].shape());
    }
    return rewrite(graph_, roots_, nullptr, {.from = exits_, .to = ys});
  }

 private:
  Phase phase_of(const Value& value) const {
    const auto found = phases_.find(value);
    return found != phases_.end() ? found->second : Phase::before;
  }
  bool is_inside(const Value& value) const {
    return phase_of(value) == Phase::slice || phase_of(value) == Phase::term;
  }

  void classify(const NodePtr& node) {
    const auto operands_in = [&](Phase phase) {
      return std::ranges::count_if(node->operands,
                                   [&](const Value& x) { return phase_of(x) == phase; });
    };
    const bool is_free = operands_in(Phase::before) == std::ssize(node->operands);
    // Checks stay whole, so that their errors count rows from the first.
    if (is_free && (node->operands.empty() || !axes_.touches(node) ||
                    (is_checked_.contains(node.get()) && !is_float(node->dtype()))))
      return;
    bool fits = operands_in(Phase::after) == 0 && !is_half(node->dtype());
    if (operands_in(Phase::term) > 0) {
      fits = fits && operands_in(Phase::term) == std::ssize(node->operands) &&
             !axes_.touches(node) &&
             (node->is("add") || node->is("reshape") || node->is("transpose"));
    } else {
      fits = fits && axes_.can_cut(node) &&
             (node->is("scan") ? can_cut_loop(*node) : !can_fail(*node));
    }
    for (const Value& y : results_of(node))
      phases_[y] = fits ? (axes_.of(y) >= 0 ? Phase::slice : Phase::term)
                        : (is_free ? Phase::before : Phase::after);
  }

  // A carry without the batch must be a running total from zero.
  bool can_cut_loop(const NodeData& loop) {
    const Region& body = loop.regions[0];
    for (int64_t i = 0; i < std::ssize(body.parameters); ++i) {
      const bool is_cut = axes_.of(body.parameters[i]) >= 0,
                 is_total = !is_cut && i < ScanParts(loop).carries;
      if (is_total && !is_zeros(loop.operands[i])) return false;
      phases_[body.parameters[i]] =
          is_cut ? Phase::slice : (is_total ? Phase::term : Phase::before);
    }
    for (const NodePtr& node : topological_order(body.results)) {
      classify(node);
      if (phase_of({node}) == Phase::after || (axes_.touches(node) && !is_inside({node})) ||
          (can_fail(*node) && !is_inside({node})))
        return false;
    }
    return std::ranges::all_of(body.results, [&](const Value& y) { return is_inside(y); });
  }

  void find_borders() {
    ValueSet seen;
    const auto note_use = [&](const Value& value, bool by_inside) {
      if (is_inside(value) != by_inside && seen.insert(value).second)
        (by_inside ? entries_ : exits_).push_back(value);
    };
    for (const NodePtr& node : order_) {
      for (const Value& operand : node->operands) note_use(operand, is_inside({node}));
    }
    for (const Value& root : roots_) note_use(root, false);
  }

  const Graph& graph_;
  const Values& roots_;
  const std::vector<NodePtr> order_;
  const BatchAxes axes_;
  NodeSet is_checked_;
  ValueMap<Phase> phases_;
  Values entries_, exits_;
};

}  // namespace

Nodes slice_batch(const Graph& graph, const Values& roots, int64_t forced_count) {
  const std::vector<NodePtr> order = topological_order(roots);
  Value largest_feed;
  double work = 0;
  for (const NodePtr& node : order) {
    if (node->is("contract") || node->is("scan")) work += FlopCounter{graph}.of(*node);
    const bool is_larger = largest_feed.node == nullptr ||
                           node->shape().count().size() > largest_feed.shape().count().size();
    if (node->op == &kInput && node->shape().rank() > 0 && is_larger) largest_feed = {node};
  }
  const bool may_pay =
      largest_feed.node != nullptr &&
      (forced_count > 0 ||
       work >= std::max(2 * kLeastWork, kWorkPerNode * static_cast<double>(order.size())));
  std::optional<BatchAxes> axes = may_pay ? BatchAxes::follow(roots, largest_feed) : std::nullopt;
  if (!axes) return to_nodes(graph, roots);
  const Slicing slicing(graph, roots, *std::move(axes));
  const int64_t count = forced_count > 0 ? slicing.possible_count(forced_count)
                                         : slicing.best_count(largest_feed.shape()[0].size());
  return count > 1 ? slicing.apply(count) : to_nodes(graph, roots);
}

}  // namespace lazygrad
