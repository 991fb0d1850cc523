// What all optimizers do around their rule.
#include "lazygrad/nn/optimizers.h"

#include "lazygrad/autodiff/transforms.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/nn/update_rule.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad::nn {
namespace {

Updates failed(const Node& error) { return {{error, error}}; }

Node widened(const Node& x) { return is_half(x.dtype()) ? cast(x, DType::f32) : x; }

// "adam/", or "adam2/" if another optimizer has state of that name in the graph.
std::string prefix_in(const Graph& graph, Optimizer::State& state) {
  for (const auto& [known, prefix] : state.graphs) {
    if (known == graph) return prefix;
  }
  const std::scoped_lock lock(graph.state().mutex);
  const ByName<Value>& named = graph.state().stored.named;
  for (int copy = 1;; ++copy) {
    std::string prefix = str(state.kind, copy == 1 ? "" : std::to_string(copy), "/");
    if (const auto next = named.lower_bound(prefix);
        next == named.end() || !next->first.starts_with(prefix)) {
      state.graphs.push_back({graph, prefix});
      return prefix;
    }
  }
}

Node find_or_add(const Graph& graph, const std::string& name, const Node& initial) {
  const Node found = graph.find(name);
  return found.ok() ? found : graph.variable(name, initial, {.trainable = false});
}

Nodes clipped(Nodes gradients, const GradientOptions& options) {
  if (const std::optional<double> limit = options.clip_value) {
    for (Node& gradient : gradients) gradient = clip(gradient, -*limit, *limit);
  }
  return options.clip_norm ? clip_by_global_norm(gradients, *options.clip_norm) : gradients;
}

void add_step(const Optimizer::State& state, const std::string& prefix, const Node& variable,
              const Node& gradient, const Node& rate, Updates& updates) {
  const Graph graph = variable.graph();
  StepContext step{.weight = variable, .gradient = gradient, .rate = rate, .updates = updates};
  step.state = [&](const char* name, const Node& like) {
    return find_or_add(graph, str(prefix, variable.name(), "/", name), zeros_like(like));
  };
  Node master;
  if (is_half(variable.dtype())) {
    master = find_or_add(graph, str(prefix, variable.name(), "/master"), widened(variable));
    // Where something else has set the weight, the master copy follows it.
    step.weight = where(equal(cast(master, variable.dtype()), variable), master, widened(variable));
  }
  if (state.options.l1 != 0) step.gradient += sign(step.weight) * state.options.l1;
  if (state.options.l2 != 0) step.gradient += step.weight * state.options.l2;
  const Node next = state.rule(step);
  if (master.is_set()) updates.push_back({master, next});
  updates.push_back({variable, cast(next, variable.dtype())});
}

}  // namespace

Node StepContext::scaled(const Node& change) const { return change * cast(rate, change.dtype()); }

Node StepContext::advance(const char* name, const std::function<Node(const Node&)>& next) const {
  const Node old = state(name, weight);
  updates.push_back({old, next(old)});
  return updates.back().value;
}

Nodes clip_by_global_norm(const Nodes& gradients, double limit) {
  Nodes norms, scaled;
  for (const Node& gradient : gradients)
    norms.push_back(cast(norm2(widened(gradient)), DType::f64));
  const Node norm = norm2(stack(norms));
  const Node finite =
      check(norm, is_finite(norm), "clip_by_global_norm: the gradients' norm is not finite");
  const Node scale = minimum(limit / (finite + 1e-6), 1);
  for (const Node& gradient : gradients) {
    scaled.push_back(
        cast(widened(gradient) * cast(scale, widened(gradient).dtype()), gradient.dtype()));
  }
  return scaled;
}

Nodes trainable_variables_of(const Node& value) {
  if (!value.ok()) return {};
  // What is behind stop_gradient or an integer is not being trained, so it must not decay either.
  NodeSet reached = {value.value().node.get()};
  const std::vector<NodePtr> order = topological_order({value.value()});
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (!reached.contains(node->get()) || (*node)->is("stop_gradient")) continue;
    for (const Value& operand : (*node)->operands) {
      if (is_float(operand.dtype())) reached.insert(operand.node.get());
    }
  }
  Nodes variables = value.graph().trainable_variables();
  std::erase_if(variables, [&](const Node& variable) {
    return !reached.contains(variable.value().node.get());
  });
  return variables;
}

Updates Optimizer::minimize(const Operand& loss) const {
  return minimize(loss, loss.node() != nullptr ? trainable_variables_of(*loss.node()) : Nodes());
}

Updates Optimizer::minimize(const Operand& loss, const Nodes& variables) const {
  if (variables.empty())
    return failed(refuse("minimize", {loss}, "the loss depends on no trainable variable"));
  return apply(variables, gradients(loss, variables));
}

Updates Optimizer::apply(const Nodes& variables, const Nodes& gradients) const {
  if (const absl::Status error = first_error(joined(variables, gradients)); !error.ok())
    return failed(Node(error));
  const auto refused = [&](const std::string& reason) {
    return failed(Node(invalid(state_->kind, ": ", reason)));
  };
  if (!state_->fault.empty()) return refused(state_->fault);
  if (variables.size() != gradients.size())
    return refused(
        str("got ", gradients.size(), " gradients for ", variables.size(), " variables"));
  if (variables.empty()) return {};
  const Graph graph = variables[0].graph();
  const std::string prefix = prefix_in(graph, *state_);
  Nodes wide;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!variables[i].value().node->is("variable"))
      return refused(str(variables[i], " is not a variable"));
    wide.push_back(widened(gradients[i]));
    if (wide[i].rank() != variables[i].rank() || !reshape(wide[i], variables[i].shape()).ok() ||
        (wide[i].shape().is_known() && wide[i].shape() != variables[i].shape())) {
      return refused(str("the gradient of ", variables[i], " has the shape ", wide[i].shape()));
    }
  }

  Updates totals, updates;
  Node is_due;
  if (const int runs = state_->options.accumulate; runs > 1) {
    const Node count = find_or_add(graph, str(prefix, variables[0].name(), "/accumulated"),
                                   Operand(0).as(graph, DType::i64));
    is_due = equal(count, runs - 1);
    totals.push_back({count, where(is_due, 0, count + 1)});
    for (size_t i = 0; i < variables.size(); ++i) {
      const Node total = find_or_add(graph, str(prefix, variables[i].name(), "/gradient"),
                                     zeros_like(widened(variables[i])));
      wide[i] = wide[i] / runs + total;
      totals.push_back({total, where(is_due, 0, wide[i])});
    }
  }
  wide = clipped(std::move(wide), state_->options);
  const Node rate = cast(state_->learning_rate.as(graph, DType::f64), DType::f64);
  for (size_t i = 0; i < variables.size(); ++i)
    add_step(*state_, prefix, variables[i], wide[i], rate, updates);
  for (Update& update : updates) {
    if (is_due.is_set()) update.value = where(is_due, update.value, update.variable);
  }
  return joined(std::move(updates), totals);
}

}  // namespace lazygrad::nn
