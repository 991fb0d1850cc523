// Learning rates that change over time. Each is an f64 scalar node, and a factor for another.
#pragma once

#include <string>

#include "lazygrad/graph/graph.h"

namespace lazygrad::nn {

// 0 at first, and 1 more after each training run that needs it. It is a variable, so it is saved.
Node step_counter(const Graph& graph, const std::string& name = "step");

Node step_decay(const Operand& step, double rate, int64_t every, double factor = 0.1);
Node exponential_decay(const Operand& step, double rate, double factor);  // Per step.
// These reach their last rate after `steps`, and stay there.
Node linear_decay(const Operand& step, double rate, int64_t steps, double last_rate = 0);
Node cosine_decay(const Operand& step, double rate, int64_t steps, double last_rate = 0);
Node warmup(const Operand& step, int64_t steps);  // From 1 / steps up to 1.

}  // namespace lazygrad::nn
