// What each optimizer defines, and what it has to work with.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "lazygrad/nn/optimizers.h"

namespace lazygrad::nn {

// One variable's step, in f32 or f64.
struct StepContext {
  Node weight, gradient;
  Node rate;  // In f64.
  std::function<Node(const char* name, const Node& like)>
      state;  // A variable that starts as zeros.
  Updates& updates;

  Node scaled(const Node& change) const;  // By the learning rate.
  // Updates the state of that name to next(its value), and gives the new value.
  Node advance(const char* name, const std::function<Node(const Node&)>& next) const;
};

struct Optimizer::State {
  std::string kind;
  Operand learning_rate;
  GradientOptions options;
  std::function<Node(const StepContext& step)> rule;  // Gives the new weight.
  std::string fault = {};                             // In the options.

  struct PerGraph {
    Graph graph;
    std::string prefix;  // Of the state's names.
  };
  std::vector<PerGraph> graphs = {};
};

}  // namespace lazygrad::nn
