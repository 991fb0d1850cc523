// Attention layers, as PyTorch's with batch_first. Each takes [batch, length, width].
#pragma once

#include <functional>

#include "lazygrad/nn/layers.h"
#include "lazygrad/ops/attention.h"

namespace lazygrad::nn {

// A mask broadcasts to [batch, heads, queries, keys], and is true where a query may look.
class MultiHeadAttention {
 public:
  MultiHeadAttention(const Graph& graph, const std::string& name, int64_t width, int heads);
  Node operator()(const Operand& x, const AttentionOptions& options = {}) const;
  Node operator()(const Operand& query, const Operand& key, const Operand& value,
                  const AttentionOptions& options = {}) const;

  Node in_proj_weight, in_proj_bias;
  Linear out_proj;

 private:
  Node attend(const Nodes& projected, const AttentionOptions& options) const;
  int heads_;
};

struct TransformerOptions {
  bool norm_first = true;
  double dropout = 0;                         // Of each branch, and within the feed-forward one.
  std::function<Node(Node)> activation = {};  // gelu unless given.
};

class TransformerBlock {  // PyTorch's TransformerEncoderLayer.
 public:
  TransformerBlock(const Graph& graph, const std::string& name, int64_t width, int heads,
                   int64_t hidden, TransformerOptions options = {});
  Node operator()(const Operand& x, const AttentionOptions& options = {}) const;

  MultiHeadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;

 private:
  TransformerOptions options_;
};

}  // namespace lazygrad::nn
