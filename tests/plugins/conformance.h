// What every back end must do. A test file includes this, and names its device.
#pragma once

#include "lazygrad/tools/selftest/selftest.h"
#include "tests/random/checks.h"
#include "tests/support.h"

namespace lazygrad {

class BackEnd : public testing::TestWithParam<const char*> {
 protected:
  static SessionOptions strictly() { return {.device = GetParam(), .allow_fallback = false}; }

  // The two models of the demo.
  static Graph classifier(bool is_lenet) {
    const Graph g;
    const Node label = g.input("label", DType::u8, {"batch"});
    Node x = cast(g.input("image", DType::u8, {"batch", 28, 28}), DType::f32) / 255;
    if (is_lenet) {
      x = max_pool2d(relu(nn::Conv2d(g, "conv1", 1, 6, 5, {.padding = 2})(unsqueeze(x, 1))), 2);
      x = max_pool2d(relu(nn::Conv2d(g, "conv2", 6, 16, 5)(x)), 2);
    }
    x = flatten(x, 1);
    for (const int64_t width : is_lenet ? Ints{120, 84} : Ints{256, 128}) {
      x = relu(nn::Linear(g, str("dense", width), x.shape()[1].size(), width)(x));
      if (!is_lenet) x = dropout(x, 0.2);
    }
    const Node logits = nn::Linear(g, "head", x.shape()[1].size(), 10)(x),
               loss = nn::cross_entropy(logits, label);
    g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam().minimize(loss)});
    g.add_entry("test", {.outputs = {{"accuracy", nn::accuracy(logits, label)}}});
    return g;
  }

  static Tensors batch(int step) {
    static const std::string prefix = "/usr/share/datasets/fashion-mnist/t10k-";
    static const Tensor images = load_tensor(prefix + "images-idx3-ubyte.gz").value(),
                        labels = load_tensor(prefix + "labels-idx1-ubyte.gz").value();
    return {{"image", images.rows(32 * step, 32 * step + 32)},
            {"label", labels.rows(32 * step, 32 * step + 32)}};
  }

  static void expect_same_losses(Session& a, Session& b, int first, int end) {
    for (int step = first; step < end; ++step) {
      const absl::StatusOr<Tensors> found = a.run("train", batch(step));
      ASSERT_OK(found);
      EXPECT_TRUE(is_near((*found)["loss"],
                          b.run("train", batch(step)).value()["loss"].to_vector<double>(), {1e-3}))
          << "at step " << step;
    }
  }
};

TEST_P(BackEnd, PassesTheSelftest) {
  std::ostringstream report;
  EXPECT_OK(selftest({.device = GetParam()}, report)) << report.str();
  EXPECT_THAT(report.str(),
              testing::ContainsRegex(": [2-9][0-9][0-9] passed, [0-9]+ refused, 0 failed"));
  EXPECT_THAT(report.str(), testing::Not(testing::HasSubstr("pass)")));  // Ops go by their names.
}

TEST_P(BackEnd, TrainsAsTheCpuDoesAndResumesThere) {
  for (const bool is_lenet : {false, true}) {
    Session device = Session::create(classifier(is_lenet), strictly()).value();
    Session cpu = Session::create(classifier(is_lenet)).value();
    expect_same_losses(device, cpu, 0, 10);
    EXPECT_EQ(device.statistics().devices.launches, 10);
    EXPECT_TRUE(
        has_same_bits(device.run("test", batch(0)).value(), cpu.run("test", batch(0)).value()));
    ASSERT_OK(device.save(temporary("device.lgraph")));
    ASSERT_OK(cpu.save(temporary("cpu.lgraph")));
    device = Session::load(temporary("cpu.lgraph"), strictly()).value();
    cpu = Session::load(temporary("device.lgraph")).value();
    expect_same_losses(device, cpu, 10, 14);
  }
}

TEST_P(BackEnd, T7NamesABadLabelOrIndexAndChangesNothing) {
  Session session = Session::create(classifier(false), strictly()).value();
  const Tensors before = session.variables().value();
  Tensor labels = batch(0)["label"].clone();
  labels.data<uint8_t>()[3] = 10;
  EXPECT_ERROR(session.run("train", {{"image", batch(0)["image"]}, {"label", labels}}),
               "the value at [3] is 10");
  EXPECT_TRUE(has_same_bits(session.variables().value(), before));
  const Graph g;
  const Node picked = gather(given(g, {1, 2, 3}), given(g, {0, 4}, DType::i64) + 1);
  EXPECT_ERROR(eval(picked, {}, strictly()),
               "index 5 at [1] is out of range for an axis of size 3");
}

TEST_P(BackEnd, R6DropsOutOnlyInTraining) {
  const Graph g;
  const Node y = dropout(given(g, Reals(64, 1)), 0.5);
  Session device = Session::create(g, strictly()).value(), cpu = Session::create(g).value();
  for (const Mode mode : {Mode::training, Mode::inference, Mode::inference, Mode::training})
    EXPECT_TRUE(is_near(device.eval(y, {}, mode).value(),
                        cpu.eval(y, {}, mode)->to_vector<double>(), kExactly));
}

TEST_P(BackEnd, AgreesWithTheReferenceOnRandomGraphs) {
  for (uint64_t seed = 0; seed < 40; ++seed)
    EXPECT_OK(check_split_graph(seed, {GetParam(), "cpu"}));
}

}  // namespace lazygrad
