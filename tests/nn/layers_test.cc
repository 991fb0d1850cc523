// Layers. tests/oracles follows each against PyTorch.

#include "tests/support.h"

namespace lazygrad {
namespace {

TEST(Layers, HavePyTorchsNamesShapesAndRanges) {
  const Graph g;
  const nn::Conv2d conv(g, "conv", 8, 64, 5, {.groups = 2});
  const nn::ConvTranspose2d up(g, "up", 4, 6, {2, 3}, {.bias = false});
  const nn::Gru gru(g, "gru", 3, 4, {.layers = 2, .bidirectional = true});
  const nn::TransformerBlock block(g, "block", 8, 2, 16);
  const std::map<std::string, Shape> shapes = {{"conv.weight", {64, 4, 5, 5}},
                                               {"up.weight", {4, 6, 2, 3}},
                                               {"gru.weight_ih_l1_reverse", {12, 8}},
                                               {"block.self_attn.in_proj_weight", {24, 8}},
                                               {"block.self_attn.out_proj.bias", {8}}};
  for (const auto& [name, shape] : shapes) EXPECT_EQ(g.find(name).shape(), shape) << name;
  EXPECT_VALUES(stack({reduce_max(conv.weight), reduce_min(conv.weight)}), {0.1, -0.1}, {0.01});
  EXPECT_ERROR(nn::Conv2d(g, "bad", 3, 4, 1, {.groups = 2}).weight,
               "do not both divide into 2 groups");
}

TEST(Layers, RecurrentStateCarriesOn) {
  const Graph g;
  const Node x = given(g, random_tensor({2, 6, 3}, 0));
  const auto expect_same_in_two_calls = [&](const auto& layer) {
    const Node whole = layer(x).outputs,
               second_half = layer(slice(x, 1, 3, 6), layer(slice(x, 1, 0, 3)).state).outputs;
    EXPECT_VALUES(second_half, eval(slice(whole, 1, 3, 6)).value().to_vector<double>(), {1e-6, 1});
    EXPECT_ERROR(layer(select(x, 0, 0)).outputs, "needs x as [batch,length,3]");
  };
  expect_same_in_two_calls(nn::Lstm(g, "lstm", 3, 4, {.layers = 2}));
  expect_same_in_two_calls(nn::Gru(g, "gru", 3, 4));
}

TEST(Layers, APaddedRowGivesWhatItWouldAlone) {
  const Graph g;
  const Node lengths = given(g, {5, 2}, DType::i32), whole = given(g, random_tensor({2, 5, 3}, 0));
  const Node x =
      where(unsqueeze(arange(g, 5), 1) < unsqueeze(cast(lengths, DType::i64), {1, 2}), whole, kNaN);
  const auto expect_same = [](const Node& a, const Node& b) {
    EXPECT_VALUES(a, eval(b).value().to_vector<double>(), {1e-6, 1});
  };
  const auto expect_as_alone = [&](const auto& layer) {
    const nn::Recurrent both = layer.padded(x, lengths),
                        alone = layer(slice(slice(x, 0, 1, 2), 1, 0, 2));
    const Node outputs = slice(both.outputs, 0, 1, 2), w = layer.weights[0].weight_ih;
    expect_same(outputs, pad(alone.outputs, {{0, 3}, {0, 0}}));
    expect_same(select(stack(both.state), 1, 1), stack(alone.state));
    expect_same(slope(outputs, w), slope(alone.outputs, w));
    EXPECT_ERROR(failure_of(layer.padded(x, lengths + 1).outputs), "a length is not from 0 to 5");
    EXPECT_ERROR(layer.padded(x, 3).outputs, "needs integer lengths as [batch]");
  };
  expect_as_alone(nn::Lstm(g, "lstm", 3, 4, {.layers = 2, .bidirectional = true}));
  expect_as_alone(nn::Gru(g, "gru", 3, 4));
}

TEST(Layers, CausalAttentionSeesNoLaterPosition) {
  const Graph g;
  const Node x = given(g, random_tensor({1, 4, 8}, 0));
  const Node second = select(nn::TransformerBlock(g, "block", 8, 2, 16)(x, {.causal = true}), 1, 1);
  EXPECT_VALUES(reduce_any(slope(square(second), x), -1), {1, 1, 0, 0});
}

class BatchNormLayer : public testing::Test {
 protected:
  Session training_on(const Node& y) {
    g.add_entry("train", {.outputs = {{"y", y}}, .mode = Mode::training});
    return Session::create(g).value();
  }
  static Tensors rows(const std::vector<float>& values) {
    return {{"x", Tensor::of<float>({values.size(), 1}, values)}};
  }
  Tensor statistics(Session& session) const {
    return session.eval(concat({norm.running_mean, norm.running_var}, 0)).value();
  }

  Graph g;
  Node x = g.input("x", DType::f32, {"batch", 1});
  nn::BatchNorm norm{g, "norm", 1};
};

TEST_F(BatchNormLayer, T5_UpdatesItsStatistics) {
  Session session = training_on(norm(x));
  EXPECT_TRUE(is_near(session.run("train", rows({1, 3})).value()["y"], {-0.999995, 0.999995}));
  EXPECT_TRUE(is_near(statistics(session), {0.2, 1.1}));
  EXPECT_TRUE(is_near(session.eval(norm(x), rows({1})).value(), {0.8 / std::sqrt(1.1 + 1e-5)}));
}

TEST_F(BatchNormLayer, T4_X5_OneRowOrNoneLeavesThem) {
  Session session = training_on(norm(x));
  EXPECT_ERROR(session.run("train", rows({1})), "more than one value per channel");
  EXPECT_EQ(session.run("train", rows({})).value()["y"].shape(), (Shape{0, 1}));
  EXPECT_TRUE(is_near(statistics(session), {0, 1}));
}

TEST_F(BatchNormLayer, EachUseCountsUnlessFrozen) {
  const Node first = norm(x);
  Session session =
      training_on(concat({first, norm(x * 2), with_mode(norm(x * 9), Mode::inference)}, 0));
  ASSERT_OK(session.run("train", rows({1, 3})));
  EXPECT_TRUE(is_near(statistics(session), {0.9 * 0.2 + 0.4, 0.9 * 1.1 + 0.8}));
  EXPECT_EQ(session.eval(norm.num_batches_tracked).value().item<int>(), 2);
}

TEST(Layers, SayWhatIsWrongWithASequence) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch", "length", 4}),
             mask = g.input("mask", DType::boolean, {"batch", "length"});
  const nn::MultiHeadAttention attend(g, "attend", 4, 2);
  EXPECT_ERROR(attend(x, {.mask = mask}), "the mask's first axis is the batch");
  EXPECT_OK(attend(x, {.mask = unsqueeze(mask, {1, 2})}));
  EXPECT_ERROR(nn::Gru(g, "wide", 5, 3)(x).outputs, "needs x as [batch,length,5]");
  EXPECT_ERROR(nn::Gru(g, "gru", 4, 3)(x, {select(x, 1, 0)}).outputs,
               "each state as [batch,3], not [batch,4]");
}

TEST(Metrics, AccuracySkipsPadding) {
  const Graph g;
  const Node scores = given(g, {4, 2}, {1, 0, 1, 0, 0, 1, 1, 0});
  EXPECT_VALUES(nn::accuracy(scores, given(g, {0, -1, 0, -1}, DType::i64), {.ignore_index = -1}),
                {0.5});
}

}  // namespace
}  // namespace lazygrad
