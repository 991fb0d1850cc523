// Small uses of every op. A new op needs one here, and then gets the selftest and all of
// tests/ops/table_test.cc.
#pragma once

#include "lazygrad/lazygrad.h"

namespace lazygrad {

Tensor random_tensor(const Shape& shape, int seed, DType dtype = DType::f32, double low = -1,
                     double high = 1);

struct Argument {
  Shape shape;  // The size "n" takes several values.
  double low = -2, high = 2;
  std::optional<DType> dtype = {};  // Otherwise, each in turn.
};

struct Sample {
  std::string name;
  std::vector<Argument> arguments;
  std::function<Nodes(const Nodes& x)> build;

  Nodes add_inputs(const Graph& graph, DType dtype) const;  // Named "0", "1" and so on.
  Tensors feeds(DType dtype, int64_t n, int seed = 0) const;
};

const std::vector<Sample>& op_samples();

// The sample's results, and then the gradients of its float arguments, for fixed cotangents.
NamedNodes results_and_gradients(const Sample& sample, const Nodes& inputs);

}  // namespace lazygrad
