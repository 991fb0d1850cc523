// A group is one loop over a shape. It may reduce, and may go on to use the reduced values if each
// comes from few enough elements to stay in the cache.
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

constexpr int64_t kMaxReusedRow = 4096;

constexpr Op kFused = {
    .name = "fused",
    .operands = kAnyCount,
    .regions = 1,
    .shape = [](Inference& in) { return types_of(in.node.regions[0].results); },
};

// The loop that a node belongs in. `row` is the axes reduced over, if the node comes from that.
struct Domain {
  const Shape* shape = nullptr;
  const Ints* row = nullptr;
};

bool are_compatible(const Ints* a, const Ints* b) {
  return a == nullptr || b == nullptr || *a == *b;
}

class Grouping {
 public:
  Grouping(const Values& roots, bool join) : order(topological_order(roots)), items_(order.size()) {
    for (size_t i = 0; i < order.size(); ++i) {
      index_[order[i].get()] = i;
      items_[i].parent = i;
      items_[i].domain = domain_of(*order[i]);
      for (const Value& operand : order[i]->operands) items_[index_of(operand)].users.push_back(i);
    }
    if (!join) return;
    for (size_t i = order.size(); i-- > 0;) place_with_users(i);
    for (size_t i = 0; i < order.size(); ++i) move_lone_reduction_up(i);
  }

  size_t index_of(const Value& value) const { return index_.at(value.node.get()); }
  bool is_fusible(size_t i) const { return items_[i].domain.shape != nullptr; }
  const std::vector<size_t>& users(size_t i) const { return items_[i].users; }
  size_t group(size_t i) {
    while (items_[i].parent != i) i = items_[i].parent = items_[items_[i].parent].parent;
    return i;
  }

  const std::vector<NodePtr> order;

 private:
  struct Item {
    Domain domain;
    std::vector<size_t> users;
    int64_t stage = 0;  // Counted back from the results. It rises along every edge between groups.
    size_t parent = 0;
    size_t members = 1;                // Of a group,
    const Ints* reused_row = nullptr;  // and the reduction that it goes on from.
  };

  Domain domain_of(const NodeData& node) const {
    if (is_reduction(node)) return {&node.operands[0].shape(), &node.get<Ints>("axes")};
    if (!node.op->elementwise) return {};
    for (const Value& operand : node.operands) {
      const Domain& domain = items_[index_of(operand)].domain;
      if (domain.row != nullptr && is_reusable(domain) && operand.shape() == node.shape())
        return domain;
    }
    return {&node.shape()};
  }

  static bool is_reusable(const Domain& domain) {
    return domain.row == nullptr ||
           reduced_count(*domain.shape, *domain.row).size() <= kMaxReusedRow;
  }

  // As late as can be, so that what only the backward pass needs is not stored by the forward one.
  void place_with_users(size_t i) {
    Item& item = items_[i];
    for (const size_t user : item.users) item.stage = std::max(item.stage, items_[user].stage);
    const Ints* row = item.domain.row;
    bool can_join = is_fusible(i) && is_reusable(item.domain);
    for (const size_t user : item.users) {
      if (items_[user].stage != item.stage || !can_join) continue;
      const Ints* other = items_[group(user)].reused_row;
      can_join = is_fusible(user) && *items_[user].domain.shape == *item.domain.shape &&
                 are_compatible(row, other);
      if (row == nullptr) row = other;
    }
    if (!can_join) {
      ++item.stage;
      return;
    }
    for (const size_t user : item.users) {
      if (items_[user].stage == item.stage) unite(user, i);
    }
    if (!item.users.empty()) items_[group(i)].reused_row = row;
  }

  // Such as a bias's gradient: it is cheapest while its operand is still in the cache.
  void move_lone_reduction_up(size_t i) {
    if (!is_reduction(*order[i]) || items_[group(i)].members != 1) return;
    const size_t source = index_of(order[i]->operands[0]);
    if (is_fusible(source) && items_[source].domain.row == nullptr) unite(source, i);
  }

  void unite(size_t a, size_t b) {
    a = group(a);
    b = group(b);
    if (a == b) return;
    items_[b].parent = a;
    items_[a].members += items_[b].members;
  }

  std::vector<Item> items_;
  NodeMap<size_t> index_;
};

// One fused node, on the operands that its members have.
NodePtr make_group(const Graph& graph, Grouping& grouping, const std::vector<size_t>& members,
                   const Values& results) {
  Values inputs;
  Nodes parameters;
  ValueSet seen;
  for (const size_t member : members) {
    for (const Value& operand : grouping.order[member]->operands) {
      const bool is_inside = grouping.group(grouping.index_of(operand)) == grouping.group(member);
      if (is_inside || !seen.insert(operand).second) continue;
      inputs.push_back(operand);
      parameters.push_back(parameter_node(graph, type_of(operand)));
    }
  }
  const Nodes inside = rewrite(graph, results, nullptr, {.from = inputs, .to = parameters});
  return make_nodes(graph, kFused, to_nodes(graph, inputs), {},
                    {{to_values(parameters), to_values(inside)}})[0]
      .value()
      .node;
}

// Rebuilds the graph so that every user of a fused value reads it from its group. A group's
// operands may be newer than some of its members' users, so this is no plain rewrite.
Nodes reconnect(const Graph& graph, const Values& roots, const ValueMap<Value>& fused) {
  const auto source_of = [&](const Value& value) -> const Value& {
    const auto found = fused.find(value);
    return found != fused.end() ? found->second : value;
  };
  NodeMap<NodePtr> rebuilt;
  const auto current = [&](const Values& values) {
    Nodes nodes;
    for (const Value& value : values) {
      const auto& [node, index] = source_of(value);
      nodes.emplace_back(graph, Value{rebuilt[node.get()], index});
    }
    return nodes;
  };
  for (const NodePtr& node : topological_order(roots, source_of)) {
    NodePtr made = with_operands(graph, node, current(node->operands))[0].value().node;
    rebuilt[node.get()] = std::move(made);
  }
  return current(roots);
}

}  // namespace

bool is_reduction(const NodeData& node) {
  return node.op->kernel != nullptr && node.op->attributes[1].name == kKeep.name;
}

Nodes fuse(const Graph& graph, const Values& roots, bool join) {
  Grouping grouping(roots, join);
  const ValueSet is_root(roots.begin(), roots.end());
  std::vector<std::vector<size_t>> members(grouping.order.size());
  for (size_t i = 0; i < members.size(); ++i) {
    if (grouping.is_fusible(i)) members[grouping.group(i)].push_back(i);
  }
  ValueMap<Value> fused;
  for (const std::vector<size_t>& group : members) {
    Values results;
    for (const size_t i : group) {
      const auto is_outside = [&](size_t user) {
        return grouping.group(user) != grouping.group(i);
      };
      const Value value{grouping.order[i]};
      if (is_root.contains(value) ||
          std::any_of(grouping.users(i).begin(), grouping.users(i).end(), is_outside)) {
        results.push_back(value);
      }
    }
    if (results.empty()) continue;
    const NodePtr node = make_group(graph, grouping, group, results);
    for (int i = 0; i < std::ssize(results); ++i) fused[results[i]] = {node, i};
  }
  return reconnect(graph, roots, fused);
}

}  // namespace lazygrad
