#include "lazygrad/runtime/gradient_check.h"

#include <cmath>

#include "lazygrad/autodiff/transforms.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad {
namespace {

constexpr int64_t kMaxElementsChecked = 256;  // Of each point, evenly spread.

// One number that every element of ys counts in, each with another weight.
Node summary(const Graph& graph, const Nodes& ys) {
  Node total = zeros(graph, {});
  int phase = 0;
  for (const Node& y : ys) {
    if (y.ok() && !is_float(y.dtype())) continue;
    const Node weights =
        sin(cast(arange(graph, y.shape().count()), DType::f64) * 2.4 + ++phase) + 0.25;
    total += reduce_sum(cast(flatten(y), DType::f64) * weights);
  }
  return total;
}

absl::Status check_order(const Node& total, const NamedNodes& slopes, const Tensors& feeds,
                         const GradientCheckOptions& options) {
  const Graph graph = total.graph();
  // Every run must draw the same random values.
  const Rule first_run = [&](const NodePtr& node, const Nodes&) {
    return node->op == &kRunCount ? Nodes{Operand(0).as(graph, DType::i64)} : Nodes();
  };
  graph.add_entry("value", {.outputs = {{"total", rewrite(graph, {total.value()}, first_run)[0]}},
                            .mode = Mode::training});
  graph.add_entry("slopes", {.outputs = slopes, .mode = Mode::training});
  LG_ASSIGN_OR_RETURN(Session session, Session::create(graph, options.session));
  LG_ASSIGN_OR_RETURN(const Tensors found, session.run("slopes", feeds));
  LG_ASSIGN_OR_RETURN(BoundEntry value, session.bind("value", feeds));
  for (const auto& [name, slope] : found) {
    Tensor point = feeds[name];
    const std::span<double> x = point.data<double>();
    double largest = 1;
    for (const double s : slope.data<double>()) largest = std::max(largest, std::abs(s));
    for (int64_t i = 0; i < point.size(); i += point.size() / kMaxElementsChecked + 1) {
      const double centre = x[i];
      double difference = 0;
      for (const int side : {1, -1}) {
        x[i] = centre + side * options.step;
        LG_RETURN_IF_ERROR(value.run());
        difference += side * value.outputs()["total"].item<double>() / (2 * options.step);
      }
      x[i] = centre;
      const double computed = slope.data<double>()[i];
      if (!(std::abs(computed - difference) <= options.tolerance * largest) ||
          !std::isfinite(computed)) {
        return invalid("by ", name, " at ", position_of(i, point.shape()), " is ", computed,
                       ", but finite differences give ", difference);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status check_gradients(const std::function<Nodes(Nodes)>& f,
                             const std::vector<Tensor>& points,
                             const GradientCheckOptions& options) {
  const Graph graph({.default_dtype = DType::f64});
  Tensors feeds;
  Nodes arguments, xs;
  for (const Tensor& point : points) {
    LG_RETURN_IF_ERROR(point.status());
    const std::string name = str("argument ", arguments.size());
    feeds.set(name, point.clone());
    arguments.push_back(graph.input(name, point.dtype(), point.shape()));
    if (point.dtype() == DType::f64) xs.push_back(arguments.back());
  }
  if (xs.empty()) return invalid("check_gradients needs a point in f64");
  Nodes ys = f(arguments);
  for (int order = 1; order <= options.order; ++order) {
    const Node total = summary(graph, ys);
    LG_RETURN_IF_ERROR(total.status());
    ys = vjp({total}, xs, {ones_like(total)});
    NamedNodes slopes;
    for (size_t i = 0; i < xs.size(); ++i) slopes.emplace_back(xs[i].name(), ys[i]);
    LG_RETURN_IF_ERROR(
        in_context(str("derivative of order ", order), check_order(total, slopes, feeds, options)));
  }
  return absl::OkStatus();
}

}  // namespace lazygrad
