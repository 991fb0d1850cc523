// The lazygrad command.

#include "tests/process.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

using testing::HasSubstr;

class Lazygrad : public testing::Test {
 protected:
  void SetUp() override {
    const Graph g;
    const Node x = g.input("x", DType::f32, {"batch", 2}), y = g.input("y", DType::i64, {"batch"});
    const Node logits = nn::Linear(g, "layer", 2, 2)(dropout(x, 0.1)),
               loss = nn::cross_entropy(logits, y);
    g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam({0.1}).minimize(loss)});
    g.add_entry("test", {.outputs = {{"accuracy", nn::accuracy(logits, y)}}});
    g.add_entry("predict", {.outputs = {{"y", argmax(logits)}}});
    ASSERT_OK(save_graph(g, temporary("model.lgraph")));
    std::string csv = "width,height,kind\n";
    for (int i = 0; i < 200; ++i)
      csv +=
          str(i % 2 == 0 ? 2 : -2, ".", i, ",", i % 3, ",", i % 2 == 0 ? "wide" : "narrow", "\n");
    file_with("shapes.csv", csv);
  }

  const std::string data = " --input x=shapes.csv#0-1 --input y=shapes.csv#kind";
};

TEST_F(Lazygrad, TrainsFromATableAndAnswersInItsWords) {
  const Finished trained = shell(
      "lazygrad train model.lgraph --epochs 3 -o trained.lgraph --validation "
      "x=shapes.csv#width,height --validation y=shapes.csv#2" +
      data);
  EXPECT_THAT(trained.err, testing::ContainsRegex("epoch 3/3  loss .*  validation/accuracy 1 "));
  file_with("new.csv", "2.5,1,wide\n-2.5,1,wide\n");
  EXPECT_EQ(shell("lazygrad run trained.lgraph --input x=new.csv#0-1").out, "y: wide, narrow\n");
  EXPECT_EQ(
      shell("lazygrad run trained.lgraph --entry test --input x=new.csv#0-1 --input y=new.csv#2")
          .out,
      "accuracy: 0.5\n");
  ASSERT_EQ(shell("lazygrad run trained.lgraph --input x=new.csv#0-1 -o out.npz --device reference")
                .status,
            0);
  EXPECT_TRUE(is_near(load_tensors(temporary("out.npz")).value()["y"], {1, 0}));
  file_with("new.csv", "2.5,1,round\n");
  EXPECT_THAT(
      shell("lazygrad run trained.lgraph --entry test --input x=new.csv#0-1 --input y=new.csv#2")
          .err,
      HasSubstr("'round' is not one of the model's classes"));
}

TEST_F(Lazygrad, ARunThatIsStoppedResumesToTheSameBytes) {
  const std::string train = "lazygrad train --batch-size 1 --epochs 300" + data;
  ASSERT_EQ(shell(train + " model.lgraph -o whole.lgraph").status, 0);
  for (const auto& [signal, status] : {std::pair("INT", 130), {"KILL", 137}}) {
    // Its progress fills a pipe that nobody reads until the signal is sent, so it cannot finish
    // first.
    const std::string stopped = str(
        "rm -f part.lgraph pipe; mkfifo pipe; exec 3<>pipe; head -c 62000 /dev/zero >&3; set -m\n",
        train,
        " model.lgraph -o part.lgraph 2>pipe & pid=$!\nuntil [ -e part.lgraph ]; do sleep 0.01; "
        "done\nkill -",
        signal, " $pid; head -c 62000 <&3 >/dev/null; wait $pid");
    EXPECT_EQ(shell(stopped).status, status);
    ASSERT_EQ(shell(train + " part.lgraph -o part.lgraph").status, 0);
    EXPECT_EQ(shell("cmp part.lgraph whole.lgraph").status, 0) << signal;
  }
}

TEST_F(Lazygrad, Converts) {
  EXPECT_EQ(shell("lazygrad convert model.lgraph a.txtpb && lazygrad convert a.txtpb b.lgraph && "
                  "cmp model.lgraph b.lgraph")
                .status,
            0);
  file_with("a.csv", "1,2.5\n3,4\n");
  EXPECT_EQ(shell("lazygrad convert a.csv a.npz && lazygrad convert a.npz a.safetensors && "
                  "lazygrad convert a.safetensors a.tsv && cat a.tsv")
                .out,
            "1.0\t2.5\n3.0\t4.0\n");
  ASSERT_EQ(shell("lazygrad convert model.lgraph weights.npz").status, 0);
  EXPECT_TRUE(load_tensors(temporary("weights.npz")).value().contains("layer.bias"));
}

TEST_F(Lazygrad, Benchmarks) {
  EXPECT_THAT(shell("lazygrad bench model.lgraph --dim batch=7 --seconds 0.01 --profile").out,
              testing::ContainsRegex("x=f32\\[7,2\\].*median .*adam"));
}

TEST_F(Lazygrad, SaysWhatIsWrong) {
  const auto expect_failure = [](const std::string& arguments, int status, const char* message) {
    const Finished run = shell("lazygrad " + arguments);
    EXPECT_EQ(run.status, status) << arguments;
    EXPECT_THAT(run.err, HasSubstr(message));
    EXPECT_EQ(run.out, "");
  };
  expect_failure("", 2, "--help");
  expect_failure("train model.lgraph", 2, "--output is required");
  expect_failure("bench model.lgraph --dim batch", 2, "NAME=SIZE");
  expect_failure("run missing.lgraph", 1, "missing.lgraph: cannot open");
  expect_failure("run model.lgraph", 1, "input 'x', f32[batch,2], has no feed");
  expect_failure("run model.lgraph --input z=shapes.csv", 1, "no input named 'z'");
  expect_failure("run model.lgraph --input x=shapes.csv#depth", 1, "no column is 'depth'");
  expect_failure("run model.lgraph --input x=shapes.csv#1-2", 1, "column 'kind' holds words");
  expect_failure("run model.lgraph --input x=shapes.csv#0", 1, "does not fit");
  expect_failure("run model.lgraph --entry test" + data, 1, "no class names for 'y'");
  file_with("gap.csv", "a,b,kind\n1,2,cat\n3,4,\n");
  expect_failure("train model.lgraph -o m.lgraph --input y=gap.csv#kind", 1, "row 1 has no label");
  ASSERT_OK(save_tensors({{"x_test", Tensor::zeros({1, 2})}}, temporary("test.npz")));
  expect_failure("train model.lgraph -o m.lgraph --validation test.npz" + data, 1,
                 "none of its tensors");
  EXPECT_THAT(shell("lazygrad train --help").out, HasSubstr("Examples:"));
}

TEST(OpReference, IsUpToDate) {
  EXPECT_EQ(shell("op_reference | diff - $ROOT/docs/ops.md").out, "") << "run ./dev docs";
}

TEST(Killing, AtAnyMomentLeavesACheckpointThatResumesToTheSameBits) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch", 2});
  const Node loss = nn::l2_loss(nn::Linear(g, "layer", 2, 2)(dropout(x, 0.1)), x);
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam().minimize(loss)});
  ASSERT_OK(save_graph(g, temporary("cut.lgraph")));
  ASSERT_OK(save_tensor(random_tensor({400'000, 2}, 1), temporary("x.npy")));
  // It saves after every step, so most of the kills fall within a save.
  const Finished run = shell(R"(set -e
    train='lazygrad train cut.lgraph --input x=x.npy --batch-size 2'
    $train -o whole.lgraph
    cp cut.lgraph first.lgraph
    RANDOM=1
    for kill in $(seq 200); do
      timeout -s KILL 0.0$((20 + RANDOM % 70)) $train --checkpoint-steps 1 -o cut.lgraph || [ $? = 137 ]
    done
    cmp -s cut.lgraph first.lgraph && echo "no step was saved"
    $train -o cut.lgraph
    cmp cut.lgraph whole.lgraph
    ls -A | wc -l)");
  EXPECT_EQ(run.status, 0) << run.out << run.err;
  EXPECT_LT(std::atoi(run.out.c_str()), 60) << "half-written files pile up";
}

}  // namespace
}  // namespace lazygrad
