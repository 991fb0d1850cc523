#include "lazygrad/nn/transformer.h"

#include <cmath>

#include "lazygrad/graph/build.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad::nn {

MultiHeadAttention::MultiHeadAttention(const Graph& graph, const std::string& name, int64_t width,
                                       int heads)
    : in_proj_weight(uniform_variable(graph, name + ".in_proj_weight", {3 * width, width},
                                      std::sqrt(1.5 / static_cast<double>(width)))),
      in_proj_bias(graph.variable(name + ".in_proj_bias", zeros(graph, {3 * width}))),
      out_proj(graph, name + ".out_proj", width, width, {.bias = false}),
      heads_(heads) {
  out_proj.bias = graph.variable(name + ".out_proj.bias", zeros(graph, {width}));
}

Node MultiHeadAttention::attend(const Nodes& projected, const AttentionOptions& options) const {
  const Dim width = projected[0].shape()[-1];
  if (heads_ < 1 || projected[0].rank() < 2 || width / heads_ * heads_ != width) {
    return refuse(
        "MultiHeadAttention", {projected[0]},
        str("needs [batch, length, width], with a width that divides into ", heads_, " heads"));
  }
  Nodes by_head;
  for (const Node& x : projected) {
    by_head.push_back(swap_axes(
        reshape(x, join(x.shape().part(0, x.rank() - 1), {heads_, width / heads_})), -2, -3));
  }
  return out_proj(
      flatten(swap_axes(attention(by_head[0], by_head[1], by_head[2], options), -2, -3), -2));
}

Node MultiHeadAttention::operator()(const Operand& x, const AttentionOptions& options) const {
  return attend(split(linear(x, in_proj_weight, in_proj_bias), 3, -1), options);
}

Node MultiHeadAttention::operator()(const Operand& query, const Operand& key, const Operand& value,
                                    const AttentionOptions& options) const {
  const Nodes weights = split(in_proj_weight, 3, 0), biases = split(in_proj_bias, 3, 0);
  return attend({linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
                 linear(value, weights[2], biases[2])},
                options);
}

TransformerBlock::TransformerBlock(const Graph& graph, const std::string& name, int64_t width,
                                   int heads, int64_t hidden, TransformerOptions options)
    : self_attn(graph, name + ".self_attn", width, heads),
      linear1(graph, name + ".linear1", width, hidden),
      linear2(graph, name + ".linear2", hidden, width),
      norm1(graph, name + ".norm1", width),
      norm2(graph, name + ".norm2", width),
      options_(std::move(options)) {
  if (!options_.activation) options_.activation = [](const Node& x) { return gelu(x); };
}

Node TransformerBlock::operator()(const Operand& x, const AttentionOptions& options) const {
  const auto dropped = [&](const Node& y) {
    return options_.dropout != 0 ? dropout(y, options_.dropout) : y;
  };
  const auto feed_forward = [&](const Node& y) {
    return dropped(linear2(dropped(options_.activation(linear1(y)))));
  };
  if (options_.norm_first) {
    const Node y = x + dropped(self_attn(norm1(x), options));
    return y + feed_forward(norm2(y));
  }
  const Node y = norm1(x + dropped(self_attn(x, options)));
  return norm2(y + feed_forward(y));
}

}  // namespace lazygrad::nn
