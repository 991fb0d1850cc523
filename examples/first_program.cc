// A first program: build, train, save, load, predict. It reads images "x" and labels "y" from
// train.npz.
#include <iostream>

#include "lazygrad/lazygrad.h"

namespace lg = lazygrad;
namespace nn = lazygrad::nn;

int main() {
  const lg::Graph g;
  const lg::Node x = g.input("x", lg::DType::f32, {"batch", 784});
  const lg::Node y = g.input("y", lg::DType::i64, {"batch"});
  const nn::Linear hidden(g, "hidden", 784, 256), head(g, "head", 256, 10);
  const lg::Node logits = head(lg::dropout(lg::relu(hidden(x)), 0.2));
  const lg::Node loss = nn::cross_entropy(logits, y);
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam().minimize(loss)});
  g.add_entry("predict", {.outputs = {{"label", lg::argmax(logits)}}});

  const lg::Tensors data = lg::load_tensors("train.npz").value();
  lg::Session session = lg::Session::create(g).value();
  nn::fit(session, data, {.epochs = 5, .checkpoint = "model.lgraph"}).value();

  lg::Session served = lg::Session::load("model.lgraph").value();
  std::cout << served.run("predict", {{"x", data["x"].rows(0, 8)}}).value()["label"] << "\n";
}
