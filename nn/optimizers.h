// Optimizers, with PyTorch's formulas. Their steps are ordinary nodes, and their
// state is variables. Half-precision weights get an f32 master copy.
#pragma once

#include <memory>
#include <optional>

#include "lazygrad/graph/graph.h"

namespace lazygrad::nn {

// What happens to the gradients first, in this order.
struct GradientOptions {
  int accumulate = 1;  // Averages over this many runs, and takes a step in the last of them.
  std::optional<double> clip_value = {}, clip_norm = {};
  double l1 = 0, l2 = 0;  // Adds l1 * sign(w) + l2 * w. PyTorch calls l2 weight_decay.
};

class Optimizer {  // Keeps one state per variable, however many entries use it.
 public:
  struct State;
  explicit Optimizer(std::shared_ptr<State> state) : state_(std::move(state)) {}

  Updates minimize(const Operand& loss) const;  // Over the trainable variables that loss reaches.
  Updates minimize(const Operand& loss, const Nodes& variables) const;
  Updates apply(const Nodes& variables, const Nodes& gradients) const;

 private:
  std::shared_ptr<State> state_;
};

// A learning rate is a number or a scalar node, such as a schedule or an input.
struct SgdOptions {
  Operand learning_rate = 1e-2;
  double momentum = 0;
  bool nesterov = false;
  GradientOptions gradients = {};
};
struct AdamOptions {
  Operand learning_rate = 1e-3;
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  GradientOptions gradients = {};
};
struct AdamWOptions {
  Operand learning_rate = 1e-3;
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  double weight_decay = 1e-2;  // Shrinks the weights directly, unlike GradientOptions::l2.
  GradientOptions gradients = {};
};
struct AdaGradOptions {
  Operand learning_rate = 1e-2;
  double epsilon = 1e-10;
  GradientOptions gradients = {};
};
struct RmsPropOptions {
  Operand learning_rate = 1e-2;
  double alpha = 0.99, epsilon = 1e-8, momentum = 0;
  GradientOptions gradients = {};
};
struct AdaDeltaOptions {
  Operand learning_rate = 1.0;
  double rho = 0.9, epsilon = 1e-6;
  GradientOptions gradients = {};
};
Optimizer sgd(const SgdOptions& options = {});
Optimizer adam(const AdamOptions& options = {});
Optimizer adamw(const AdamWOptions& options = {});
Optimizer adagrad(const AdaGradOptions& options = {});
Optimizer rmsprop(const RmsPropOptions& options = {});
Optimizer adadelta(const AdaDeltaOptions& options = {});

// Scales the gradients so that their joint norm is at most `limit`. If that norm is not finite,
// the run fails.
Nodes clip_by_global_norm(const Nodes& gradients, double limit);
// The trainable variables that a value depends on.
Nodes trainable_variables_of(const Node& value);

}  // namespace lazygrad::nn
