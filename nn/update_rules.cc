// The update rules.
#include "lazygrad/graph/status.h"
#include "lazygrad/nn/update_rule.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad::nn {
namespace {

struct Bounded {
  const char* name;
  double value;
  bool is_fraction = false;
};

template <class Options>
Optimizer make(std::string kind, const Options& options, std::vector<Bounded> bounded,
               std::function<Node(const StepContext&)> rule) {
  const Operand& rate = options.learning_rate;
  const GradientOptions& gradients = options.gradients;
  auto state = std::make_shared<Optimizer::State>(
      Optimizer::State{std::move(kind), rate, gradients, std::move(rule)});
  bounded.insert(bounded.end(), {{"l1", gradients.l1},
                                 {"l2", gradients.l2},
                                 {"clip_value", gradients.clip_value.value_or(0)},
                                 {"clip_norm", gradients.clip_norm.value_or(0)}});
  if (rate.real() != nullptr) bounded.push_back({"learning_rate", *rate.real()});
  for (const auto& [name, value, is_fraction] : bounded) {
    if (!(value >= 0) || (is_fraction && value >= 1)) {
      state->fault =
          str(name, " must be at least 0", is_fraction ? " and under 1" : "", ", not ", value);
    }
  }
  if (gradients.accumulate < 1) state->fault = "accumulate must be at least 1";
  if (rate.rank() != 0) state->fault = "the learning rate must be a scalar";
  return Optimizer(std::move(state));
}

Node with_momentum(const StepContext& step, const Node& change, double momentum) {
  if (momentum == 0) return change;
  return step.advance("momentum", [&](const Node& old) { return old * momentum + change; });
}

Node moving_square(const StepContext& step, const char* name, const Node& x, double decay) {
  return step.advance(name, [&](const Node& old) { return old * decay + x * (1 - decay) * x; });
}

template <class Options>
Optimizer make_adam(std::string kind, const Options& options, double weight_decay) {
  const AdamStep constants{options.beta1, options.beta2, options.epsilon};
  const std::vector<Bounded> bounded = {{"beta1", options.beta1, true},
                                        {"beta2", options.beta2, true},
                                        {"epsilon", options.epsilon},
                                        {"weight_decay", weight_decay}};
  return make(std::move(kind), options, bounded, [=](const StepContext& step) {
    const Node first = step.state("first_moment", step.weight),
               second = step.state("second_moment", step.weight);
    const Node count = step.state("step", Operand(0).as(step.weight.graph(), DType::i64)),
               next_count = count + 1;
    const Node weight = weight_decay == 0
                            ? step.weight
                            : step.weight * cast(1 - step.rate * weight_decay, step.weight.dtype());
    const Nodes next =
        adam_step(weight, step.gradient, first, second, next_count, step.rate, constants);
    step.updates.insert(step.updates.end(),
                        {{first, next[1]}, {second, next[2]}, {count, next_count}});
    return next[0];
  });
}

}  // namespace

Optimizer sgd(const SgdOptions& options) {
  return make("sgd", options, {{"momentum", options.momentum}}, [=](const StepContext& step) {
    const Node velocity = with_momentum(step, step.gradient, options.momentum);
    return step.weight -
           step.scaled(options.nesterov ? velocity * options.momentum + step.gradient : velocity);
  });
}

Optimizer adam(const AdamOptions& options) { return make_adam("adam", options, 0); }

Optimizer adamw(const AdamWOptions& options) {
  return make_adam("adamw", options, options.weight_decay);
}

Optimizer adagrad(const AdaGradOptions& options) {
  return make("adagrad", options, {{"epsilon", options.epsilon}}, [=](const StepContext& step) {
    const Node sum =
        step.advance("sum", [&](const Node& old) { return square(step.gradient) + old; });
    return step.weight - step.scaled(step.gradient / (sqrt(sum) + options.epsilon));
  });
}

Optimizer rmsprop(const RmsPropOptions& options) {
  const std::vector<Bounded> bounded = {
      {"alpha", options.alpha, true}, {"epsilon", options.epsilon}, {"momentum", options.momentum}};
  return make("rmsprop", options, bounded, [=](const StepContext& step) {
    const Node squares = moving_square(step, "mean_square", step.gradient, options.alpha);
    return step.weight -
           step.scaled(with_momentum(step, step.gradient / (sqrt(squares) + options.epsilon),
                                     options.momentum));
  });
}

Optimizer adadelta(const AdaDeltaOptions& options) {
  return make("adadelta", options, {{"rho", options.rho, true}, {"epsilon", options.epsilon}},
              [=](const StepContext& step) {
                const Node squares = moving_square(step, "mean_square", step.gradient, options.rho);
                const Node past = step.state("mean_square_change", step.weight);
                const Node change =
                    sqrt(past + options.epsilon) / sqrt(squares + options.epsilon) * step.gradient;
                moving_square(step, "mean_square_change", change, options.rho);
                return step.weight - step.scaled(change);
              });
}

}  // namespace lazygrad::nn
