#include "lazygrad/runtime/cpu/lowering.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/cpu/steps.h"

namespace lazygrad::cpu {
namespace {

// Whether the result shares the memory of operand 0.
bool is_alias(const NodeData& node) { return node.op->view != nullptr || node.is("check"); }

class Lowering {
 public:
  Lowering(const Part& part, ProgramBuilder& program)
      : part_(part),
        parameters_(part.function.parameters),
        results_(part.function.results),
        program_(program) {}

  void run() {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      arrays_[parameters_[i]] = program_.external(static_cast<int64_t>(i), type_of(parameters_[i]));
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      const int parameter = part_.overwritten_by(i);
      targets_.push_back(parameter >= 0
                             ? arrays_[parameters_[parameter]]
                             : program_.external(static_cast<int64_t>(parameters_.size() + i),
                                                 type_of(results_[i])));
      results_of_[results_[i]].push_back(i);
      if (parameter >= 0) overwritten_.insert(targets_[i].buffer);
    }
    order_nodes();
    choose_destinations();
    for (const NodePtr& node : order_) {
      program_.node = node;
      const Values values = results_of(node);
      if (!arrays_.contains(values[0])) lower_node(*node, values);
      for (const Value& value : values) deliver(value);
    }
    program_.node = nullptr;
    for (const auto& [from, to] : last_copies_) emit_copy(program_, from, to);
  }

 private:
  // New values of parameters come last, so that they can be written in place.
  void order_nodes() {
    order_ = topological_order(results_);
    users_ = count_users(order_, results_);
    NodeSet is_late;
    for (size_t i = 0; i < results_.size(); ++i) {
      if (part_.overwritten_by(i) >= 0 && !results_[i].node->operands.empty())
        is_late.insert(results_[i].node.get());
    }
    for (const NodePtr& node : order_) {
      for (const Value& operand : node->operands) {
        if (is_late.contains(operand.node.get())) is_late.insert(node.get());
        sole_user_[operand] = users_[operand] == 1 ? node : nullptr;
        if (node->op->name.starts_with("contract")) contracted_.insert(operand);
      }
    }
    // Parameters go first of all, since those that are results must be read before any changes.
    std::stable_partition(order_.begin(), order_.end(),
                          [](const NodePtr& node) { return is_given(*node); });
    std::stable_partition(order_.begin(), order_.end(),
                          [&](const NodePtr& node) { return !is_late.contains(node.get()); });
  }

  Value owner_of(const Value& value) const {
    const auto found = owners_.find(value);
    return found != owners_.end() ? found->second : value;
  }

  // Whether a step can write `value` over `parameter` while it reads that: element for element.
  bool can_read_and_overwrite(const Value& value, const Value& parameter) const {
    const NodeData& node = *value.node;
    const auto is_apart = [&](const Value& x) {
      return x == parameter || owner_of(x) != parameter;
    };
    if (!std::all_of(node.operands.begin(), node.operands.end(), is_apart)) return false;
    if (!node.is("fused")) return node.is("adam_step");
    const auto is_within = [&](const NodePtr& part) {
      return part->shape().count().size() <= value.shape().count().size();
    };
    const std::vector<NodePtr> parts = topological_order(node.regions[0].results);
    return std::all_of(parts.begin(), parts.end(), is_within);
  }

  void choose_destinations() {
    int64_t last_fallible = -1;
    for (const NodePtr& node : order_) {
      const int64_t here = std::ssize(position_);
      position_[node.get()] = here;
      if (is_alias(*node)) owners_.emplace(Value{node}, owner_of(node->operands[0]));
      if (node->op->fallible) last_fallible = here;
      for (const Value& operand : node->operands) last_use_[owner_of(operand)] = here;
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      const Value& value = results_[i];
      const NodeData& node = *value.node;
      if (const int parameter = part_.overwritten_by(i); parameter >= 0) {
        const int64_t here = position_[&node],
                      read_until = last_use_.try_emplace(parameters_[parameter], -1).first->second;
        const bool is_free =
            read_until < here ||
            (read_until == here && can_read_and_overwrite(value, parameters_[parameter]));
        // Other nodes hand their destination on to earlier ones.
        const bool writes_here = !is_alias(node) && !node.is("concat");
        if (here <= last_fallible || !is_free || !writes_here) continue;
      }
      destinations_.try_emplace(value, targets_[i]);
    }
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) hand_on_destination(*node);
    for (const Value& result : results_) last_use_[owner_of(result)] = INT64_MAX;
  }

  // Lets a value be computed where a reshape or a concat would have it copied to.
  void hand_on_destination(const NodePtr& node) {
    if (node->is("concat") && node->axis() + 1 == node->shape().rank() &&
        !destinations_.contains({node})) {
      destinations_[{node}] = program_.temporary(node->dtype(), node->shape().sizes());
    }
    const auto found = destinations_.find({node});
    if (found == destinations_.end()) return;
    const Array whole = found->second;
    if (node->is("reshape")) {
      const Value& operand = node->operands[0];
      if (auto layout = whole.layout.reshaped(operand.shape().sizes()))
        destinations_.try_emplace(operand, whole.with(*layout));
    } else if (node->is("concat")) {
      const std::vector<Layout> places = node->op->placements(*node, whole.layout);
      for (size_t i = 0; i < places.size(); ++i)
        destinations_.try_emplace(node->operands[i], whole.with(places[i]));
    }
  }

  Array lower_view(const NodeData& node, const Value& value, Array x) {
    if (node.shape().count() == 0) return x.with(Layout::dense(node.shape().sizes()));
    // Windows are short, so the batch makes the long runs.
    if (node.is("windows") &&
        (contracted_.contains(value) ||
         (x.layout.sizes[0] >= kBlock && index_of(node.get<Ints>("axes"), 0) < 0)))
      x = in_order(program_, x, batch_innermost(x.layout.rank()));
    if (std::optional<Layout> layout = node.op->view(node, x.layout)) return x.with(*layout);
    x = row_major(program_, x);
    return x.with(node.op->view(node, x.layout).value_or(Layout()));
  }

  // Memory that has just been read is in the cache, so it is the cheapest to write to.
  bool is_spent_by(const NodeData& node, const Value& operand, const ValueMap<int>& uses) const {
    const Value owner = owner_of(operand);
    return program_.options.reuse_buffers && !owner.node->operands.empty() &&
           last_use_.at(owner) == position_.at(&node) && !destinations_.contains(owner) &&
           owner.shape().count() == operand.shape().count() && uses.at(owner) == 1;
  }

  void lower_node(const NodeData& node, const Values& values) {
    Lowered op{program_, plans_, part_, node};
    ValueMap<int> uses;
    for (const Value& operand : node.operands) ++uses[owner_of(operand)];
    for (const Value& operand : node.operands) {
      op.x.push_back(arrays_.at(operand));
      op.is_spent.push_back(is_spent_by(node, operand, uses));
    }
    for (const Value& value : values) {
      const auto found = destinations_.find(value);
      op.destinations.push_back(found != destinations_.end() ? std::optional(found->second)
                                                             : std::nullopt);
    }
    const NodePtr user = sole_user_[values[0]];
    if (const Tensor* constant = constant_of(values[0])) {
      arrays_[values[0]] = program_.constant(*constant);
    } else if (node.op->view != nullptr) {
      arrays_.emplace(values[0], lower_view(node, values[0], op.x[0]));
    } else if (node.is("contract") && user != nullptr && user->is("fold_windows") &&
               can_absorb(node, *user)) {
      arrays_[{user}] = lower_folded_contract(op, *user);
    } else {
      const Arrays results = find_lowering(node)(op);
      for (size_t i = 0; i < values.size(); ++i) arrays_[values[i]] = results[i];
    }
  }

  // Copies a value to the results that it is, unless it was computed there.
  void deliver(const Value& value) {
    const auto found = results_of_.find(value);
    if (found == results_of_.end()) return;
    Array source = arrays_.at(value);
    for (const size_t i : found->second) {
      const Array& target = targets_[i];
      const bool is_there =
          source.buffer == target.buffer && source.layout.offset == 0 && source.layout.is_dense();
      if (is_there) continue;
      if (part_.overwritten_by(i) < 0) {
        emit_copy(program_, source, target);
        continue;
      }
      // The old value of another parameter must be set aside before that one is overwritten.
      if (overwritten_.contains(source.buffer)) {
        const Array aside = program_.temporary(source.dtype, source.layout.sizes);
        emit_copy(program_, std::exchange(source, aside), aside);
      }
      last_copies_.emplace_back(source, target);
    }
  }

  const Part& part_;
  const Values &parameters_, &results_;
  ProgramBuilder& program_;
  ContractionPlans plans_;
  std::vector<NodePtr> order_;
  NodeMap<int64_t> position_;
  ValueMap<int64_t> last_use_;  // Of the memory that a value owns.
  ValueMap<int> users_;
  ValueMap<NodePtr> sole_user_;
  ValueSet contracted_;
  ValueMap<Value> owners_;  // Of the memory of aliases.
  ValueMap<Array> arrays_, destinations_;
  Arrays targets_;  // Of the results.
  ValueMap<std::vector<size_t>> results_of_;
  absl::flat_hash_set<size_t> overwritten_;
  std::vector<std::pair<Array, Array>> last_copies_;
};

}  // namespace

void lower(const Part& part, ProgramBuilder& program) { Lowering(part, program).run(); }

}  // namespace lazygrad::cpu
