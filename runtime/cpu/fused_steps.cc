// Turns the region of a fused node into a loop.
#include "absl/strings/str_cat.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/cpu/steps.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad::cpu {
namespace {

struct Selected {
  InstructionKernel kernel = nullptr;
  Values operands;
};

// A node and those of its operands that one kernel might compute with it.
struct Tree {
  std::string name;
  Values operands;
};

// Whether one pass can compute both. A map's operands broadcast, and a reduction's do not.
bool lines_up(const NodeData& inner, const NodeData& outer) {
  if (!is_reduction(outer)) return inner.shape() == outer.shape();
  return inner.operands[0].shape() == inner.operands[1].shape();
}

std::vector<Tree> trees_at(const NodeData& node, ValueMap<int>& users, int depth) {
  const Values& x = node.operands;
  const std::string name(node.op->name);
  std::vector<Tree> trees, inner_trees[2];
  for (size_t i = 0; i < std::min<size_t>(x.size(), 2) && depth > 0; ++i) {
    const NodeData& inner = *x[i].node;
    const bool is_cheap_to_repeat = node.is("where") || users[x[i]] == 1;
    if (inner.operands.size() != 2 || inner.operands[0].dtype() != x.back().dtype() ||
        !is_cheap_to_repeat || !lines_up(inner, node))
      continue;
    const bool is_first = i == 0 || node.is("add") || node.is("multiply");
    inner_trees[i] = trees_at(inner, users, depth - 1);
    for (const Tree& tree : inner_trees[i])
      trees.push_back({absl::StrCat(name, is_first ? "(" : "(,", tree.name, ")"),
                       joined(joined(tree.operands, part_of(x, 0, i)), part_of(x, i + 1))});
  }
  if (x.size() == 2 && !inner_trees[0].empty() && !inner_trees[1].empty()) {
    const Tree &a = inner_trees[0].back(), &b = inner_trees[1].back();
    trees.push_back(
        {absl::StrCat(name, "(", a.name, ",", b.name, ")"), joined(a.operands, b.operands)});
  }
  trees.push_back({name, x});
  return trees;
}

// The kernel that does most at once: each pass over a tile costs about as much as the arithmetic in
// it.
Selected select_kernel(const NodeData& node, ValueMap<int>& users) {
  const Values& x = node.operands;
  if (node.is("cast")) return {find_cast(x[0].dtype(), node.dtype()), x};
  Selected best;
  for (Tree& tree : trees_at(node, users, 2)) {
    if (tree.operands.size() <= best.operands.size()) continue;
    if (const InstructionKernel kernel = find_kernel(tree.name, x.back().dtype()))
      best = {kernel, std::move(tree.operands)};
  }
  return best;
}

AxisSet flat_axes(const Shape& shape, int rank) {
  AxisSet flat = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (rank - axis > shape.rank() || shape[axis - rank] == 1) flat |= AxisSet{1} << axis;
  }
  return flat;
}

Ints loop_sizes(const std::vector<NodePtr>& nodes) {
  Ints reversed;
  for (const NodePtr& node : nodes) {
    const Shape& shape = node->shape();
    reversed.resize(std::max<size_t>(reversed.size(), shape.rank()), 1);
    for (int i = 0; i < shape.rank(); ++i)
      reversed[i] = std::max(reversed[i], shape[-1 - i].size());
  }
  return {reversed.rbegin(), reversed.rend()};
}

// The loads whose memory is free, by the last term that reads them.
std::multimap<size_t, Array> spent_arrays(const Lowered& op, const Loop& loop) {
  std::vector<size_t> last_read(loop.terms.size());
  for (size_t i = 0; i < loop.terms.size(); ++i) {
    for (const size_t operand : loop.terms[i].operands) last_read[operand] = i;
  }
  std::multimap<size_t, Array> spent;
  for (size_t i = 0; i < op.x.size(); ++i) {
    if (op.is_spent[i] && op.x[i].layout.sizes == loop.sizes) spent.emplace(last_read[i], op.x[i]);
  }
  return spent;
}

// Memory for a term in that order of axes: where there is any, what the term has no more use for.
Array memory_for(ProgramBuilder& program, const Value& result, size_t term, const Ints& order,
                 std::multimap<size_t, Array>& spent) {
  const Ints sizes = result.shape().sizes();
  const auto end = spent.upper_bound(term),
             found = std::find_if(spent.begin(), end, [&](const auto& entry) {
               const Array& array = entry.second;
               return array.dtype == result.dtype() && array.layout.sizes == sizes &&
                      array.layout.permute(order).is_dense();
             });
  return found != end ? spent.extract(found).mapped()
                      : program.temporary(result.dtype(), sizes, order);
}

}  // namespace

Arrays lower_fused(const Lowered& op) {
  const Region& region = op.node.regions[0];
  const std::vector<NodePtr> nodes = topological_order(region.results);
  ValueMap<int> users = count_users(nodes, region.results);
  NodeMap<Selected> selected;
  for (const Value& result : region.results) selected[result.node.get()];
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->operands.empty() || !selected.contains(node->get())) continue;
    Selected choice = (*node)->is("random_unit") ? Selected{nullptr, (*node)->operands}
                                                 : select_kernel(**node, users);
    for (const Value& operand : choice.operands) selected[operand.node.get()];
    selected[node->get()] = std::move(choice);
  }

  Loop loop{loop_sizes(nodes)};
  const int rank = static_cast<int>(loop.sizes.size());
  NodeMap<size_t> term_of;
  for (size_t i = 0; i < region.parameters.size(); ++i) {
    const Tensor* constant = constant_of(op.node.operands[i]);
    term_of[region.parameters[i].node.get()] = constant != nullptr && constant->size() == 1
                                                   ? loop.constant(*constant)
                                                   : loop.load(op.x[i]);
  }
  for (const NodePtr& node : nodes) {
    if (node->operands.empty() || !selected.contains(node.get())) continue;
    const auto& [kernel, operands] = selected[node.get()];
    if (node->is("random_unit")) {
      term_of[node.get()] = loop.draw(*node, op.x[term_of[operands[0].node.get()]]);
      continue;
    }
    Term term{.kind = is_reduction(*node) ? Term::Kind::reduce : Term::Kind::map,
              .dtype = node->dtype(),
              .flat = flat_axes(node->shape(), rank),
              .kernel = kernel};
    if (is_reduction(*node)) term.combine = find_kernel(node->op->name, term.dtype);
    for (const Value& operand : operands) term.operands.push_back(term_of[operand.node.get()]);
    term_of[node.get()] = loop.add(std::move(term));
  }

  const Ints order = loop.best_order();
  std::multimap<size_t, Array> spent = spent_arrays(op, loop);
  Arrays results;
  for (size_t i = 0; i < region.results.size(); ++i) {
    const Value& result = region.results[i];
    const int added = rank - result.shape().rank();
    Ints own_order;
    for (const int64_t axis : order) {
      if (axis >= added) own_order.push_back(axis - added);
    }
    const std::optional<Array>& destination = op.destinations[i];
    const size_t term = term_of[result.node.get()];
    results.push_back(destination ? *destination
                                  : memory_for(op.program, result, term, own_order, spent));
    loop.store(term, results.back());
  }
  emit_loop(op.program, std::move(loop));
  return results;
}

}  // namespace lazygrad::cpu
