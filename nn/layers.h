// Layers, with PyTorch's parameter names, layouts and initial values. To tie weights, assign one
// layer's member to another's before calling it, or pass it to an op such as linear.
#pragma once

#include <optional>
#include <string>

#include "lazygrad/graph/graph.h"
#include "lazygrad/ops/convolution.h"

namespace lazygrad::nn {

struct LinearOptions {
  bool bias = true;
};
class Linear {  // NAME.weight is [out, in], NAME.bias is [out].
 public:
  Linear(const Graph& graph, const std::string& name, int64_t in, int64_t out,
         LinearOptions options = {});
  explicit Linear(Node weight, std::optional<Node> bias = {})
      : weight(std::move(weight)), bias(std::move(bias)) {}
  Node operator()(const Operand& x) const;

  Node weight;
  std::optional<Node> bias;
};

struct ConvOptions {
  int stride = 1, padding = 0, dilation = 1, groups = 1;
  bool bias = true;
  int output_padding = 0;  // Transposed only.
};
template <int kSpatial, bool kTransposed>
class Conv {
 public:
  Conv(const Graph& graph, const std::string& name, int64_t in, int64_t out, const PerAxis& kernel,
       ConvOptions options = {});
  Node operator()(const Operand& x) const;

  Node weight;
  std::optional<Node> bias;

 private:
  ConvOptions options_;
};
using Conv1d = Conv<1, false>;  // NAME.weight is [out, in / groups, kernel...].
using Conv2d = Conv<2, false>;
using ConvTranspose1d = Conv<1, true>;  // NAME.weight is [in, out / groups, kernel...].
using ConvTranspose2d = Conv<2, true>;

class Embedding {  // NAME.weight is [count, width].
 public:
  Embedding(const Graph& graph, const std::string& name, int64_t count, int64_t width);
  Node operator()(const Operand& indices) const;

  Node weight;
};

class LayerNorm {
 public:
  LayerNorm(const Graph& graph, const std::string& name, int64_t width, double epsilon = 1e-5);
  Node operator()(const Operand& x) const;

  Node weight, bias;
  double epsilon;
};

class RmsNorm {
 public:
  RmsNorm(const Graph& graph, const std::string& name, int64_t width, double epsilon = 1e-5);
  Node operator()(const Operand& x) const;

  Node weight;
  double epsilon;
};

class GroupNorm {
 public:
  GroupNorm(const Graph& graph, const std::string& name, int groups, int64_t channels,
            double epsilon = 1e-5);
  Node operator()(const Operand& x) const;

  Node weight, bias;
  int groups;
  double epsilon;
};

class BatchNorm {  // Takes [batch, channels, ...].
 public:
  struct Options {
    double epsilon = 1e-5, momentum = 0.1;
  };
  BatchNorm(const Graph& graph, const std::string& name, int64_t channels);
  BatchNorm(const Graph& graph, const std::string& name, int64_t channels, Options options);
  Node operator()(const Operand& x) const;

  Node weight, bias, running_mean, running_var, num_batches_tracked;

 private:
  Options options_;
};
using BatchNorm1d = BatchNorm;
using BatchNorm2d = BatchNorm;

// Leaves variables out of later calls to minimize: "fc1" is fc1.weight and fc1.bias, but not
// fc10.weight or fc1_skip.weight. If there are none, the graph has an error.
void freeze(const Graph& graph, std::string_view prefix);

// A variable drawn from (-bound, bound), as most layers start.
Node uniform_variable(const Graph& graph, std::string name, Shape shape, double bound);

}  // namespace lazygrad::nn
