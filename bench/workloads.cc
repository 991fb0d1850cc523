#include "bench/workloads.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace {

using namespace lazygrad;  // NOLINT(google-build-using-namespace)

using Activation = Node (*)(const Operand&);

Node tanh_gelu(const Operand& x) { return gelu(x, {.tanh_approximation = true}); }
Node exact_gelu(const Operand& x) { return gelu(x); }

// Layers are numbered in the order of use, which is how models.py finds their weights.
struct Model {
  std::string next() { return std::to_string(layers++); }
  Node real(const char* name, Shape shape) const {
    return g.input(name, g.default_dtype(), std::move(shape));
  }
  Node index(const char* name, Shape shape) const {
    return g.input(name, DType::i64, std::move(shape));
  }
  int64_t batch(int64_t otherwise) const { return sizes.empty() ? otherwise : sizes[0]; }
  static int64_t width(const Node& x) { return x.shape()[-1].size(); }
  static int64_t channels(const Node& x) { return x.shape()[1].size(); }

  Node dense(const Node& x, int64_t out) { return nn::Linear(g, next(), width(x), out)(x); }
  Node conv(const Node& x, int64_t out, int kernel, nn::ConvOptions options = {}) {
    return nn::Conv2d(g, next(), channels(x), out, kernel, options)(x);
  }
  Node norm(const Node& x) { return nn::LayerNorm(g, next(), width(x))(x); }
  Node batch_normed(const Node& x) { return nn::BatchNorm(g, next(), channels(x))(x); }
  Node embed(const Node& x, int64_t count, int64_t size) {
    return nn::Embedding(g, next(), count, size)(x);
  }

  Node stack(Node x, const Ints& widths, Activation activation, double drop = 0) {
    for (size_t i = 0; i < widths.size(); ++i) {
      x = dense(x, widths[i]);
      if (i + 1 < widths.size()) x = activation(x);
      if (i + 1 < widths.size() && drop > 0 && with_dropout) x = dropout(x, drop);
    }
    return x;
  }

  Node classify(const Node& logits) const {
    return nn::cross_entropy(logits, index("y", logits.shape().part(0, logits.rank() - 1)));
  }

  Node self_attention(const Node& x, int64_t heads, bool causal, bool spelled_out) {
    Nodes qkv = split(dense(x, 3 * width(x)), 3, -1);
    for (Node& part : qkv)
      part = swap_axes(reshape(part, {x.shape()[0], x.shape()[1], heads, -1}), 1, 2);
    const Node y =
        spelled_out
            ? matmul(softmax(matmul(qkv[0], swap_axes(qkv[1], 2, 3)) / std::sqrt(width(qkv[0]))),
                     qkv[2])
            : attention(qkv[0], qkv[1], qkv[2], {.causal = causal});
    return dense(flatten(swap_axes(y, 1, 2), 2), width(x));
  }

  Graph g;
  Ints sizes;
  bool with_dropout;
  int layers = 0;
};

Node slope(const Node& u, const Node& x) { return gradient(reduce_sum(u), x); }

// The six that the goals are set for.

Node regress(Model& m) {
  const Node weights = linspace(m.g, 0.5, 2, 46);
  return nn::l2_loss(m.stack(m.real("x", {32, 16}), {64, 64, 46}, tanh), m.real("y", {32, 46}),
                     weights);
}

Node mlp(Model& m) {
  return m.classify(m.stack(m.real("x", {64, 784}), {256, 128, 10}, relu, 0.2));
}

Node lenet(Model& m) {
  Node x = max_pool2d(relu(m.conv(m.real("x", {m.batch(64), 1, 28, 28}), 6, 5)), 2);
  x = max_pool2d(relu(m.conv(x, 16, 5)), 2);
  return m.classify(m.stack(flatten(x, 1), {120, 84, 10}, relu));
}

Node lstm(Model& m) {
  const Node x = m.embed(m.index("x", {m.batch(32), 32}), 64, 32);
  return m.classify(m.dense(nn::Lstm(m.g, m.next(), 32, 64)(x).outputs, 64));
}

Node gpt(Model& m) {
  Node x = m.embed(m.index("x", {m.batch(16), 64}), 64, 64);
  x += m.embed(arange(m.g, 64), 64, 64);
  for (int block = 0; block < 2; ++block) {
    x += m.self_attention(m.norm(x), 4, true, false);
    x += m.stack(m.norm(x), {256, 64}, tanh_gelu);
  }
  return m.classify(m.dense(m.norm(x), 64));
}

Node pinn(Model& m) {
  const Node x = m.real("x", {m.batch(256), 1}), u = m.stack(x, {32, 32, 32, 1}, tanh);
  return reduce_mean(square(slope(slope(u, x), x) + u - sin(x)));
}

// Their siblings, with other sizes and structures.

Node autoencoder(Model& m) {
  const Node x = m.real("x", {100, 203});
  return nn::l2_loss(m.stack(x, {75, 13, 75, 203}, sigmoid), x);
}

Node gru(Model& m) {
  const Node outputs = nn::Gru(m.g, m.next(), 11, 50)(m.real("x", {20, 45, 11})).outputs;
  return m.classify(m.dense(select(outputs, 1, -1), 10));
}

Node cell(Model& m) {
  const auto body = [&](const Nodes& carry, const Nodes& xs) {
    const Node gate = sigmoid(m.dense(concat({xs[0], carry[0]}, 1), 48));
    const Node from_input = m.dense(xs[0], 48),
               h = carry[0] + gate * (tanh(from_input + m.dense(carry[0], 48)) - carry[0]);
    return Scanned{{h}, {h}};
  };
  const Node states = scan(body, {zeros(m.g, {24, 48})}, {m.real("x", {40, 24, 16})}).ys[0];
  return nn::l2_loss(m.dense(states, 3), m.real("y", {40, 24, 3}));
}

Node spelled_attention(Model& m) {
  Node x = m.dense(m.real("x", {12, 37, 20}), 48);
  x = m.norm(x + m.self_attention(x, 3, false, true));
  x = m.norm(x + m.stack(x, {96, 48}, exact_gelu));
  return m.classify(m.dense(reduce_mean(x, 1), 10));
}

Node resnet(Model& m) {
  const auto normed = [&](const Node& x, int64_t out, int stride) {
    return m.batch_normed(m.conv(x, out, 3, {.stride = stride, .padding = 1, .bias = false}));
  };
  Node x = m.real("x", {32, 3, 16, 16});
  for (const int stride : {1, 2}) {
    x = relu(normed(x, int64_t{16} * stride, stride));
    x = relu(x + normed(relu(normed(x, Model::channels(x), 1)), Model::channels(x), 1));
  }
  return m.classify(m.dense(reduce_mean(x, {2, 3}), 10));
}

Node pinn2d(Model& m) {
  m.g.set_default_dtype(DType::f64);
  const Node x = m.real("x", {200, 1}), y = m.real("y", {200, 1}),
             u = m.stack(concat({x, y}, 1), {20, 20, 20, 1}, sin);
  return reduce_mean(square(slope(slope(u, x), x) + slope(slope(u, y), y) + u));
}

// Six more, to see how far the tuning carries. Do not tune on these.

Node tabular(Model& m) {
  Node x = m.dense(m.real("x", {500, 37}), 96);
  for (int block = 0; block < 2; ++block) x += silu(m.dense(m.norm(x), 96));
  return m.classify(m.dense(x, 11));
}

Node stacked_lstm(Model& m) {
  Node x = m.real("x", {7, 50, 13});
  for (int layer = 0; layer < 2; ++layer)
    x = nn::Lstm(m.g, m.next(), Model::width(x), 40)(x).outputs;
  return nn::l2_loss(m.dense(x, 2), m.real("y", {7, 50, 2}));
}

Node convnet(Model& m) {
  Node x = max_pool2d(tanh(m.conv(m.real("x", {48, 3, 22, 22}), 12, 3)), 2);
  x = max_pool2d(silu(m.conv(x, 20, 3)), 2);
  return m.classify(m.dense(flatten(x, 1), 10));
}

Node encoder(Model& m) {
  Node x = m.embed(m.index("x", {24, 20}), 30, 32);
  for (int block = 0; block < 3; ++block) {
    x = m.norm(x + m.self_attention(x, 2, false, false));
    x = m.norm(x + m.stack(x, {80, 32}, relu));
  }
  return m.classify(m.dense(x, 30));
}

Node elman(Model& m) {
  const auto body = [&](const Nodes& carry, const Nodes& xs) {
    const Node from_input = m.dense(xs[0], 72), h = tanh(from_input + m.dense(carry[0], 72));
    return Scanned{{h}, {h}};
  };
  const Node states = scan(body, {zeros(m.g, {100, 72})}, {m.real("x", {25, 100, 9})}).ys[0];
  return m.classify(m.dense(reduce_mean(states, 0), 10));
}

Node oscillator(Model& m) {
  const Node x = m.real("x", {500, 1}), u = m.stack(x, {50, 50, 1}, softplus);
  return reduce_mean(square(slope(slope(u, x), x) + u * u * u - cos(x)));
}

// For the sweep: batch and width.
Node dense(Model& m) {
  m.sizes.resize(2, 1);
  return m.classify(
      m.stack(m.real("x", {m.sizes[0], m.sizes[1]}), {m.sizes[1], m.sizes[1], 10}, relu));
}

// The rest take no optimizer step.

Entry moments_and_gradient(Model& m) {
  const Node x = m.real("x", {64, 16, 16, 64});
  const auto [mean, variance] = moments(x, {0, 1, 2});
  const Node total = reduce_sum(square(mean) + square(variance));
  return {.outputs = {{"loss", total}, {"gradient", gradient(total, x)}}};
}

Entry dropout_alone(Model& m) {
  const Node x = m.real("x", {1 << 20});
  return {.outputs = {{"y", dropout(x, m.with_dropout ? 0.3 : 0)}}, .mode = Mode::training};
}

Entry infer(Model& m) {
  return {.outputs = {{"y", m.stack(m.real("x", {1, 16}), {64, 64, 46}, tanh)}}};
}

}  // namespace

lazygrad::Graph build_workload(const std::string& name, bool with_dropout) {
  const std::map<std::string, Node (*)(Model&)> losses = {{"regress", regress},
                                                          {"mlp", mlp},
                                                          {"lenet", lenet},
                                                          {"lstm", lstm},
                                                          {"gpt", gpt},
                                                          {"pinn", pinn},
                                                          {"autoencoder", autoencoder},
                                                          {"gru", gru},
                                                          {"cell", cell},
                                                          {"attention", spelled_attention},
                                                          {"resnet", resnet},
                                                          {"pinn2d", pinn2d},
                                                          {"tabular", tabular},
                                                          {"stacked_lstm", stacked_lstm},
                                                          {"convnet", convnet},
                                                          {"encoder", encoder},
                                                          {"elman", elman},
                                                          {"oscillator", oscillator},
                                                          {"dense", dense}};
  const std::map<std::string, Entry (*)(Model&)> others = {
      {"moments", moments_and_gradient}, {"dropout", dropout_alone}, {"infer", infer}};
  const std::vector<std::string> parts = absl::StrSplit(name, ':');
  Model model{Graph(), Ints(parts.size() - 1), with_dropout};
  for (size_t i = 1; i < parts.size(); ++i)
    std::ignore = absl::SimpleAtoi(parts[i], &model.sizes[i - 1]);
  if (others.contains(parts[0])) {
    model.g.add_entry("step", others.at(parts[0])(model));
  } else {
    const Node loss = losses.contains(parts[0])
                          ? losses.at(parts[0])(model)
                          : Node(absl::NotFoundError("no workload is named " + name));
    model.g.add_entry("step", {.outputs = {{"loss", loss}}, .updates = nn::adam().minimize(loss)});
  }
  return model.g;
}
