#include "lazygrad/runtime/passes/grouping.h"

#include "lazygrad/graph/value_map.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

constexpr int64_t kMaxReusedRow = 4096;
constexpr size_t kMostUsersSearched = 16;  // Keeps the time linear.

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
  Grouping(const std::vector<NodePtr>& order, const Values& roots)
      : order_(order), items_(order.size()) {
    index_.reserve(order.size());
    for (size_t i = 0; i < order.size(); ++i) {
      index_[order[i].get()] = i;
      items_[i].parent = i;
      items_[i].domain = domain_of(*order[i]);
      for (const Value& operand : order[i]->operands) {
        items_[i].operands.push_back(index_of(operand));
        items_[items_[i].operands.back()].users.push_back(i);
      }
    }
    for (const Value& root : roots) items_[index_of(root)].is_root = true;
  }

  void join() {
    for (size_t i = order_.size(); i-- > 0;) place_with_users(i);
    for (size_t i = 0; i < order_.size(); ++i) move_lone_reduction_up(i);
    for (size_t i = 0; i < order_.size(); ++i) items_[i].parent = group(i);
    for (const Indices& members : members_of_groups()) move_shrinking_part_up(members);
  }

  Groups groups() const {
    Groups groups;
    for (const Indices& members : members_of_groups()) {
      groups.emplace_back();
      for (const size_t i : members) groups.back().push_back(order_[i]);
    }
    return groups;
  }

 private:
  using Indices = std::vector<size_t>;
  struct Item {
    Domain domain;
    Indices operands, users;
    bool is_root = false;
    int64_t stage = 0;  // Counted back from the results. It rises along every edge between groups.
    size_t parent = 0;
    size_t members = 1;                // Of a group,
    const Ints* reused_row = nullptr;  // and the reduction that it goes on from.
  };

  size_t index_of(const Value& value) const { return index_.at(value.node.get()); }
  bool is_fusible(size_t i) const { return items_[i].domain.shape != nullptr; }
  size_t group(size_t i) {
    while (items_[i].parent != i) i = items_[i].parent = items_[items_[i].parent].parent;
    return i;
  }

  // Once the groups are joined, each parent is a group's label.
  std::vector<Indices> members_of_groups() const {
    std::vector<Indices> members(items_.size());
    for (size_t i = 0; i < items_.size(); ++i) {
      if (is_fusible(i)) members[items_[i].parent].push_back(i);
    }
    std::erase_if(members, std::mem_fn(&Indices::empty));
    return members;
  }

  Domain domain_of(const NodeData& node) const {
    if (is_reduction(node)) return {&node.operands[0].shape(), &node.get<Ints>("axes")};
    // Its run count, a scalar, is thereby in another loop.
    if (node.is("random_unit") && node.operands[0].shape().rank() == 0 &&
        node.shape().count().size() > 1)
      return {&node.shape()};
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
    if (!is_reduction(*order_[i]) || items_[group(i)].members != 1) return;
    const size_t source = index_of(order_[i]->operands[0]);
    if (is_fusible(source) && items_[source].domain.row == nullptr) unite(source, i);
  }

  // Whether that group could compute node i, once it has `part` too.
  bool fits_in(size_t i, size_t group, const absl::flat_hash_set<size_t>& part) const {
    const Item &item = items_[i], &label = items_[group];
    const auto is_reused = [&](const Ints* row) {
      return row == nullptr || (label.reused_row != nullptr && *row == *label.reused_row);
    };
    return !item.is_root && *item.domain.shape == *label.domain.shape &&
           (is_reduction(*order_[i]) || is_reused(item.domain.row)) &&
           std::ranges::all_of(item.operands, [&](size_t x) {
             return (items_[x].parent != group && !part.contains(x)) ||
                    is_reused(items_[x].domain.row);
           });
  }

  // The members that need nothing but what `earlier` makes or reads, and constants.
  absl::flat_hash_set<size_t> part_within_reach(const Indices& members, size_t earlier) const {
    absl::flat_hash_set<size_t> part;
    const auto is_in_earlier = [&](size_t i) { return items_[i].parent == earlier; };
    const auto is_at_hand = [&](size_t x) {
      return part.contains(x) || is_in_earlier(x) || order_[x]->op == &kConstant ||
             (items_[x].users.size() <= kMostUsersSearched &&
              std::ranges::any_of(items_[x].users, is_in_earlier));
    };
    for (const size_t i : members) {
      if (fits_in(i, earlier, part) && std::ranges::all_of(items_[i].operands, is_at_hand))
        part.insert(i);
    }
    return part;
  }

  // Such as an activation's slope, which is one array to keep where its ingredients are three.
  void move_shrinking_part_up(const Indices& members) {
    const size_t own = items_[members[0]].parent;
    absl::flat_hash_map<size_t, Indices> readers;  // Of each value from outside.
    std::optional<size_t> earlier;
    for (const size_t i : members) {
      for (const size_t x : items_[i].operands) {
        if (items_[x].parent == own) continue;
        readers[x].push_back(i);
        if (!earlier && is_fusible(x) && order_[x]->shape() == *items_[i].domain.shape)
          earlier = items_[x].parent;
      }
    }
    if (!earlier) return;
    const absl::flat_hash_set<size_t> part = part_within_reach(members, *earlier);
    const auto is_moved = [&](size_t i) { return part.contains(i); };
    const auto elements = [&](size_t i) { return order_[i]->shape().count().size(); };
    int64_t saved = 0;
    for (const auto& [x, own_readers] : readers)
      saved += std::ranges::all_of(own_readers, is_moved) ? elements(x) : 0;
    for (const size_t i : part)
      saved -= std::ranges::all_of(items_[i].users, is_moved) ? 0 : elements(i);
    if (2 * saved < items_[own].domain.shape->count().size()) return;
    for (const size_t i : part) items_[i].parent = *earlier;
  }

  void unite(size_t a, size_t b) {
    a = group(a);
    b = group(b);
    if (a == b) return;
    items_[b].parent = a;
    items_[a].members += items_[b].members;
  }

  const std::vector<NodePtr>& order_;
  std::vector<Item> items_;
  NodeMap<size_t> index_;
};

}  // namespace

bool is_reduction(const NodeData& node) {
  return node.op->kernel != nullptr && node.op->attributes[1].name == kKeep.name;
}

Groups group_into_loops(const std::vector<NodePtr>& order, const Values& roots, bool join) {
  Grouping grouping(order, roots);
  if (join) grouping.join();
  return grouping.groups();
}

}  // namespace lazygrad
