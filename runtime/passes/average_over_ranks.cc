#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

bool is_gradient_of_variable(const NodeData& node) {
  return node.is("derivative") && node.get("of_variable") != 0;
}

// How a value comes from what differs between ranks.
struct Origin {
  bool through_gradients = false, directly = false;
};

NodeMap<Origin> origins_under(const Values& roots) {
  NodeMap<Origin> origins;
  for (const NodePtr& node : topological_order(roots)) {
    Origin origin{.directly =
                      (node->op == &kInput && node->shape().rank() > 0) || node->op == &kRunCount};
    // A marker's other operands do not reach its value.
    for (const Value& x : node->op->identity ? Values{node->operands[0]} : node->operands) {
      origin.through_gradients |= origins[x.node.get()].through_gradients;
      origin.directly |= origins[x.node.get()].directly;
    }
    origins[node.get()] =
        is_gradient_of_variable(*node) ? Origin{.through_gradients = true} : origin;
  }
  return origins;
}

// Those that no other gradient comes between.
Values outermost_gradients(const Values& updates) {
  Values gradients;
  NodeSet seen;
  for (Values pending = updates; !pending.empty();) {
    const Value value = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(value.node.get()).second) continue;
    if (is_gradient_of_variable(*value.node))
      gradients.push_back(value);
    else
      pending =
          joined(std::move(pending),
                 value.node->op->identity ? Values{value.node->operands[0]} : value.node->operands);
  }
  return gradients;
}

Nodes averaged(const Graph& graph, const Values& values) {
  std::vector<ResultSpec> results;
  for (const Value& value : values) results.push_back({value.dtype(), value.shape()});
  return values.empty() ? Nodes()
                        : spread_error(call(kAveragingKernel, to_nodes(graph, values), results),
                                       values.size());
}

}  // namespace

Nodes average_over_ranks(const Graph& graph, const Values& roots, size_t first_update, int rank) {
  const Values updates = part_of(roots, first_update);
  NodeMap<Origin> origins = origins_under(updates);
  // Values such as batch norm's statistics share the gradients' buffer. Those that need the mean
  // gradients first get a second one.
  Values shared = outermost_gradients(updates);
  const size_t gradients = shared.size();
  std::vector<size_t> early, late;
  for (size_t i = first_update; i < roots.size(); ++i) {
    const Origin origin = origins[roots[i].node.get()];
    if (!origin.directly) continue;
    if (!is_float(roots[i].dtype()))
      return {Node(invalid(describe(*roots[i].node), ": this update in ", roots[i].dtype(),
                           " depends on the data, and ranks can average only floats"))};
    (origin.through_gradients ? late : early).push_back(i);
    if (!origin.through_gradients) shared.push_back(roots[i]);
  }
  const Nodes means = averaged(graph, shared);
  Nodes results =
      rewrite(graph, roots, nullptr,
              {.from = part_of(shared, 0, gradients), .to = part_of(means, 0, gradients)});
  if (!first_error(results).ok()) return results;
  for (size_t i = 0; i < early.size(); ++i) results[early[i]] = means[gradients + i];
  shared.clear();
  for (const size_t i : late) shared.push_back(results[i].value());
  for (size_t i = 0; const Node& mean : averaged(graph, shared)) results[late[i++]] = mean;
  return first_error(results).ok()
             ? draw_per_index(graph, results, 0, Operand(rank).as(graph, DType::i64))
             : results;
}

}  // namespace lazygrad
