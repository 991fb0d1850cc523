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
  // For rows that end early, at `lengths` as [batch]. Past its end a row's outputs are zero, and
  // its state stands still.
  Recurrent padded(const Operand& x, const Operand& lengths, Nodes state = {}) const;

  struct Weights {
    Node weight_ih, weight_hh, bias_ih, bias_hh;
  };
  std::vector<Weights> weights;  // For each layer and direction.

 private:
  // `is_within`, if set, is [length, batch, 1].
  Recurrent run(const Operand& x, const Node& is_within, Nodes state) const;
  std::string fault_in(const Operand& x, const Nodes& state, size_t count) const;

  int64_t hidden_;
  RecurrentOptions options_;
};
using Lstm = RecurrentLayer<Cell::lstm>;
using Gru = RecurrentLayer<Cell::gru>;

}  // namespace lazygrad::nn
