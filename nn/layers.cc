#include "lazygrad/nn/layers.h"
#include "absl/strings/ascii.h"
#include "lazygrad/graph/graph_state.h"

#include <cmath>

#include "lazygrad/graph/build.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad::nn {
namespace {

double bound_for(int64_t fan_in) {
  return fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
}

Node filled_variable(const Graph& graph, std::string name, int64_t size, double value,
                     bool trainable = true) {
  return graph.variable(std::move(name), full(graph, {size}, value), {.trainable = trainable});
}

}  // namespace

Node uniform_variable(const Graph& graph, std::string name, Shape shape, double bound) {
  const Node initial = random_uniform(graph, std::move(shape), -bound, bound);
  return graph.variable(name, initial.ok() ? initial : Node(in_context(name, initial.status())));
}

void freeze(const Graph& graph, std::string_view prefix) {
  const auto is_in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  bool is_found = false;
  for (const Node& variable : graph.variables()) {
    const std::string name = variable.name();
    const bool is_within =
        name.starts_with(prefix) &&
        (prefix.empty() || name.size() == prefix.size() || !absl::ascii_isalnum(prefix.back()) ||
         !is_in_word(name[prefix.size()]));
    if (is_within) graph.set_trainable(variable, false);
    is_found = is_found || is_within;
  }
  if (!is_found) graph.state().record(invalid("freeze: no variable is within '", prefix, "'"));
}

Linear::Linear(const Graph& graph, const std::string& name, int64_t in, int64_t out,
               LinearOptions options)
    : weight(uniform_variable(graph, name + ".weight", {out, in}, bound_for(in))) {
  if (options.bias) bias = uniform_variable(graph, name + ".bias", {out}, bound_for(in));
}

Node Linear::operator()(const Operand& x) const { return linear(x, weight, bias); }

template <int kSpatial, bool kTransposed>
Conv<kSpatial, kTransposed>::Conv(const Graph& graph, const std::string& name, int64_t in,
                                  int64_t out, const PerAxis& kernel, ConvOptions options)
    : options_(options) {
  if (options.groups < 1 || in % options.groups != 0 || out % options.groups != 0) {
    weight = graph.variable(
        name, Node(invalid(name, ": ", in, " and ", out, " channels do not both divide into ",
                           options.groups, " groups")));
    return;
  }
  const Ints window = kernel.resolve(kSpatial);
  const int64_t per_group = (kTransposed ? out : in) / options.groups;
  const double bound = bound_for(per_group * product(window));
  weight = uniform_variable(graph, name + ".weight",
                            joined({kTransposed ? in : out, per_group}, window), bound);
  if (options.bias) bias = uniform_variable(graph, name + ".bias", {out}, bound);
}

template <int kSpatial, bool kTransposed>
Node Conv<kSpatial, kTransposed>::operator()(const Operand& x) const {
  constexpr auto convolve = kTransposed ? (kSpatial == 1 ? conv_transpose1d : conv_transpose2d)
                                        : (kSpatial == 1 ? conv1d : conv2d);
  return convolve(x, weight,
                  {options_.stride, options_.padding, options_.dilation, options_.groups,
                   options_.output_padding, bias});
}

template class Conv<1, false>;
template class Conv<2, false>;
template class Conv<1, true>;
template class Conv<2, true>;

Embedding::Embedding(const Graph& graph, const std::string& name, int64_t count, int64_t width)
    : weight(graph.variable(name + ".weight", random_normal(graph, {count, width}))) {}

Node Embedding::operator()(const Operand& indices) const {
  const Node given = indices.as(weight.graph(), DType::i64);
  if (!weight.ok() || !is_integer(given.dtype()))
    return gather({weight, indices.source()}, indices);
  // gather would count a negative index from the end.
  return gather(
      {weight, indices.source()},
      check_indices({given, indices.source()}, weight.shape()[0], weight.name() + ": an index"));
}

LayerNorm::LayerNorm(const Graph& graph, const std::string& name, int64_t width, double epsilon)
    : weight(filled_variable(graph, name + ".weight", width, 1)),
      bias(filled_variable(graph, name + ".bias", width, 0)),
      epsilon(epsilon) {}

Node LayerNorm::operator()(const Operand& x) const {
  return layer_norm(x, {weight, bias, epsilon});
}

RmsNorm::RmsNorm(const Graph& graph, const std::string& name, int64_t width, double epsilon)
    : weight(filled_variable(graph, name + ".weight", width, 1)), epsilon(epsilon) {}

Node RmsNorm::operator()(const Operand& x) const {
  return rms_norm(x, {.weight = weight, .epsilon = epsilon});
}

GroupNorm::GroupNorm(const Graph& graph, const std::string& name, int groups, int64_t channels,
                     double epsilon)
    : weight(filled_variable(graph, name + ".weight", channels, 1)),
      bias(filled_variable(graph, name + ".bias", channels, 0)),
      groups(groups),
      epsilon(epsilon) {}

Node GroupNorm::operator()(const Operand& x) const {
  return group_norm(x, groups, {weight, bias, epsilon});
}

BatchNorm::BatchNorm(const Graph& graph, const std::string& name, int64_t channels)
    : BatchNorm(graph, name, channels, {}) {}

BatchNorm::BatchNorm(const Graph& graph, const std::string& name, int64_t channels, Options options)
    : weight(filled_variable(graph, name + ".weight", channels, 1)),
      bias(filled_variable(graph, name + ".bias", channels, 0)),
      running_mean(filled_variable(graph, name + ".running_mean", channels, 0, false)),
      running_var(filled_variable(graph, name + ".running_var", channels, 1, false)),
      num_batches_tracked(
          graph.variable(name + ".num_batches_tracked", Operand(0).as(graph, DType::i64))),
      options_(options) {}

Node BatchNorm::operator()(const Operand& x) const {
  const Node y =
      batch_norm(x, running_mean, running_var, {weight, bias, options_.epsilon, options_.momentum});
  return with_update(y, is_training(y.graph()), num_batches_tracked, num_batches_tracked + 1);
}

}  // namespace lazygrad::nn
