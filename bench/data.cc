// Times reading the table given, or else what fit adds to the bare steps of the mlp workload.
#include "absl/strings/str_format.h"
#include "bench/timing.h"
#include "lazygrad/lazygrad.h"

namespace lg = lazygrad;

int main(int argc, char** argv) {
  if (argc > 1) {
    absl::PrintF("load_table: %.3f s\n",
                 seconds_per_call([&] { lg::load_table(argv[1]).value(); }, 2));
    return 0;
  }

  constexpr int64_t kSteps = 200, kBatch = 64, kEpochs = 5;
  const lg::Graph g;
  const lg::Node x = g.input("x", lg::DType::f32, {"batch", 784});
  const lg::nn::Linear first(g, "0", 784, 256), second(g, "1", 256, 128), head(g, "2", 128, 10);
  const auto activate = [](const lg::Node& y) { return lg::dropout(lg::relu(y), 0.2); };
  const lg::Node loss = lg::nn::cross_entropy(head(activate(second(activate(first(x))))),
                                              g.input("y", lg::DType::i64, {"batch"}));
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = lg::nn::adam().minimize(loss)});
  const lg::Tensors data = {{"x", lg::eval(lg::random_normal(g, {kSteps * kBatch, 784})).value()},
                            {"y", lg::eval(lg::arange(g, kSteps * kBatch) % 10).value()}};
  lg::Session session = lg::Session::create(g, {.threads = 1}).value();
  lg::BoundEntry step =
      session.bind("train", {{"x", data["x"].rows(0, kBatch)}, {"y", data["y"].rows(0, kBatch)}})
          .value();
  // In turns, so that a busy moment slows both.
  std::vector<double> ratios;
  for (int round = 0; round < 5; ++round) {
    const double bare = seconds_for([&] {
      for (int i = 0; i < kEpochs * kSteps; ++i) step.run().IgnoreError();
    });
    ratios.push_back(
        seconds_for([&] {
          lg::nn::fit(
              session, data,
              {.epochs = kEpochs, .batch_size = kBatch, .progress = lg::nn::Progress::never})
              .value();
        }) /
        bare);
  }
  std::sort(ratios.begin(), ratios.end());
  absl::PrintF("fit adds %.1f%% to the bare steps\n", 100 * (ratios[ratios.size() / 2] - 1));
}
