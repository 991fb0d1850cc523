#include "lazygrad/nn/schedules.h"

#include <numbers>

#include "lazygrad/graph/build.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad::nn {
namespace {

Node in_units_of(const Operand& step, int64_t steps) {
  if (steps < 1) return refuse("schedule", {step}, str("needs at least 1 step, not ", steps));
  return cast(step, DType::f64) / steps;
}

}  // namespace

Node step_counter(const Graph& graph, const std::string& name) {
  const Node count = graph.variable(name, Operand(0).as(graph, DType::i64));
  return with_update(count, Operand(true).as(graph, DType::boolean), count, count + 1);
}

Node step_decay(const Operand& step, double rate, int64_t every, double factor) {
  return pow(factor, floor(in_units_of(step, every))) * rate;
}

Node exponential_decay(const Operand& step, double rate, double factor) {
  return step_decay(step, rate, 1, factor);
}

Node linear_decay(const Operand& step, double rate, int64_t steps, double last_rate) {
  return minimum(in_units_of(step, steps), 1) * (last_rate - rate) + rate;
}

Node cosine_decay(const Operand& step, double rate, int64_t steps, double last_rate) {
  return (cos(minimum(in_units_of(step, steps), 1) * std::numbers::pi) + 1) *
             ((rate - last_rate) / 2) +
         last_rate;
}

Node warmup(const Operand& step, int64_t steps) { return minimum(in_units_of(step + 1, steps), 1); }

}  // namespace lazygrad::nn
