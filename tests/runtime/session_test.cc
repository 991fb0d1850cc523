// State, feeds, failures and debugging.
#include <thread>

#include "lazygrad/graph/build.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

Tensors after_one_step(const Graph& g, const Entry& entry, const SessionOptions& engine) {
  g.add_entry("step", entry);
  Session session = Session::create(g, engine).value();
  Tensors all = session.run("step").value();
  const Tensors variables = session.variables().value();
  for (const auto& [name, value] : variables) all.set(name, value);
  return all;
}

TEST(Updates, O5_O6_ReadTheOldValuesAndLandTogether) {
  for (const SessionOptions& engine : all_engines()) {
    const Graph g;
    const auto variable = [&](const char* name, const Reals& values) {
      return g.variable(name, g.constant({values.size()}, values));
    };
    const Node u = variable("u", {1, 2, 3, 4}), v = variable("v", {1, 2, 3, 4}),
               a = variable("a", {1}), b = variable("b", {2});
    const Node w = variable("w", {1, 2, 3, 4}), nine = full(g, {1}, 9);
    const Tensors all = after_one_step(g,
                                       {{{"old a", a}},
                                        {{u, concat({nine, slice(u, 0, 0, 3)}, 0)},
                                         {v, concat({slice(v, 0, 1, 4), nine}, 0)},
                                         {a, b},
                                         {b, a},
                                         {w, flip(w, 0) + w * u}}},
                                       engine);
    EXPECT_TRUE(is_near(all["u"], {9, 1, 2, 3}));
    EXPECT_TRUE(is_near(all["v"], {2, 3, 4, 9}));
    EXPECT_TRUE(is_near(all["w"], {5, 7, 11, 17}));
    EXPECT_EQ(str(all["old a"], all["a"], all["b"]), "[1.][2.][1.]");
  }
}

TEST(Updates, InPlaceOnesSeeNoHalfWrittenValues) {
  const Graph g;
  const Node a = given(g, random_tensor({96, 96}, 0)), b = given(g, random_tensor({96, 96}, 1)),
             row = given(g, random_tensor({96}, 2));
  const Node c = given(g, random_tensor({96, 96}, 3)), d = given(g, random_tensor({96, 96}, 4)),
             sum = a + b;
  const Entry entry{
      .updates = {
          {a, sum}, {b, sum * a * row}, {row, row + 1}, {c, matmul(c, c)}, {d, transpose(d) - c}}};
  const Tensors expected = after_one_step(g, entry, {.device = "reference"});
  for (const auto& [name, value] : after_one_step(g, entry, {}))
    EXPECT_TRUE(is_near(value, expected[name].to_vector<double>(), {1e-5, 1})) << name;
}

class Classifier : public testing::Test {
 protected:
  Classifier() {
    const Node logits = nn::Linear(g, "layer", 3, 2)(dropout(x, 0.5)),
               loss = nn::cross_entropy(logits, g.input("y", DType::i64, {"batch"}));
    g.add_entry(
        "train",
        {.outputs = {{"loss", loss}},
         .updates = nn::adam({.learning_rate = g.input("rate", DType::f32, {})}).minimize(loss)});
    g.add_entry("predict", {.outputs = {{"logits", logits}}});
  }
  static Tensors batch(int64_t rows, float rate = 0.1F) {
    return {{"x", random_tensor({rows, 3}, 0)},
            {"y", random_tensor({rows}, 1, DType::i64, 0, 2)},
            {"rate", Tensor::scalar(rate)}};
  }
  static Tensors batch_with(const char* name, const Tensor& value) {
    Tensors feeds = batch(2);
    feeds.set(name, value);
    return feeds;
  }

  Graph g;
  Node x = g.input("x", DType::f32, {"batch", 3});
};

TEST_F(Classifier, ABadRunSaysWhyAndChangesNothing) {
  for (const SessionOptions& engine : all_engines()) {
    Session session = Session::create(g, engine).value(),
            undisturbed = Session::create(g, engine).value();
    EXPECT_ERROR(session.run("trian", batch(2)),
                 "no entry is named 'trian'; the graph has: predict, train");
    EXPECT_ERROR(session.run("predict", {}), "input 'x', f32[batch,3], has no feed");
    EXPECT_ERROR(session.run("train", batch_with("z", Tensor::zeros({}))),
                 "feed 'z' is not an input; the graph has: rate, x, y");
    EXPECT_ERROR(session.run("train", batch_with("x", Tensor::zeros({2, 4}))),
                 "feed 'x' is f32[2,4], but the input is f32[batch,3]");
    EXPECT_ERROR(session.run("train", batch_with("x", Tensor::zeros({2, 3}, DType::f64))),
                 "Tensor::to");
    EXPECT_ERROR(session.run("train", batch_with("y", Tensor::zeros({3}, DType::i64))),
                 "'x' makes batch = 2");
    EXPECT_ERROR(session.run("train", batch_with("y", Tensor::of<int64_t>({2}, {0, 2}))),
                 "the value at [1] is 2");
    EXPECT_ERROR(
        session.set_variables({{"layer.bias", Tensor::zeros({2})}, {"other", Tensor::zeros({})}}),
        "no variable is named 'other'");
    EXPECT_TRUE(has_same_bits(session.run("train", batch(50)).value(),
                              undisturbed.run("train", batch(50)).value()));
    EXPECT_TRUE(has_same_bits(session.variables().value(), undisturbed.variables().value()));
  }
}

TEST_F(Classifier, AFailureInALaterPartLeavesTheVariables) {
  Entry entry = g.entry("train");
  entry.outputs.emplace_back("factor", cholesky(-eye(g, 2) * g.find("rate")));
  g.add_entry("train", entry);
  Session session = Session::create(g).value();
  const Tensors before = session.variables().value();
  EXPECT_ERROR(session.run("train", batch(2)), "positive definite");
  EXPECT_TRUE(has_same_bits(session.variables().value(), before));
  EXPECT_OK(session.run("train", batch(2, -0.1F)));
  EXPECT_FALSE(has_same_bits(session.variables().value(), before));
  EXPECT_ERROR(Session::create(g, {.allow_fallback = false}).value().run("train", batch(2)),
               "cholesky: device 'cpu' cannot run it");
  EXPECT_THAT(session.describe_plan("train", {{"batch", 2}}).value(),
              testing::ContainsRegex("reference +evaluate +cholesky"));
}

TEST_F(Classifier, NobodyUsesTheUntrainedValuesByAccident) {
  Session session = Session::create(g).value();
  ASSERT_OK(save_graph(g, temporary("fresh.lgraph")));
  ASSERT_OK(session.run("train", batch(2)));
  EXPECT_ERROR(save_graph(g, temporary("stale.lgraph")), "Session::save");
  EXPECT_ERROR(eval(g.find("layer.bias")), "Session::eval");
  EXPECT_OK(eval(x + 1, batch(2)));
  EXPECT_TRUE(has_same_bits({{"", eval(session.snapshot().value().find("layer.bias")).value()}},
                            {{"", session.variables().value()["layer.bias"]}}));
}

TEST_F(Classifier, ASessionSeesWhatIsAddedLater) {
  Session session = Session::create(g).value();
  ASSERT_OK(session.run("train", batch(2)));
  const Tensor trained = session.variables().value()["layer.bias"];
  g.add_entry("predict", {{{"copy", g.variable("copy", g.find("layer.bias"))}}});
  EXPECT_TRUE(has_same_bits(session.run("predict").value(), {{"copy", trained}}));
}

TEST_F(Classifier, O7_ResultsAndFeedsAreTheCallers) {
  g.add_entry("chain", {{{"x", x}, {"y", x + 1}, {"z", square(x + 1)}}});
  for (const SessionOptions& engine : all_engines()) {
    Session session = Session::create(g, engine).value();
    Tensor feed = Tensor::of<float>({1, 3}, {1, 2, 3});
    const Tensors first = session.run("chain", {{"x", feed}}).value();
    EXPECT_TRUE(is_near(feed, {1, 2, 3}));
    feed.data<float>()[0] = 7;
    ASSERT_OK(session.run("chain", {{"x", feed}}));
    EXPECT_EQ(str(first["x"], first["y"], first["z"]), "[[1. 2. 3.]][[2. 3. 4.]][[ 4.  9. 16.]]");
  }
}

TEST_F(Classifier, ABoundEntryRereadsItsFeedsAndOutlivesItsSession) {
  g.add_entry("sum", {{{"sum", reduce_sum(x, 1)}}});
  float by_column[] = {1, 2, 3, 4, 5, 6};
  BoundEntry bound = Session::create(g)
                         .value()
                         .bind("sum", {{"x", Tensor::view({2, 3}, by_column, {1, 2})}})
                         .value();
  by_column[0] = 11;
  ASSERT_OK(bound.run());
  EXPECT_TRUE(is_near(bound.outputs()["sum"], {19, 12}));
}

TEST_F(Classifier, X2_ThreadsShareOneSession) {
  const Node a = g.variable("a", zeros(g, {5000})), b = g.variable("b", zeros(g, {5000}));
  g.add_entry("count", {.updates = {{a, a + 1}, {b, b + 1}}});
  for (const SessionOptions& engine : all_engines()) {
    Session session = Session::create(g, engine).value(),
            serial = Session::create(g, engine).value();
    std::vector<Tensors> found(8);
    {
      std::vector<std::jthread> threads;
      threads.reserve(8);
      for (int i = 0; i < 8; ++i) {
        threads.emplace_back([&, i] {
          found[i] = session.run("predict", batch(1 + 3000 * i)).value();
          for (int step = 0; step < 25; ++step) {
            EXPECT_OK(session.run("count"));
            EXPECT_FALSE(session.eval(reduce_any(a - b)).value().item<bool>());
          }
        });
      }
    }
    for (int i = 0; i < 8; ++i)
      EXPECT_TRUE(has_same_bits(found[i], serial.run("predict", batch(1 + 3000 * i)).value()));
    EXPECT_TRUE(is_near(session.variables().value()["a"], Reals(5000, 200)));
  }
}

TEST_F(Classifier, X3_PlansAreCachedWithinABound) {
  Session session = Session::create(g).value();
  for (int rows = 1; rows <= 5000; ++rows)
    ASSERT_OK(session.run("predict", {{"x", Tensor::zeros({rows, 3})}}));
  EXPECT_LE(session.statistics().plans_cached, 32);
  for (int step = 0; step < 20; ++step)
    ASSERT_OK(
        session.run("train", batch(step % 2 == 0 ? 32 : 7, 0.01F * static_cast<float>(step))));
  EXPECT_EQ(session.statistics().plans_compiled, 5002);
}

TEST_F(Classifier, OptionsAreCheckedAndLimitsHold) {
  EXPECT_ERROR(Session::create(g, {.device = "tpu"}), "no device is named 'tpu'");
  EXPECT_ERROR(Session::create(g, {.threads = -1}), "threads");
  EXPECT_ERROR(Session::create(g, {.memory_limit_bytes = 10}), "memory_limit_bytes is 10");
  Session session = Session::create(g, {.threads = 1, .memory_limit_bytes = 1 << 20}).value();
  EXPECT_ERROR(session.run("train", batch(1 << 18)), "memory_limit_bytes");
  EXPECT_OK(session.run("train", batch(2)));
  EXPECT_ERROR(eval(-arange(g, 1LL << 44)), "cannot allocate");
}

TEST(Debugging, CheckFiniteNamesTheFirstBadNodeAndItsLine) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {2});
  const auto [root, line] = std::pair(sqrt(x), __LINE__);
  const Node loss = reduce_sum(softmax(where(x < 9, root * 2, -kInf)));
  const auto checked = [&](const Node& node, float value) {
    return eval(node, {{"x", Tensor::of<float>({2}, {1, value})}}, {.check_finite = true});
  };
  EXPECT_OK(checked(gradient(loss, x), 10));
  EXPECT_ERROR(checked(loss, -1),
               str("session_test.cc:", line, ": sqrt is not finite: the value at [1] is nan"));
  EXPECT_ERROR(checked(slope(root, x), 0),
               str("session_test.cc:", line, ": divide (in the backward pass) is not finite"));
  EXPECT_ERROR(checked(loss, INFINITY), "input 'x' is not finite");
}

TEST(Debugging, AProfileHasEachKernelsOpsAndLines) {
  const Graph g;
  const Node x = given(g, random_tensor({8, 8}, 0));
  const auto [y, line] = std::pair(tanh(matmul(x, x)) + 1, __LINE__);
  Session session = Session::create(g, {.profile = true}).value();
  for (int i = 0; i < 3; ++i) ASSERT_OK(session.eval(y));
  EXPECT_THAT(session.profile(),
              testing::ContainsRegex(
                  str(" 3  cpu +loop +tanh add -> f32\\[8,8\\]  # session_test.cc:", line)));
}

TEST(Kernels, MaySwapTheirResultsButNotUseTheirSession) {
  const Graph g;
  const Nodes y =
      call("swap", {g.variable("w", ones(g, {}))}, {{DType::f32, {}}, {DType::f32, {}}});
  g.add_entry("both", {{{"y", stack(y, 0)}}});
  std::optional<Session> session;
  const Kernel swap = [&](auto, auto results) {
    EXPECT_ERROR(session->variables(), "cannot use the session that is running it");
    results[0].template data<float>()[0] = 7;
    results[1].template data<float>()[0] = 8;
    std::swap(results[0], results[1]);
    return absl::OkStatus();
  };
  session = Session::create(g, {.kernels = {{"swap", swap}}}).value();
  EXPECT_TRUE(is_near(session->run("both", {}).value()["y"], {8, 7}));
}

}  // namespace
}  // namespace lazygrad
