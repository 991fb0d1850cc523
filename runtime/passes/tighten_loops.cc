#include "lazygrad/autodiff/vectorize.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"
#include "lazygrad/runtime/passes/fixed_matrix.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

// What a value of the body depends on.
enum class Reach { captures, sequences, carries };

// Rebuilds one scan. Matrix products leave the loop where they can, and become one large product:
// those of the sequences go before it, and those that only feed a result or a total go after it.
class Loop {
 public:
  Loop(const Graph& graph, const NodeData& node, Nodes operands)
      : graph_(graph),
        node_(node),
        parts_(node),
        body_(node.regions[0]),
        operands_(std::move(operands)) {}

  Nodes rebuild(std::vector<bool> is_used) {
    keep_needed_carries(is_used);
    Values used;
    for (size_t i = 0; i < is_used.size(); ++i) {
      if (is_used[i]) used.push_back(body_.results[i]);
    }
    classify(used);
    std::vector<Outcome> outcomes;
    for (int64_t i = 0; i < std::ssize(is_used); ++i) {
      if (is_used[i]) outcomes.push_back(i < parts_.carries ? plan_carry(i) : plan_sequence(i));
    }
    const Scanned loop = run(outcomes);
    if (auto error = first_error(joined(loop.carry, loop.ys)); !error.ok()) return {Node(error)};
    Nodes results(is_used.size());
    auto carry = loop.carry.begin();
    for (const Outcome& outcome : outcomes) {
      Node& result = results[outcome.index];
      if (outcome.index < parts_.carries)
        result = outcome.terms.empty() ? operands_[outcome.index] : *carry++;
      if (outcome.index >= parts_.carries && outcome.later.empty())
        result = stacked(outcome.terms[0], loop.ys);
      for (const Value& product : outcome.later) {
        const Node all = contract_after(*product.node, loop.ys, outcome.index >= parts_.carries);
        result = result.is_set() ? result + all : all;
        if (result.ok()) result.value().node->is_backward = product.node->is_backward;
      }
    }
    return results;
  }

 private:
  // One result of the scan: `terms` add up to it within the loop, and `later` join after it.
  struct Outcome {
    int64_t index;
    Values terms, later;
  };

  void keep_needed_carries(std::vector<bool>& is_used) const {
    NodeMap<size_t> carry_of;
    for (int64_t i = 0; i < parts_.carries; ++i) carry_of[body_.parameters[i].node.get()] = i;
    Values pending;
    for (size_t i = 0; i < is_used.size(); ++i) {
      if (is_used[i]) pending.push_back(body_.results[i]);
    }
    for (NodeSet seen; !pending.empty();) {
      const NodePtr node = pending.back().node;
      pending.pop_back();
      if (!seen.insert(node.get()).second) continue;
      pending = joined(std::move(pending), node->operands);
      if (const auto carry = carry_of.find(node.get()); carry != carry_of.end()) {
        is_used[carry->second] = true;
        pending.push_back(body_.results[carry->second]);
      }
    }
  }

  void classify(const Values& used) {
    for (const Value& x : parts_.carry(body_.parameters)) reach_[x.node.get()] = Reach::carries;
    for (const Value& x : parts_.xs(body_.parameters)) reach_[x.node.get()] = Reach::sequences;
    const std::vector<NodePtr> order = topological_order(used);
    users_ = count_users(order, used);
    for (const NodePtr& node : order) {
      Reach reach = reach_[node.get()];
      for (const Value& operand : node->operands) reach = std::max(reach, reach_of(operand));
      // A user's kernel runs when the user said, and a loop or branch is not made one of a batch.
      const bool stays = node->is("call") || (!node->regions.empty() && reach == Reach::sequences);
      reach_[node.get()] = stays ? Reach::carries : reach;
    }
  }

  Reach reach_of(const Value& value) { return reach_[value.node.get()]; }

  bool can_follow_loop(const Value& value) {
    return value.node->is("contract") && users_[value] == 1 && reach_of(value) != Reach::captures;
  }

  // A running total of products is one product over all the steps.
  Outcome plan_carry(int64_t index) {
    Outcome outcome{index};
    const Value &total = body_.parameters[index], &next = body_.results[index];
    bool has_total = false;
    for (Values pending = {next}; !pending.empty();) {
      const Value term = pending.back();
      pending.pop_back();
      const Values& operands = term.node->operands;
      const auto varies = [&](const Value& x) { return reach_of(x) != Reach::captures; };
      if (term.shape() != total.shape()) return {index, {next}};
      if (term.node->is("add") && users_[term] == 1) {
        pending = joined(std::move(pending), operands);
      } else if (can_follow_loop(term) && varies(operands[0]) && varies(operands[1])) {
        outcome.later.push_back(term);
      } else {
        has_total = has_total || term == total;
        outcome.terms.push_back(term);
      }
    }
    if (!has_total || users_[total] != 1 || outcome.later.empty()) return {index, {next}};
    if (outcome.terms.size() == 1) outcome.terms.clear();
    return outcome;
  }

  Outcome plan_sequence(int64_t index) {
    const Value& y = body_.results[index];
    return can_follow_loop(y) ? Outcome{index, {}, {y}} : Outcome{index, {y}};
  }

  Nodes before_loop(const Values& values) const {
    return inline_region(graph_, {parts_.captures(body_.parameters), values},
                         parts_.captures(operands_));
  }

  Nodes for_all_steps(const Values& values) const {
    return vectorize(graph_, values,
                     {.size = parts_.xs(operands_)[0].shape()[0],
                      .batched = parts_.xs(body_.parameters),
                      .batches = parts_.xs(operands_),
                      .shared = parts_.captures(body_.parameters),
                      .shared_values = parts_.captures(operands_)});
  }

  Node stacked(const Value& value, const Nodes& ys) {
    return reach_of(value) == Reach::carries ? ys[recorded_[value]] : for_all_steps({value})[0];
  }

  Node contract_after(const NodeData& product, const Nodes& ys, bool keeps_steps) {
    Labels labels = labels_of(product);
    const Ints step = {unused_label(product)};
    const auto operand = [&](const Value& x, Ints& own) {
      if (reach_of(x) == Reach::captures) return before_loop({x})[0];
      own = joined(step, own);
      return stacked(x, ys);
    };
    const Node a = operand(product.operands[0], labels.a),
               b = operand(product.operands[1], labels.b);
    if (keeps_steps) labels.result = joined(step, labels.result);
    const int64_t first_id = next_node_id(graph_);
    Node all = contract(a, b, labels);
    attribute_to(product, {all}, first_id, product.is_backward);
    return all;
  }

  int fixed_operand(const NodeData& node) {
    if (!node.is("contract")) return -1;
    if (reach_of(node.operands[1]) == Reach::captures) return 1;
    return reach_of(node.operands[0]) == Reach::captures ? 0 : -1;
  }

  Scanned run(const std::vector<Outcome>& outcomes) {
    Values carried, terms, recorded;
    Nodes initial;
    const auto record = [&](const Value& value) {
      if (reach_of(value) == Reach::carries &&
          recorded_.try_emplace(value, recorded.size()).second) {
        recorded.push_back(value);
      }
    };
    for (const Outcome& outcome : outcomes) {
      if (outcome.index < parts_.carries && !outcome.terms.empty()) {
        carried.push_back(body_.parameters[outcome.index]);
        initial.push_back(operands_[outcome.index]);
        terms = joined(std::move(terms), outcome.terms);
      } else if (!outcome.terms.empty()) {
        record(outcome.terms[0]);
      }
      for (const Value& product : outcome.later) {
        for (const Value& operand : product.node->operands) record(operand);
      }
    }
    const Values roots = joined(terms, recorded);
    if (roots.empty()) return {};

    // Cheap functions of the sequences stay in the loop, where they fuse.
    Values fixed, streamed;
    ValueSet seen;
    for (Values pending = roots; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (!seen.insert(value).second) continue;
      const NodeData& node = *value.node;
      const bool is_cheap =
          node.op->elementwise || node.op->view != nullptr || node.op->expand != nullptr;
      if (reach_of(value) == Reach::captures) {
        fixed.push_back(value);
      } else if (reach_of(value) == Reach::sequences && !is_cheap) {
        streamed.push_back(value);
      } else {
        pending = joined(std::move(pending), node.operands);
      }
    }
    const Nodes fixed_values = before_loop(fixed);
    const Nodes sequences =
        streamed.empty() ? Nodes{parts_.xs(operands_)[0]} : for_all_steps(streamed);
    const Rule use_prepared = [&](const NodePtr& node, const Nodes& x) {
      const int operand = fixed_operand(*node);
      return operand >= 0 ? with_matrix_laid_out({*node, graph_, x}, operand) : Nodes();
    };
    const auto body = [&](const Nodes& carry, const Nodes& xs) {
      const Nodes values =
          rewrite(graph_, roots, use_prepared,
                  {.from = joined(joined(carried, streamed), fixed),
                   .to = joined(joined(carry, part_of(xs, 0, streamed.size())), fixed_values)});
      Scanned step{.ys = part_of(values, terms.size())};
      auto term = values.begin();
      for (const Outcome& outcome : outcomes) {
        for (size_t i = 0; i < outcome.terms.size() && outcome.index < parts_.carries;
             ++i, ++term) {
          if (i == 0) step.carry.emplace_back();
          step.carry.back() = i == 0 ? *term : step.carry.back() + *term;
        }
      }
      return step;
    };
    return scan(body, initial, sequences, {.reverse = parts_.reverse}, node_.source);
  }

  const Graph& graph_;
  const NodeData& node_;
  const ScanParts parts_;
  const Region& body_;
  const Nodes operands_;
  NodeMap<Reach> reach_;
  ValueMap<int> users_;
  ValueMap<size_t> recorded_;
};

}  // namespace

Nodes tighten_loops(const Graph& graph, const Values& roots) {
  if (!has_regions(roots)) return to_nodes(graph, roots);
  const ValueMap<int> users = count_users(topological_order(roots), roots);
  const Nodes outer =
      rewrite(graph, roots, [&](const NodePtr& node, const Nodes& operands) -> Nodes {
        // With no steps, nothing of the body may run.
        if (!node->is("scan") || ScanParts(*node).xs(operands)[0].shape()[0] == 0) return {};
        std::vector<bool> is_used;
        for (const Value& result : results_of(node)) is_used.push_back(users.contains(result));
        return Loop(graph, *node, operands).rebuild(std::move(is_used));
      });
  if (!first_error(outer).ok()) return outer;
  // Inner loops come second, once it is known which of their results the outer ones use.
  return rewrite(graph, to_values(outer), [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    Regions regions = node->regions;
    for (Region& region : regions) {
      const Nodes results = tighten_loops(graph, region.results);
      if (!first_error(results).ok()) return results;
      region.results = to_values(results);
    }
    return regions.empty() ? Nodes() : remake(graph, *node, operands, node->attributes, regions);
  });
}

}  // namespace lazygrad
