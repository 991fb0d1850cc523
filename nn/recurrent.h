// Recurrent layers, as PyTorch's with batch_first. Each takes [batch, length, in].
#pragma once

#include <string>
#include <vector>

#include "lazygrad/graph/graph.h"

namespace lazygrad::nn {

// The state is what a later call may start from: for each layer and direction, h and for an LSTM
// then c, each [batch, hidden].
struct Recurrent {
  Node outputs;
  Nodes state;
};

struct RecurrentOptions {
  int layers = 1;
  bool bidirectional = false;
  double dropout = 0;  // Between layers.
};

enum class Cell { lstm, gru };

template <Cell kCell>
class RecurrentLayer {
 public:
  RecurrentLayer(const Graph& graph, const std::string& name, int64_t in, int64_t hidden,
                 RecurrentOptions options = {});
  Recurrent operator()(const Operand& x, Nodes state = {}) const;

  struct Weights {
    Node weight_ih, weight_hh, bias_ih, bias_hh;
  };
  std::vector<Weights> weights;  // For each layer and direction.

 private:
  std::string fault_in(const Operand& x, const Nodes& state, size_t count) const;

  int64_t hidden_;
  RecurrentOptions options_;
};
using Lstm = RecurrentLayer<Cell::lstm>;
using Gru = RecurrentLayer<Cell::gru>;

}  // namespace lazygrad::nn
