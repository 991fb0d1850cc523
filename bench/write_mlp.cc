// Writes mlp.lgraph, of the width given, and that many rows of data for it, for ranks.sh.
#include "lazygrad/lazygrad.h"

namespace lg = lazygrad;

int main(int /*argc*/, char** argv) {
  const int64_t width = std::stoll(argv[1]), rows = std::stoll(argv[2]);
  const lg::Graph g;
  lg::Node x = g.input("x", lg::DType::f32, {"batch", width});
  for (const char* name : {"first", "second"})
    x = lg::relu(lg::nn::Linear(g, name, width, width)(x));
  const lg::Node loss = lg::nn::cross_entropy(lg::nn::Linear(g, "head", width, 10)(x),
                                              g.input("y", lg::DType::i64, {"batch"}));
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = lg::nn::adam().minimize(loss)});
  const lg::Tensors data = {{"x", lg::eval(lg::random_normal(g, {rows, width})).value()},
                            {"y", lg::eval(lg::arange(g, rows) % 10).value()}};
  return lg::save_graph(g, "mlp.lgraph").ok() && lg::save_tensors(data, "mlp.npz").ok() ? 0 : 1;
}
