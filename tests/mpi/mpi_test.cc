// Training on several ranks, under the real mpirun.
#include "tests/process.h"

namespace lazygrad {
namespace {

using testing::HasSubstr;

class Ranks : public testing::Test {
 protected:
  // 75 rows in batches of 24 leave a last batch of 3, so some ranks get no share of it.
  void SetUp() override {
    ASSERT_OK(save_tensors(
        {{"x", random_tensor({75, 6}, 1)}, {"y", random_tensor({75}, 2, DType::i64, 0, 3)}},
        temporary("data.npz")));
    save_model([](const Node& hidden) { return hidden; });
  }

  static void save_model(const std::function<Node(const Node&)>& extra) {
    const Graph g;
    const Node x = g.input("x", DType::f32, {"batch", 6}), y = g.input("y", DType::i64, {"batch"});
    const Node hidden = extra(tanh(nn::Linear(g, "first", 6, 16)(x)));
    const Node loss = nn::cross_entropy(nn::Linear(g, "head", 16, 3)(hidden), y);
    Updates updates =
        nn::adam({.learning_rate = 0.01, .gradients = {.clip_norm = 0.1}}).minimize(loss);
    const Node seen = g.variable("seen", zeros(g, {16}), {.trainable = false});
    updates.push_back({seen, seen * 0.5 + reduce_mean(hidden, 0)});
    g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = updates});
    g.add_entry("test", {.outputs = {{"loss", loss}}});
    ASSERT_OK(save_graph(g, temporary("model.lgraph")));
  }

  static Finished run(const std::string& line) {
    return shell(
        "export LAZYGRAD_PLUGIN_PATH=$ROOT/plugins TMPDIR=/tmp HOME=$PWD\n"
        "ranks() { timeout 100 mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl "
        "self,vader -n \"$@\"; }\n"
        "train='lazygrad train --input data.npz --validation data.npz --batch-size 24'\n" +
        line);
  }
  static Tensors variables_in(const char* file) {
    return Session::load(temporary(file))->variables().value();
  }
};

TEST_F(Ranks, FollowOneProcessWithUnevenShares) {
  ASSERT_EQ(run("$train model.lgraph --epochs 3 -o one.lgraph --metrics one.csv").status, 0);
  for (const int count : {2, 5}) {
    const Finished many = run(
        str("ranks ", count, " $train model.lgraph --epochs 3 -o many.lgraph --metrics many.csv"));
    ASSERT_EQ(many.status, 0) << many.err;
    EXPECT_THAT(many.err, testing::MatchesRegex(
                              str("training on ", count, " ranks\n(epoch [123]/3[^\n]*\n){3}")));
    EXPECT_OK(compare(variables_in("many.lgraph"), variables_in("one.lgraph"), DType::f32));
    EXPECT_OK(compare(load_table(temporary("many.csv"))->columns,
                      load_table(temporary("one.csv"))->columns, DType::f32));
  }
}

TEST_F(Ranks, FollowOneProcessWhateverTheGraphDoesWithItsRows) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch", 6}), y = g.input("y", DType::i64, {"batch"});
  const Node steps = reshape(x, {"batch", 3, 2}) + unsqueeze(nn::Embedding(g, "words", 3, 2)(y), 1);
  const Node state = select(nn::Lstm(g, "lstm", 2, 4)(steps).outputs, 1, -1);
  const nn::Linear head(g, "head", 4, 3);
  const Node hidden = nn::BatchNorm(g, "norm", 4)(state), noise = random_normal(g, {3}, 0, 0.1);
  const Node weighted = nn::cross_entropy(
      head(hidden) + noise, y, {.class_weights = g.constant({3}, {1, 2, 5}), .ignore_index = 1});
  const Node loss = weighted + 0.01 * reduce_sum(square(hidden - 1)) + reduce_max(state) +
                    reduce_mean(square(softmax(state, 0))) +
                    reduce_mean(cast(arange(g, "batch"), DType::f32) * select(state, 1, 0));
  Updates updates = nn::sgd({.learning_rate = 0.05}).minimize(loss);
  const Node w = g.variable("w", ones(g, {6})), rows = g.variable("rows", Operand(0).as(y)),
             zeros = g.variable("zeros", Operand(0).as(y));
  const Node each = vmap(
      [&](const Nodes& row) {
        return Nodes{clip(gradient(sin(reduce_sum(row[0] * w)), w), -0.2, 0.2)};
      },
      {x})[0];
  const Node branch = cond(
      reduce_mean(x) > 0, [&] { return Nodes{tanh(reduce_sum(each, 0))}; },
      [&] { return Nodes{w * 0.1}; })[0];
  updates.insert(
      updates.end(),
      {{w, w - branch}, {rows, rows + x.shape()[0]}, {zeros, zeros + reduce_sum(equal(y, 0))}});
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = updates});
  g.add_entry("test", {.outputs = {{"loss", loss}}});
  ASSERT_OK(save_graph(g, temporary("model.lgraph")));
  const Finished both =
      run("$train model.lgraph -o one.lgraph && ranks 4 $train model.lgraph -o four.lgraph");
  ASSERT_EQ(both.status, 0) << both.err;
  EXPECT_OK(compare(variables_in("four.lgraph"), variables_in("one.lgraph"), DType::f32));

  g.add_entry("test", {.outputs = {{"loss", reduce_sum(slice(x, 0, 1, kToEnd))}}});
  ASSERT_OK(save_graph(g, temporary("model.lgraph")));
  EXPECT_THAT(run("ranks 2 $train model.lgraph -o out.lgraph").err,
              HasSubstr("slice: it relates the rows of a batch"));
}

TEST_F(Ranks, RefuseToPickOrAddRows) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch"});
  for (const Node& y : {gather(x, cast(x, DType::i64)), concat({x, ones(g, {2})}, 0)}) {
    g.add_entry("sum", {.outputs = {{"sum", reduce_sum(y)}}});
    const Share share = {0, 2, 6, [](auto, auto) { return absl::OkStatus(); }};
    EXPECT_ERROR(Session::create(g)->bind("sum", {{"x", Tensor::zeros({3})}}, share),
                 "it relates the rows of a batch");
  }
}

TEST_F(Ranks, SortWithinRowsWhereverTheBatchIs) {
  const Graph g;
  const Node sorted = sort(transpose(g.input("x", DType::f32, {"batch", 2})), 0);
  g.add_entry("least", {.outputs = {{"sum", reduce_sum(select(sorted, 0, 0))}}});
  const Share share = {0, 2, 4, [](auto xs, auto sums) {
                         return std::ranges::copy(xs, sums.begin()), absl::OkStatus();
                       }};
  BoundEntry bound = Session::create(g)
                         ->bind("least", {{"x", Tensor::of<float>({2, 2}, {5, 1, 2, 7})}}, share)
                         .value();
  ASSERT_OK(bound.run());
  EXPECT_EQ(bound.outputs()["sum"].item<float>(), 3);
}

TEST_F(Ranks, SumAllTheGradientsInOneExchange) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch", 5, 2});
  const Node loss = nn::l2_loss(nn::Linear(g, "head", 4, 2)(nn::Gru(g, "gru", 2, 4)(x).outputs), x);
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam().minimize(loss)});
  int exchanges = 0;
  const Share share = {0, 2, 6, [&](auto, auto) { return ++exchanges, absl::OkStatus(); }};
  ASSERT_OK(Session::create(g)->bind("train", {{"x", random_tensor({3, 5, 2}, 1)}}, share)->run());
  EXPECT_EQ(exchanges, 1);
}

TEST_F(Ranks, HaveTheirOwnDraws) {
  save_model([](const Node& hidden) { return dropout(ones_like(hidden), 0.5); });
  ASSERT_OK(
      save_tensors(Tensors{{"x", random_tensor({4, 6}, 1)}, {"y", Tensor::zeros({4}, DType::i64)}},
                   temporary("data.npz")));
  ASSERT_EQ(run("ranks 2 $train model.lgraph -o two.lgraph").status, 0);
  // With the same two masks on both ranks, each mean of four would be a whole number.
  const Tensors two = variables_in("two.lgraph");
  EXPECT_THAT(two["seen"].to_vector<double>(), testing::Contains(testing::AnyOf(0.5, 1.5)));
}

TEST_F(Ranks, ResumeOnAnotherNumberAfterOneDies) {
  ASSERT_EQ(run("$train model.lgraph --epochs 300 -o one.lgraph").status, 0);
  const Finished killed =
      run("echo 'if [ $OMPI_COMM_WORLD_RANK = 1 ]; then (until [ -e cut.lgraph ]; do sleep 0.01; "
          "done; kill -9 $$) & fi; exec \"$@\"' >victim\n"
          "ranks 3 sh victim $train model.lgraph --epochs 300 --checkpoint-steps 3 -o cut.lgraph");
  EXPECT_EQ(killed.status, 128 + SIGKILL);
  const Finished resumed = run("ranks 2 $train cut.lgraph --epochs 300 -o cut.lgraph");
  EXPECT_THAT(resumed.err, HasSubstr("epoch 300/300"));
  EXPECT_TRUE(is_near(variables_in("cut.lgraph")["adam/head.bias/step"], {1200}, kExactly));
  EXPECT_TRUE(is_near(variables_in("cut.lgraph")["head.weight"],
                      variables_in("one.lgraph")["head.weight"].to_vector<double>(), {1e-3, 1}));
}

TEST_F(Ranks, AllEndWhenOneFailsOrDiffers) {
  Tensor labels = Tensor::zeros({75}, DType::i64);
  labels.data<int64_t>()[40] = 7;
  ASSERT_OK(save_tensors({{"x", random_tensor({75, 6}, 1)}, {"y", labels}}, temporary("bad.npz")));
  const Finished bad = run("ranks 3 lazygrad train model.lgraph --input bad.npz -o out.lgraph");
  EXPECT_EQ(bad.status, 1);
  EXPECT_THAT(bad.err, HasSubstr("is 7 (row 40 of the data)"));
  const Finished mixed =
      run("ranks 1 $train model.lgraph -o out.lgraph : -n 1 $train model.lgraph --epochs 2 -o "
          "out.lgraph");
  EXPECT_THAT(mixed.err,
              HasSubstr("the ranks have different graphs, data, options or checkpoints"));
  EXPECT_FALSE(std::filesystem::exists(temporary("out.lgraph")));
}

TEST_F(Ranks, TrainInAUsersProgram) {
  const Finished demo = run("ranks 2 $ROOT/examples/fashion_mnist --epochs 1");
  EXPECT_THAT(demo.err, HasSubstr("2 ranks"));
  EXPECT_GT(demo.number_after("reloaded accuracy: "), 0.8) << demo.err;
}

TEST_F(Ranks, TrainAcrossTwoNetworkNamespaces) {
  if (shell("unshare --map-root-user --net --mount true").status != 0)
    GTEST_SKIP() << "namespaces are not allowed here";
  const Finished far =
      run("$train model.lgraph -o one.lgraph && timeout 100 $ROOT/tests/mpi/two_hosts.sh "
          "$ROOT/tools/$train model.lgraph -o two.lgraph");
  ASSERT_GT(far.number_after("bytes received: "), 4 * 163 * sizeof(float)) << far.err;
  EXPECT_OK(compare(variables_in("two.lgraph"), variables_in("one.lgraph"), DType::f32));
}

}  // namespace
}  // namespace lazygrad
