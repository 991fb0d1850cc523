// Values that users of CNTK and ND4J expect.

#include "tests/support.h"

namespace lazygrad {
namespace {

Node cntk_data(const Graph& g) {
  return given(g, {3, 2, 2}, {5, 1, 20, 2, 30, 1, 40, 2, 55, 1, 60, 2});
}

TEST(Cntk, ReduceMean) {
  const Graph g;
  const Node data = cntk_data(g), square = given(g, {2, 2}, {1, 1, 3, 5});
  EXPECT_VALUES(reduce_mean(data, 0), {30, 1, 40, 2});
  EXPECT_VALUES(reduce_mean(data, 1), {12.5, 1.5, 35, 1.5, 57.5, 1.5});
  for (const int last : {2, -1}) EXPECT_VALUES(reduce_mean(data, last), {3, 11, 15.5, 21, 28, 31});
  EXPECT_VALUES(reduce_mean(data, {0, 1}), {35, 1.5});
  EXPECT_VALUES(reduce_mean(data, {0, 2}), {15.5, 21});
  for (const Axes& axes : {Axes{1, 2}, Axes{-1, -2}})
    EXPECT_VALUES(reduce_mean(data, axes), {7, 18.25, 29.5});
  EXPECT_VALUES(reduce_mean(data, all_axes), {18.25});
  EXPECT_EQ(reduce_mean(data).shape(), Shape());
  EXPECT_EQ(reduce_mean(data, {0, 2}, {.keep_dims = true}).shape(), (Shape{1, 2, 1}));
  EXPECT_VALUES(reduce_mean(given(g, {1, 0}), 0), {0.5});
  EXPECT_VALUES(reduce_mean(square, 0), {2, 3});
  EXPECT_VALUES(reduce_mean(square, -1), {1, 4});
}

TEST(Cntk, MomentsWithAnyShift) {
  const Graph g;
  const Node data = cntk_data(g), shift = given(g, {30, 1});
  for (const Moments& found : {moments(data, {0, 1}), moments(data, {0, 1}, {.shift = shift})}) {
    EXPECT_VALUES(found.mean, {35, 1.5});
    EXPECT_VALUES(found.variance, {366.6667, 0.25});
  }
  EXPECT_VALUES(slope(moments(data, {0, 1}, {.shift = shift}).variance, shift), {0, 0});
}

TEST(Cntk, LossesAndMetrics) {
  const Graph g;
  const Node output = given(g, {2, 2}, {1, -2, 3, 4}), target = given(g, {2, 2}, {1, 0, 1, 0});
  EXPECT_VALUES(nn::l2_loss(output, target), {(0 + 4 + 4 + 16) / 4.0});
  EXPECT_VALUES(nn::l2_loss(output, target, given(g, {2, 0.5})), {(0 + 1 + 16 + 4) / 4.0});
  EXPECT_VALUES(nn::l1_regularizer(output), {2.5});
  const Node scores = given(g, {4, 2}, {1, 0, 1, 0, 1, 0, 0, 1}),
             first = given(g, {4, 2}, {1, 0, 1, 0, 1, 0, 1, 0});
  EXPECT_VALUES(nn::accuracy(scores, first), {0.75});
  EXPECT_VALUES(nn::classification_error(scores, first), {0.25});
}

TEST(Nd4j, SumsOverOneOfNineAxes) {
  Reals expected;
  for (int i = 0; i < 256; ++i) expected.push_back(2 + (256 + 2 * i) * 102.0 / 511);
  EXPECT_VALUES(reduce_sum(reshape(linspace(Graph(), 1, 103, 512), Ints(9, 2)), 0), expected);
  const Graph g;
  EXPECT_VALUES(reduce_sum(transpose(given(g, Ints(12, 2), Reals(4096, 1))), {0, 2, 4, 6, 8, 10}),
                Reals(64, 64));
}

TEST(Nd4j, SmallOps) {
  const Graph g;
  const Node x = given(g, {-1, 0, 0.25, 2});
  EXPECT_VALUES(step(x), {0, 0, 1, 1});
  EXPECT_VALUES(slope(relu(x), x), {0, 0, 1, 1});
  EXPECT_VALUES(where(x < 0.3, 7, x), {7, 7, 7, 2});
  EXPECT_VALUES(norm2(given(g, {1, 2, 3, 4}, DType::f64)), {5.47722557505}, {1e-11});
  EXPECT_VALUES(norm2(select(given(g, {2, 2}, {1, 2, 3, 4}), 0, 1)), {5});
  EXPECT_VALUES(is_close(given(g, {0, 0, 0, 1, 1, 1, 2, 2, 2}, DType::f16), 1),
                {0, 0, 0, 1, 1, 1, 0, 0, 0});
  EXPECT_VALUES(log_softmax(given(g, {1e4, 1e4, -1e4})),
                {-std::log(2), -std::log(2), -2e4 - std::log(2)});
}

TEST(Nd4j, OneLazyRunHasTheBitsOfSingleSteps) {
  const Graph g;
  const Tensor x = random_tensor({99}, 0, DType::f64);
  Reals expected = x.to_vector<double>();
  for (double& value : expected) value = value * 0.000003 / 0.0000022;
  EXPECT_VALUES(given(g, x) * 0.000003 / 0.0000022, expected, kExactly);
}

TEST(Nd4j, D9_StandardizesColumns) {
  const Graph g;
  const Reals data = {5, 1, 5, 2, 5, 3}, expected = {0, -1.2247449, 0, 0, 0, 1.2247449};
  EXPECT_VALUES(standardize(given(g, {3, 2}, data)), expected);
  EXPECT_VALUES(standardize(given(g, {3, 2}, data, DType::f16)), expected, {1e-3});
  EXPECT_VALUES(nn::Standardizer(g, "scale", Tensor::of({3, 2}, data))(given(g, {3, 2}, data)),
                expected);
}

}  // namespace
}  // namespace lazygrad
