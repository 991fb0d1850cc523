#include "lazygrad/autodiff/cotangent_sum.h"

#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

// The one axis along which `node` puts an unbroken run within zeros, at a known place.
std::optional<int> axis_of_run(const NodeData& node) {
  if (!node.is("unslice")) return std::nullopt;
  const Shape &run = node.operands[0].shape(), &whole = node.shape();
  if (node.get<Ints>("strides") != Ints(whole.rank(), 1)) return std::nullopt;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const bool is_known = run[axis].is_known() && node.get<Shape>("begins")[axis].is_known();
    if (is_known && run[axis] != 0 && run != whole && run.with(axis, whole[axis]) == whole)
      return axis;
  }
  return std::nullopt;
}

// Takes out runs that do not overlap, and gives them with zeros between.
Node take_side_by_side(std::multimap<int64_t, Node>& runs, int axis) {
  const Node first = runs.begin()->second;
  const Shape& whole = first.shape();
  Nodes parts;
  int64_t end = 0, taken = 0;
  const auto fill_to = [&](const Dim& begin) {
    if (begin != end)
      parts.push_back(cast(zeros(first.graph(), whole.with(axis, begin - end)), first.dtype()));
  };
  for (auto run = runs.begin(); run != runs.end(); run = runs.lower_bound(end), ++taken) {
    fill_to(run->first);
    parts.emplace_back(first.graph(), run->second.value().node->operands[0]);
    end = run->first + parts.back().shape()[axis].size();
    runs.erase(run);
  }
  if (taken == 1) return first;
  fill_to(whole[axis]);
  return concat(parts, axis);
}

}  // namespace

Node CotangentSum::add(const Node& term) {
  if (!term.ok()) return sum_ = term;
  dtype_ = term.dtype();
  const NodeData& node = *term.value().node;
  const std::optional<int> axis = axis_of_run(node);
  if (!axis) return add_whole(term);
  slices_[*axis].emplace(node.get<Shape>("begins")[*axis].size(), term);
  return term;
}

Node CotangentSum::add_whole(const Node& term) {
  const DType wide = at_least_f32(dtype_);
  return sum_ = sum_.is_set() ? cast(sum_, wide) + cast(term, wide) : term;
}

Node CotangentSum::total() {
  for (auto& [axis, runs] : slices_) {
    while (!runs.empty()) add_whole(take_side_by_side(runs, axis));
  }
  return sum_.ok() ? sum_ = cast(sum_, dtype_) : sum_;
}

}  // namespace lazygrad
