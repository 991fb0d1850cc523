#include "lazygrad/runtime/passes/batch_axes.h"

#include <numeric>

#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

using AxisOf = std::pair<Value, int>;
using Links = std::vector<std::vector<AxisOf>>;  // In each list, a cut of one is a cut of all.

Links links_of_contract(const NodePtr& node) {
  const auto [a, b, result] = labels_of(*node);
  std::map<int64_t, std::vector<AxisOf>> by_label;
  for (const auto& [value, labels] :
       {std::pair(node->operands[0], a), {node->operands[1], b}, {Value{node}, result}}) {
    for (int axis = 0; axis < std::ssize(labels); ++axis)
      by_label[labels[axis]].emplace_back(value, axis);
  }
  Links links;
  for (auto& [label, link] : by_label) links.push_back(std::move(link));
  return links;
}

Links links_of_scan(const NodePtr& node) {
  const ScanParts parts(*node);
  const Region& body = node->regions[0];
  Links links;
  const auto link = [&](const Value& inner, const Value& outer) {
    const int added = outer.shape().rank() - inner.shape().rank();
    for (int axis = 0; axis < inner.shape().rank(); ++axis)
      links.push_back({{inner, axis}, {outer, axis + added}});
  };
  for (size_t i = 0; i < body.parameters.size(); ++i) link(body.parameters[i], node->operands[i]);
  for (int i = 0; i < std::ssize(body.results); ++i) link(body.results[i], {node, i});
  for (int i = 0; i < parts.carries; ++i) link(body.parameters[i], {node, i});
  return links;
}

// The axis of operand x that runs along this axis of the result, or -1.
int axis_in_operand(const NodeData& node, const Value& x, int axis) {
  const Shape &from = x.shape(), &to = node.shape();
  if (node.op->elementwise || node.is("broadcast_to") || node.is("check")) {
    const int own = axis - to.rank() + from.rank();
    return own >= 0 && from[own] == to[axis] ? own : -1;
  }
  if (node.is("transpose")) return static_cast<int>(node.get<Ints>("order")[axis]);
  if (node.is("reshape")) {
    for (int own = 0; own < from.rank(); ++own) {
      if (from[own] != 1 && from.part(0, own).count() == to.part(0, axis).count()) return own;
    }
    return -1;
  }
  if (axis >= from.rank() || from[axis] != to[axis]) return -1;
  if (node.is("slice") || node.is("unslice"))
    return node.get<Ints>("strides")[axis] == 1 ? axis : -1;
  if (node.is("concat") || node.is("cumsum") || node.is("cumprod"))
    return node.axis() != axis ? axis : -1;
  if (node.is("windows") || node.is("fold_windows")) {
    const Ints& axes = node.get<Ints>("axes");
    return index_of(axes, axis) < 0 ? axis : -1;
  }
  return is_reduction(node) ? axis : -1;
}

Links links_of(const NodePtr& node) {
  if (node->is("contract")) return links_of_contract(node);
  if (node->is("scan")) return links_of_scan(node);
  Links links;
  if (node->is("gather")) {
    const int shared = static_cast<int>(node->get("batch_rank"));
    for (int axis = shared; axis < node->operands[1].shape().rank(); ++axis)
      links.push_back({{node->operands[1], axis}, {{node}, axis - shared + node->axis()}});
    return links;
  }
  if (is_row_sum(*node)) {  // Each part adds its own onto zeros.
    for (int axis = 0; axis < node->operands[1].shape().rank(); ++axis)
      links.push_back({{node->operands[1], axis}, {node->operands[2], axis}});
    return links;
  }
  const bool broadcasts = node->op->elementwise || node->is("broadcast_to");
  for (int axis = 0; axis < node->shape().rank() && !node->operands.empty(); ++axis) {
    std::vector<AxisOf> link = {{{node}, axis}};
    for (const Value& x : node->operands) {
      if (const int own = axis_in_operand(*node, x, axis); own >= 0) link.emplace_back(x, own);
    }
    if (node->shape()[axis] != 1 && (broadcasts || link.size() > node->operands.size()))
      links.push_back(std::move(link));
  }
  for (const int64_t axis : node->is("reduce_sum") ? node->get<Ints>("axes") : Ints())
    links.push_back({{node->operands[0], axis}});
  return links;
}

}  // namespace

std::optional<BatchAxes> BatchAxes::follow(const Values& roots, const Value& seed) {
  absl::flat_hash_map<AxisOf, std::vector<AxisOf>> neighbours;
  for (const NodePtr& node : topological_order_with_regions(roots)) {
    for (const std::vector<AxisOf>& link : links_of(node)) {
      for (size_t i = 1; i < link.size(); ++i) {
        neighbours[link[0]].push_back(link[i]);
        neighbours[link[i]].push_back(link[0]);
      }
    }
  }
  BatchAxes found;
  for (std::vector<AxisOf> pending = {{seed, 0}}; !pending.empty();) {
    const AxisOf next = std::move(pending.back());
    pending.pop_back();
    const auto [known, is_new] = found.axes_.insert(next);
    if (known->second != next.second) return std::nullopt;
    if (is_new) pending = joined(std::move(pending), neighbours[next]);
  }
  return found;
}

int BatchAxes::of(const Value& value) const {
  const auto found = axes_.find(value);
  return found != axes_.end() ? found->second : -1;
}

bool BatchAxes::touches(const NodePtr& node) const {
  return std::ranges::any_of(joined(node->operands, results_of(node)),
                             [&](const Value& x) { return of(x) >= 0; });
}

bool BatchAxes::can_cut(const NodePtr& node) const {
  ValueSet linked;
  size_t cuts = 0;
  for (const std::vector<AxisOf>& link : links_of(node)) {
    if (of(link[0].first) != link[0].second) continue;
    ++cuts;
    for (const auto& [value, axis] : link) linked.insert(value);
  }
  // One value may be both operands of a product, along different labels.
  if (node->is("contract") && (cuts > 1 || !is_float(node->dtype()))) return false;
  return std::ranges::all_of(joined(node->operands, results_of(node)),
                             [&](const Value& x) { return of(x) < 0 || linked.contains(x); });
}

int64_t BatchAxes::common_factor() const {
  int64_t factor = 0;
  for (const auto& [value, axis] : axes_) factor = std::gcd(factor, value.shape()[axis].size());
  return factor;
}

}  // namespace lazygrad
