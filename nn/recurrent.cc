#include "lazygrad/nn/recurrent.h"

#include <cmath>

#include "lazygrad/graph/build.h"
#include "lazygrad/nn/layers.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad::nn {
namespace {

const char* name_of(Cell cell) { return cell == Cell::lstm ? "Lstm" : "Gru"; }

Scanned lstm_step(const Nodes& state, const Node& from_input, const Node& weight_hh) {
  const Nodes gates = split(from_input + linear(state[0], weight_hh), 4, -1);
  const Node c = sigmoid(gates[1]) * state[1] + sigmoid(gates[0]) * tanh(gates[2]);
  const Node h = sigmoid(gates[3]) * tanh(c);
  return {{h, c}, {h}};
}

Scanned gru_step(const Node& h, const Node& from_input, const Node& weight_hh,
                 const Node& bias_hh) {
  const Nodes x = split(from_input, 3, -1), past = split(linear(h, weight_hh, bias_hh), 3, -1);
  const Node reset = sigmoid(x[0] + past[0]), update = sigmoid(x[1] + past[1]);
  const Node fresh = tanh(reset * past[2] + x[2]), next = (h - fresh) * update + fresh;
  return {{next}, {next}};
}

// The step for the rows that have not ended. The others keep their state and give zeros.
Scanned unless_ended(Scanned step, const Nodes& before, const Node& is_within) {
  for (size_t i = 0; i < before.size(); ++i)
    step.carry[i] = where(is_within, step.carry[i], before[i]);
  step.ys[0] = where(is_within, step.ys[0], 0);
  return step;
}

}  // namespace

template <Cell kCell>
RecurrentLayer<kCell>::RecurrentLayer(const Graph& graph, const std::string& name, int64_t in,
                                      int64_t hidden, RecurrentOptions options)
    : hidden_(hidden), options_(options) {
  const int64_t rows = (kCell == Cell::lstm ? 4 : 3) * hidden,
                directions = options.bidirectional ? 2 : 1;
  for (int64_t i = 0; i < options.layers * directions; ++i) {
    const auto variable = [&](const char* kind, Shape shape) {
      return uniform_variable(
          graph, str(name, ".", kind, "_l", i / directions, i % directions == 1 ? "_reverse" : ""),
          std::move(shape), 1 / std::sqrt(static_cast<double>(hidden)));
    };
    weights.push_back({variable("weight_ih", {rows, i < directions ? in : directions * hidden}),
                       variable("weight_hh", {rows, hidden}), variable("bias_ih", {rows}),
                       variable("bias_hh", {rows})});
  }
}

template <Cell kCell>
std::string RecurrentLayer<kCell>::fault_in(const Operand& x, const Nodes& state,
                                            size_t count) const {
  if (weights.empty()) return "needs at least one layer";
  const auto differs = [](const Dim& a, const Dim& b) {
    return a.is_known() && b.is_known() && a != b;
  };
  const Dim in = weights[0].weight_ih.shape()[1];
  if (x.rank() != 3 || differs(x.shape()[2], in)) return str("needs x as [batch,length,", in, "]");
  if (!state.empty() && state.size() != count)
    return str("needs a state of ", count, " nodes or none, not ", state.size());
  for (const Node& part : state) {
    if (part.ok() && (part.rank() != 2 || differs(part.shape()[1], hidden_)))
      return str("needs each state as [batch,", hidden_, "], not ", part.shape());
  }
  return "";
}

template <Cell kCell>
Recurrent RecurrentLayer<kCell>::operator()(const Operand& x, Nodes state) const {
  return run(x, Node(), std::move(state));
}

template <Cell kCell>
Recurrent RecurrentLayer<kCell>::padded(const Operand& x, const Operand& lengths,
                                        Nodes state) const {
  const Node ends =
      lengths.rank() == 1 && is_integer(lengths.dtype())
          ? reshape(check_indices(lengths, x.shape()[1] + 1, "a length"), {x.shape()[0], 1})
          : refuse(name_of(kCell), {x, lengths}, "needs integer lengths as [batch]");
  return run(x, unsqueeze(arange(x.graph(), x.shape()[1]), {1, 2}) < ends, std::move(state));
}

template <Cell kCell>
Recurrent RecurrentLayer<kCell>::run(const Operand& x, const Node& is_within, Nodes state) const {
  constexpr size_t kPerCell = kCell == Cell::lstm ? 2 : 1;
  const size_t directions = options_.bidirectional ? 2 : 1, count = kPerCell * weights.size();
  if (const std::string fault = fault_in(x, state, count); !fault.empty()) {
    const Node error = refuse(name_of(kCell), {x}, fault);
    return {error, Nodes(count, error)};
  }
  if (state.empty()) state.assign(count, broadcast_to(Operand(0).as(x), {x.shape()[0], hidden_}));
  Node sequence = swap_axes(x, 0, 1);
  if (is_within.is_set()) sequence = where(is_within, sequence, 0);  // Padding may hold NaN.
  Nodes last;
  for (size_t first = 0; first < weights.size(); first += directions) {
    if (first > 0 && options_.dropout != 0) sequence = dropout(sequence, options_.dropout);
    Nodes outputs;
    for (size_t i = first; i < first + directions; ++i) {
      const Weights& w = weights[i];
      const auto step = [&](const Nodes& carry, const Nodes& xs) {
        const Scanned next = kCell == Cell::lstm
                                 ? lstm_step(carry, xs[0], w.weight_hh)
                                 : gru_step(carry[0], xs[0], w.weight_hh, w.bias_hh);
        return is_within.is_set() ? unless_ended(next, carry, xs[1]) : next;
      };
      const Node from_input = linear({sequence, x.source()}, w.weight_ih,
                                     kCell == Cell::lstm ? w.bias_ih + w.bias_hh : w.bias_ih);
      const Scanned done =
          scan(step, part_of(state, i * kPerCell, (i + 1) * kPerCell),
               is_within.is_set() ? Nodes{from_input, is_within} : Nodes{from_input},
               {.reverse = i > first}, x.source());
      outputs.push_back(done.ys[0]);
      last = joined(std::move(last), done.carry);
    }
    sequence = directions == 1 ? outputs[0] : concat(outputs, -1);
  }
  return {swap_axes(sequence, 0, 1), last};
}

template class RecurrentLayer<Cell::lstm>;
template class RecurrentLayer<Cell::gru>;

}  // namespace lazygrad::nn
