// The training loop.

#include "tests/support.h"

namespace lazygrad {
namespace {

class Fit : public testing::Test {
 protected:
  static Graph model() {
    const Graph g({.seed = 1});
    const Node x = g.input("x", DType::f32, {"batch", 2}), y = g.input("y", DType::i64, {"batch"});
    const Node hidden =
        dropout(relu(nn::BatchNorm(g, "norm", 16)(nn::Linear(g, "hidden", 2, 16)(x))), 0.1);
    const Node logits = nn::Linear(g, "head", 16, 2)(hidden), loss = nn::cross_entropy(logits, y);
    g.add_entry("train", {.outputs = {{"loss", loss}, {"mean", reduce_mean(x)}, {"logits", logits}},
                          .updates = nn::adam({0.02}).minimize(loss)});
    g.add_entry("test", {.outputs = {{"loss", loss}, {"accuracy", nn::accuracy(logits, y)}}});
    return g;
  }

  // In other dtypes than the inputs have.
  static Tensors points(int64_t rows, int seed = 0) {
    const Tensor x = random_tensor({rows, 2}, seed, DType::f64);
    return {{"x", x}, {"y", eval(reduce_sum(Graph().constant(x), 1) > 0).value().to(DType::u8)}};
  }

  Session session = Session::create(model()).value();
  Tensors data = points(101);
};

TEST_F(Fit, T4_LearnsAndUsesEveryRowOnce) {
  const Tensors history =
      nn::fit(session, data, {.epochs = 10, .batch_size = 10, .validation = points(200, 1)})
          .value();
  EXPECT_EQ(history.names(), "loss, mean, validation/loss, validation/accuracy");
  EXPECT_GT(history["validation/accuracy"].to_vector<double>().back(), 0.9);
  EXPECT_TRUE(is_near(
      history["mean"],
      Reals(10, eval(reduce_mean(Graph().constant(data["x"]))).value().item<double>()), {1e-6, 1}));
  EXPECT_EQ(session.variables().value()["norm.num_batches_tracked"].item<int>(), 100);
}

TEST_F(Fit, R5_TwoRunsAreOneLongerRun) {
  for (const SessionOptions& engine : all_engines()) {
    session = Session::create(model(), engine).value();
    ASSERT_OK(nn::fit(session, data, {.epochs = 2, .batch_size = 20, .validation = data}));
    EXPECT_TRUE(succeeds_in_child([&] {
      Session first = Session::create(model(), engine).value();
      return nn::fit(first, data, {.batch_size = 20, .checkpoint = temporary("half.lgraph")}).ok();
    }));
    Session second = Session::load(temporary("half.lgraph"), engine).value();
    ASSERT_OK(nn::fit(second, data, {.batch_size = 20}));
    EXPECT_TRUE(has_same_bits(second.variables().value(), session.variables().value()));
  }
}

TEST_F(Fit, ARunThatIsKilledOrInterruptedResumesToTheSameBits) {
  std::atomic<bool> interrupt = false;
  const nn::FitOptions options{.epochs = 3,
                               .batch_size = 10,
                               .checkpoint = temporary("run.lgraph"),
                               .checkpoint_steps = 4,
                               .interrupt = &interrupt};
  const Tensors history = nn::fit(session, data, {.epochs = 3, .batch_size = 10}).value();
  for (const bool is_killed : {true, false}) {
    EXPECT_TRUE(succeeds_in_child([&] {
      const Graph g = model();
      Entry train = g.entry("train");
      train.outputs.emplace_back("hook",
                                 call("hook", {train.outputs[0].second}, {{DType::f32, {1}}})[0]);
      g.add_entry("train", train);
      int steps = 0;
      const Kernel stop = [&](auto, auto) {
        if (++steps == 15 && is_killed) _exit(0);
        interrupt = steps == 15;
        return absl::OkStatus();
      };
      Session doomed = Session::create(g, {.kernels = {{"hook", stop}}}).value();
      return absl::IsCancelled(nn::fit(doomed, data, options).status());
    }));
    Session resumed =
        Session::load(options.checkpoint,
                      {.kernels = {{"hook", [](auto, auto) { return absl::OkStatus(); }}}})
            .value();
    EXPECT_EQ(resumed.variables().value()["norm.num_batches_tracked"].item<int>(),
              is_killed ? 12 : 15);
    EXPECT_TRUE(has_same_bits(nn::fit(resumed, data, options).value(), history));
    EXPECT_TRUE(has_same_bits(resumed.variables().value(), session.variables().value()));
  }
}

TEST_F(Fit, StopsEarly) {
  EXPECT_EQ(nn::fit(session, data,
                    {.epochs = 9,
                     .on_epoch =
                         [](int epoch, const Tensors& metrics) {
                           return epoch < 1 && metrics.contains("loss");
                         }})
                .value()["loss"]
                .size(),
            2);
  const Tensors opposite = {{"x", eval(-Graph().constant(data["x"])).value()}, {"y", data["y"]}};
  EXPECT_EQ(nn::fit(session, data, {.epochs = 50, .validation = opposite, .patience = 3})
                .value()["loss"]
                .size(),
            4);
  EXPECT_ERROR(nn::fit(session, data, {.patience = 1, .monitor = "error"}),
               "needs the metric 'error'");
}

TEST_F(Fit, ANanLossStopsTheRunAndKeepsTheCheckpoint) {
  const Graph g;
  const Node w = g.variable("w", full(g, {}, 2.5)),
             loss = log(w) + reduce_sum(g.input("x", DType::f32, {"batch"})) * 0;
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = {{w, w - 1}}});
  Session falling = Session::create(g).value();
  EXPECT_ERROR(nn::fit(falling, {{"x", Tensor::zeros({4})}},
                       {.epochs = 5, .batch_size = 2, .checkpoint = temporary("run.lgraph")}),
               "step 4 (epoch 2, batch 2): 'loss' is NaN");
  EXPECT_EQ(Session::load(temporary("run.lgraph")).value().variables().value()["w"].item<float>(),
            0.5);
  g.add_entry("train", {.outputs = {{"loss", loss - loss + 1}}, .updates = {{w, w * kNaN}}});
  Session spoiled = Session::create(g).value();
  EXPECT_ERROR(
      nn::fit(spoiled, {{"x", Tensor::zeros({4})}}, {.checkpoint = temporary("run.lgraph")}),
      "variable 'w' holds a NaN");
}

TEST_F(Fit, D6_RefusesBadDataBeforeTraining) {
  const Tensors before = session.variables().value();
  const auto fit_with = [&](const char* name, const Tensor& value) {
    Tensors changed = data;
    changed.set(name, value);
    return nn::fit(session, changed);
  };
  Tensor holed = data["x"].clone(), labels = data["y"].to(DType::f32);
  holed.data<double>()[2 * 57 + 1] = kNaN;
  labels.data<float>()[3] = 0.5;
  EXPECT_ERROR(fit_with("x", holed), "data 'x': row 57 (from 0) holds a NaN");
  EXPECT_ERROR(fit_with("y", labels), "row 3 holds a value that is not one of i64");
  EXPECT_ERROR(fit_with("y", data["y"].rows(0, 50)), "has 50 rows");
  EXPECT_ERROR(fit_with("x", Tensor::zeros({101, 3})), "does not fit the input's, [batch,2]");
  EXPECT_ERROR(nn::fit(session, {{"x", data["x"]}}), "no tensor named 'y'");
  EXPECT_ERROR(nn::fit(session, data, {.checkpoint = temporary("no/such/folder.lgraph")}),
               "cannot create");
  EXPECT_TRUE(has_same_bits(session.variables().value(), before));
  labels.data<float>()[3] = 5;
  EXPECT_ERROR(fit_with("y", labels), "is 5 (row 3 of the data)");
}

TEST_F(Fit, WritesMetricsAndIsQuietUnlessAsked) {
  testing::internal::CaptureStderr();
  const Tensors history = nn::fit(session, data,
                                  {.epochs = 2,
                                   .metrics_csv = temporary("metrics.csv"),
                                   .tensorboard = temporary("events")})
                              .value();
  ASSERT_OK(nn::fit(session, data, {.progress = nn::Progress::always}));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::MatchesRegex("epoch 1/1  loss [0-9.]+  mean [-0-9.e]+  [0-9]+ rows/s\n"));
  const Tensors table = load_table(temporary("metrics.csv")).value().columns;
  EXPECT_TRUE(has_same_bits({{"loss", table["loss"]}}, {{"loss", history["loss"]}}));
  // A record of 24 bytes, and the masked CRC-32C of that length, as TensorBoard's own files start.
  const std::string events = contents_of(*std::filesystem::directory_iterator(temporary("events")));
  EXPECT_EQ(events.substr(0, 12), std::string("\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22", 12));
}

TEST_F(Fit, ALaterRunAddsToTheMetricsFile) {
  const std::filesystem::path path = temporary("continued.csv");
  ASSERT_OK(nn::fit(session, data, {.epochs = 2, .metrics_csv = path}));
  ASSERT_OK(nn::fit(session, data, {.validation = data, .metrics_csv = path}));
  const Tensors columns = load_table(path).value().columns;
  EXPECT_TRUE(is_near(columns["epoch"], {1, 2, 3}));
  EXPECT_TRUE(is_near(columns["validation/loss"],
                      {kNaN, kNaN, nn::evaluate(session, data).value()["loss"].item<double>()}));
}

TEST_F(Fit, OnlyTheSameRunResumes) {
  nn::FitOptions options{
      .epochs = 3, .batch_size = 60, .validation = data, .on_epoch = [](int, const Tensors&) {
        return false;
      }};
  ASSERT_OK(nn::fit(session, data, options));
  EXPECT_ERROR(nn::fit(session, data, {.epochs = 3, .batch_size = 60}), "with the same validation");
  options.batch_size = 90;
  EXPECT_EQ(nn::fit(session, data, options).value()["loss"].size(), 1);
}

TEST_F(Fit, InfiniteWeightsAreNotSaved) {
  const Graph g;
  const Node loss = reduce_mean(g.input("x", DType::f32, {"batch"}) * g.variable("w", ones(g, {})));
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::sgd({1e30}).minimize(loss)});
  Session spoiled = Session::create(g).value();
  EXPECT_ERROR(nn::fit(spoiled, {{"x", Tensor::of<float>({1}, {1e20})}},
                       {.checkpoint = temporary("inf.lgraph")}),
               "or an infinity");
}

TEST(Preparing, AConstantColumnIsLeftUnscaled) {
  const Graph g;
  const nn::Standardizer scale(g, "scale", Tensor::of<double>({2, 2}, {0, -1e-7, 0, 1e-7}));
  EXPECT_VALUES(scale(given(g, {1, 2}, {1, 2e-7})), {1, 2});
}

TEST(Preparing, FreezeTakesWholeNames) {
  const Graph g;
  for (const char* name : {"fc1", "fc10"}) nn::Linear(g, name, 1, 1);
  nn::freeze(g, "fc1");
  EXPECT_THAT(g.trainable_variables("fc10."), testing::SizeIs(2));
  EXPECT_THAT(g.trainable_variables(), testing::SizeIs(2));
  nn::freeze(g, "fc_1");
  EXPECT_ERROR(g, "no variable is within 'fc_1'");
}

}  // namespace
}  // namespace lazygrad
