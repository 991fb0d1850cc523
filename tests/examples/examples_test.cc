// Each example learns.

#include "tests/process.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

Finished example(const std::string& line) { return shell("$ROOT/examples/" + line); }

TEST(Examples, TheDemoReaches86PercentAndReloads) {
  const Finished run = example("fashion_mnist");
  EXPECT_GE(run.number_after("test accuracy: "), 0.86) << run.err;
  EXPECT_EQ(run.number_after("reloaded accuracy: "), run.number_after("test accuracy: "));
}

TEST(Examples, LeNetReaches87Percent) {
  EXPECT_GE(example("fashion_mnist --model lenet").number_after("test accuracy: "), 0.87);
}

TEST(Examples, RegressionExplainsACsv) {
  std::string csv = "a;b;sum;product\n";
  for (int i = 0; i < 900; ++i) {
    const int a = i * 7 % 31, b = i * 11 % 29;
    csv += str(a, ";", b, ";", 1000 * (a + b), ";", a * b, ",5\n");
  }
  file_with("data.csv", csv);
  EXPECT_LT(example("regression --data data.csv").number_after("variance: "), 0.01);
  EXPECT_LT(example("regression").number_after("variance: "), 0.01);
}

TEST(Examples, LanguageModelsLearnASentence) {
  const std::string sentence = "the quick brown fox jumps over the lazy dog\n";
  std::string text;
  for (int i = 0; i < 60; ++i) text += sentence;
  file_with("text.txt", text);
  for (const std::string name : {"char_lstm", "gpt"}) {
    const Finished run = example(name + " --text text.txt --epochs 12");
    EXPECT_LT(run.number_after("loss: "), 0.15) << name;
    EXPECT_THAT(run.out, testing::HasSubstr(sentence + sentence));
  }
}

TEST(Examples, ThePinnMatchesTheExactSolution) {
  EXPECT_LT(example("pinn").number_after("L-BFGS: "), 1e-3);
}

TEST(Examples, TheAgentBalancesThePole) {
  EXPECT_GT(example("cartpole").number_after("balanced: "), 300);
}

TEST(Examples, TsneSeparatesClustersAndIsExactAtThetaZero) {
  const Graph g;
  const Node labels = arange(g, 150) % 3;
  ASSERT_OK(save_tensor(eval(random_normal(g, {150, 3}) + one_hot(labels, 3) * 20).value(),
                        temporary("rows.txt")));
  EXPECT_LT(
      example("tsne --data rows.txt --theta 0 --iterations 300 --check").number_after("error: "),
      1e-14);
  EXPECT_THAT(contents_of(temporary("tsne.svg")), testing::HasSubstr("<circle"));
  ASSERT_EQ(example("tsne --data rows.txt --output points.npy").status, 0);
  const Node points = g.constant(load_tensor(temporary("points.npy")).value());
  const Node nearest = select(argsort(norm2(unsqueeze(points, 1) - points, -1)), 1, 1);
  EXPECT_VALUES(reduce_all(equal(nearest % 3, labels)), {1});
}

TEST(Examples, FineTuningLearnsAHeadAndKeepsTheBody) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch", 2});
  g.add_entry(
      "predict",
      {{{"features", relu(nn::BatchNorm(g, "norm", 32)(nn::Linear(g, "body", 2, 32)(x)))}}});
  ASSERT_OK(export_onnx(g, "predict", temporary("model.onnx")));
  const Tensor points = random_tensor({500, 2}, 0);
  ASSERT_OK(
      save_tensors({{"x", points},
                    {"label", eval(reduce_prod(g.constant(points), 1) > 0).value().to(DType::i64)}},
                   temporary("train.npz")));
  EXPECT_GT(example("fine_tune --epochs 40").number_after("accuracy: "), 0.9);
  const Tensors after = Session::load(temporary("fine_tuned.lgraph")).value().variables().value();
  const Tensors before = Session::create(g).value().variables().value();
  for (const char* name : {"body.weight", "norm.weight", "norm.running_mean"})
    EXPECT_TRUE(has_same_bits({{name, before[name]}}, {{name, after[name]}}));
}

}  // namespace
}  // namespace lazygrad
