// Recurrent layers, and the ops that have subgraphs.
#include "absl/strings/ascii.h"
#include "lazygrad/io/onnx/converter.h"

namespace lazygrad::onnx {
namespace {

// One direction's weights, with the biases of the input and of the state apart.
struct Direction {
  Node recurrent, state_bias;
  std::optional<Node> peepholes;
};
using Step = std::function<Nodes(const Direction& w, const Nodes& state, const Node& from_input)>;

// The gates are in the order i, o, f, g, and the peepholes i, o, f.
Nodes lstm_step(const Direction& w, const Nodes& state, const Node& from_input) {
  const Nodes gates = split(from_input + linear(state[0], w.recurrent, w.state_bias), 4, -1);
  const auto gate = [&](int i, const Node& c) {
    return sigmoid(w.peepholes ? gates[i] + split(*w.peepholes, 3, 0)[i] * c : gates[i]);
  };
  const Node c = gate(2, state[1]) * state[1] + gate(0, state[1]) * tanh(gates[3]);
  return {gate(1, c) * tanh(c), c};
}

// The gates are in the order z, r, h.
Nodes gru_step(const Direction& w, const Node& h, const Node& from_input, bool resets_last) {
  const Nodes x = split(from_input, 3, -1),
              past = split(linear(h, w.recurrent, w.state_bias), 3, -1);
  const Node update = sigmoid(x[0] + past[0]), reset = sigmoid(x[1] + past[1]);
  const Node fresh = tanh(x[2] + (resets_last ? reset * past[2]
                                              : linear(reset * h, split(w.recurrent, 3, 0)[2],
                                                       split(w.state_bias, 3, 0)[2])));
  return {(h - fresh) * update + fresh};
}

std::vector<std::string> activations_of(Converter& c) {
  std::vector<std::string> names;
  if (!c.has("activations")) return names;
  for (const std::string& name : c.attribute("activations", AttributeProto::STRINGS).strings())
    names.push_back(absl::AsciiStrToLower(name));
  return names;
}

Nodes convert_recurrent(Converter& c, int states, const std::vector<std::string>& usual_activations,
                        const Step& step) {
  const std::vector<std::string> activations = activations_of(c);
  for (size_t i = 0; i < activations.size(); ++i) {
    if (activations[i] != usual_activations[i % usual_activations.size()])
      return c.fail("the activation '", activations[i], "' is not supported there");
  }
  c.ignore("hidden_size");
  const std::string direction = c.text("direction", "forward");
  const bool batch_first = c.flag("layout");
  const Node x = batch_first ? swap_axes(c.x(), 0, 1) : c.x();
  Nodes outputs;
  std::vector<Nodes> last(states);
  for (int d = 0; d < (direction == "bidirectional" ? 2 : 1); ++d) {
    const Node weight = select(c.x(1), 0, d), recurrent = select(c.x(2), 0, d);
    const Nodes biases = split(
        c.has(3) ? select(c.x(3), 0, d) : broadcast_to(number_like(x, 0), {2 * weight.shape()[0]}),
        2, 0);
    const Direction w{recurrent, biases[1],
                      c.has(7) ? std::optional(select(c.x(7), 0, d)) : std::nullopt};
    Nodes state;
    for (int i = 0; i < states; ++i) {
      state.push_back(c.has(5 + i)
                          ? select(c.x(5 + i), batch_first ? 1 : 0, d)
                          : broadcast_to(number_like(x, 0), {x.shape()[1], recurrent.shape()[1]}));
    }
    const auto body = [&](const Nodes& carry, const Nodes& xs) {
      Scanned next{step(w, carry, xs[0])};
      next.ys = {next.carry[0]};
      if (!c.has(4)) return next;
      // Past a sequence's end, the state stands still and the output is zero.
      const Node is_within = unsqueeze(xs[1] < cast(c.x(4), DType::i64), 1);
      next.ys[0] = where(is_within, next.ys[0], 0);
      for (int i = 0; i < states; ++i) next.carry[i] = where(is_within, next.carry[i], carry[i]);
      return next;
    };
    const Scanned run =
        scan(body, state, {linear(x, weight, biases[0]), arange(c.graph, x.shape()[0])},
             {.reverse = d == 1 || direction == "reverse"});
    outputs.push_back(run.ys[0]);
    for (int i = 0; i < states; ++i) last[i].push_back(run.carry[i]);
  }
  Nodes results = {batch_first ? move_axis(stack(outputs, 1), 2, 0) : stack(outputs, 1)};
  for (const Nodes& state : last) results.push_back(stack(state, batch_first ? 1 : 0));
  return results;
}

Nodes convert_lstm(Converter& c) {
  return c.flag("input_forget") ? c.fail("input_forget is not supported")
                                : convert_recurrent(c, 2, {"sigmoid", "tanh", "tanh"}, lstm_step);
}

Nodes convert_gru(Converter& c) {
  const bool resets_last = c.flag("linear_before_reset");
  return convert_recurrent(c, 1, {"sigmoid", "tanh"},
                           [=](const Direction& w, const Nodes& state, const Node& x) {
                             return gru_step(w, state[0], x, resets_last);
                           });
}

Nodes convert_rnn(Converter& c) {
  const bool is_relu = !activations_of(c).empty() && activations_of(c)[0] == "relu";
  return convert_recurrent(c, 1, {is_relu ? "relu" : "tanh"},
                           [=](const Direction& w, const Nodes& state, const Node& x) {
                             const Node sum = x + linear(state[0], w.recurrent, w.state_bias);
                             return Nodes{is_relu ? relu(sum) : tanh(sum)};
                           });
}

// A condition on shapes is settled here, so its branches may differ in shape.
Nodes convert_if(Converter& c) {
  c.ignore("then_branch");
  c.ignore("else_branch");
  const Node condition = reshape(c.x(), {});
  if (const auto known = known_value(condition); known.ok())
    return c.subgraph(known->item<bool>() ? "then_branch" : "else_branch", {});
  return cond(
      condition, [&] { return c.subgraph("then_branch", {}); },
      [&] { return c.subgraph("else_branch", {}); });
}

Nodes convert_scan(Converter& c) {
  const Nodes all = c.all();
  const int64_t sequences = c.integer("num_scan_inputs"), carries = std::ssize(all) - sequences;
  if (c.opset < 9 || sequences < 1 || carries < 0)
    return c.fail("it needs opset 9, and at least one sequence");
  const Ints in = c.integers("scan_input_directions", Ints(sequences, 0)),
             out = c.integers("scan_output_directions");
  if (std::ssize(in) != sequences) return c.fail("it needs a direction for each sequence");
  Nodes xs = part_of(all, carries);
  for (int64_t i = 0; i < sequences; ++i) xs[i] = in[i] != 0 ? flip(xs[i], 0) : xs[i];
  const auto body = [&](const Nodes& carry, const Nodes& step) {
    const Nodes results = c.subgraph("body", joined(carry, step));
    return Scanned{part_of(results, 0, carries), part_of(results, carries)};
  };
  Scanned run = scan(body, part_of(all, 0, carries), xs);
  for (size_t i = 0; i < std::min(out.size(), run.ys.size()); ++i)
    run.ys[i] = out[i] != 0 ? flip(run.ys[i], 0) : run.ys[i];
  return joined(run.carry, run.ys);
}

}  // namespace

Converters recurrent_converters() {
  return {{"LSTM", convert_lstm},
          {"GRU", convert_gru},
          {"RNN", convert_rnn},
          {"If", convert_if},
          {"Scan", convert_scan}};
}

}  // namespace lazygrad::onnx
