// Random values and dropout.
#include <numeric>
#include <set>

#include "lazygrad/ops/philox.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

constexpr Mode kTraining = Mode::training;

// Random123's known answers.
TEST(Philox, GivesThePublishedWords) {
  EXPECT_EQ(philox(0, 0, 0), (PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e),
            (PhiloxBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Random, DistributionsHaveTheirMoments) {
  const Graph g;
  const Shape many = {200'000};
  const auto expect_moments = [](const Node& x, double mean, double variance) {
    const Moments found = moments(cast(x, DType::f64), 0);
    EXPECT_NEAR(eval(found.mean).value().item<double>(), mean, 5 * std::sqrt(variance / 200'000));
    EXPECT_NEAR(eval(found.variance).value().item<double>(), variance, 0.02 * variance);
  };
  expect_moments(random_uniform(g, many, 1, 3), 2, 4.0 / 12);
  expect_moments(random_normal(g, many, -1, 2), -1, 4);
  expect_moments(random_integers(g, many, -2, 4), 0.5, 35.0 / 12);
  expect_moments(random_bernoulli(full(g, many, 0.3)), 0.3, 0.21);
  expect_moments(
      random_categorical(broadcast_to(log(g.constant({3}, {0.2, 0, 0.8})), join(many, {3}))), 1.6,
      0.64);
  g.set_default_dtype(DType::bf16);
  EXPECT_LT(eval(reduce_max(random_uniform(g, many))).value().item<float>(), 1);
}

TEST(Random, EachStepOfALoopAndEachElementOfABatchDrawsAnew) {
  const Graph g;
  const auto draw = [&](const Nodes&) { return Nodes{random_uniform(g, {2})}; };
  const auto steps = [&](const Nodes&) {
    return scan([&](const Nodes&, const Nodes& x) { return Scanned{{}, draw(x)}; }, {},
                {arange(g, 5)})
        .ys;
  };
  for (const Node& x :
       {steps({})[0], vmap(draw, {arange(g, 5)})[0], vmap(steps, {arange(g, 3)})[0]}) {
    const Reals values = eval(x).value().to_vector<double>();
    EXPECT_EQ(std::set(values.begin(), values.end()).size(), values.size());
    EXPECT_VALUES(x, values, kExactly);
  }
}

TEST(Dropout, R1_R2_AtTheEndsOfItsRange) {
  const Graph g;
  const Node x = given(g, {1, 2, 3.1F});
  for (const Operand& p : {Operand(0), Operand(given(g, {}, {0}))}) {
    EXPECT_VALUES(concat({dropout(x, p), slope(dropout(x, p), x)}, 0), {1, 2, 3.1F, 1, 1, 1},
                  kExactly, kTraining);
  }
  EXPECT_VALUES(concat({dropout(x, 1), slope(dropout(x, 1), x)}, 0), Reals(6, 0), kExactly,
                kTraining);
  for (const double p : {-0.1, 1.5, kNaN}) {
    EXPECT_ERROR(dropout(x, p), "p must be from 0 to 1");
    EXPECT_ERROR(failure_of(dropout(x, given(g, {}, {p})), kTraining), "p must be from 0 to 1");
  }
}

TEST(Dropout, R3_KeepsHalfAndDrawsAnewInEachStep) {
  const Graph g;
  g.add_entry("step", {.outputs = {{"y", dropout(ones(g, {10000}), 0.5)}}, .mode = kTraining});
  for (const SessionOptions& engine : all_engines()) {
    Session session = Session::create(g, engine).value();
    const Reals a = session.run("step").value()["y"].to_vector<double>(),
                b = session.run("step").value()["y"].to_vector<double>();
    EXPECT_NEAR(std::count(a.begin(), a.end(), 2), 5000, 250);
    EXPECT_EQ(std::count(a.begin(), a.end(), 2) + std::count(a.begin(), a.end(), 0), 10000);
    EXPECT_NEAR(std::inner_product(a.begin(), a.end(), b.begin(), 0, std::plus(), std::equal_to()),
                5000, 250);
  }
}

TEST(Dropout, R4_R7_TheMaskDependsOnlyOnSeedStreamAndStep) {
  const Graph g({.seed = 5});
  const Node x = g.input("x", DType::f32, {100'000}), y = dropout(x, 0.5), all_ones = x * 0 + 1;
  const Node looped =
      scan([](const Nodes&, const Nodes& row) { return Scanned{{}, {dropout(row[0], 0.5)}}; }, {},
           {reshape(all_ones, {10, -1})})
          .ys[0];
  g.add_entry("alone", {.outputs = {{"y", y}}, .mode = kTraining});
  g.add_entry("more", {.outputs = {{"slope", slope(y, x)},
                                   {"looped", looped},
                                   {"looped slope", reshape(slope(looped, all_ones), {10, -1})}},
                       .mode = kTraining});
  const Tensor mask = Session::create(g)
                          .value()
                          .run("alone", {{"x", eval(ones(g, {100'000})).value()}})
                          .value()["y"];
  for (SessionOptions engine : all_engines()) {
    for (const int threads : {1, 2, 7}) {
      engine.threads = threads;
      const Tensors more =
          Session::create(g, engine).value().run("more", {{"x", Tensor::zeros({100'000})}}).value();
      EXPECT_TRUE(has_same_bits({{"", more["slope"]}}, {{"", mask}}));
      EXPECT_TRUE(has_same_bits({{"", more["looped slope"]}}, {{"", more["looped"]}}));
    }
  }
}

TEST(Dropout, R6_InferenceIsTheIdentityAndDisturbsNothing) {
  const Graph g;
  const Node x = g.constant(random_tensor({50, 2}, 1)), dropped = dropout(x, 0.5),
             y = nn::BatchNorm(g, "norm", 2)(dropped);
  g.add_entry("train", {.outputs = {{"y", y}}, .mode = kTraining});
  g.add_entry("test", {.outputs = {{"y", y}, {"dropped", dropped}}});
  for (const SessionOptions& engine : all_engines()) {
    Session plain = Session::create(g, engine).value(),
            validated = Session::create(g, engine).value();
    const Tensors first = plain.run("train").value();
    ASSERT_OK(validated.run("train"));
    for (int i = 0; i < 2; ++i)
      EXPECT_TRUE(
          has_same_bits({{"", validated.run("test").value()["dropped"]}}, {{"", eval(x).value()}}));
    const Tensors second = plain.run("train").value();
    EXPECT_FALSE(has_same_bits(first, second));
    EXPECT_TRUE(has_same_bits(validated.run("train").value(), second));
    EXPECT_TRUE(has_same_bits(validated.variables().value(), plain.variables().value()));
  }
}

TEST(DropoutWithMask, HasAscendsBits) {
  struct Case {
    int64_t count;
    DType dtype;
    double offset;
    Reals bytes;
  };
  const std::vector<Case> cases = {{8, DType::f32, 0, {0xa5}},
                                   {32, DType::f32, 0, {0xa5, 0x8c, 0x05, 0xb5}},
                                   {30, DType::f32, 0, {0x09, 0xd1, 0x30, 0x26}},
                                   {31, DType::f32, 0, {0xd1, 0x24, 0x56, 0x52}},
                                   {32, DType::f16, 0, {0xa5, 0x7a, 0x9c, 0x38}},
                                   {32, DType::bf16, 0, {0xa5, 0x7a, 0x9c, 0x38}},
                                   {32, DType::f32, 4, {0x7a, 0x39, 0xf0, 0x9b}}};
  for (auto [count, dtype, offset, bytes] : cases) {
    const Graph g;
    const Node x = given(g, Reals(count, 3), dtype);
    const Dropped dropped =
        dropout_with_mask(x, given(g, {}, {0.5}), given(g, {}, {1234}, DType::i64),
                          given(g, {}, {offset}, DType::i64));
    bytes.resize(16);
    EXPECT_VALUES(dropped.mask, bytes);
    Reals kept;
    for (int i = 0; i < count; ++i)
      kept.push_back(6 * (static_cast<int>(bytes[i / 8]) >> i % 8 & 1));
    EXPECT_VALUES(dropped.y, kept);
  }
}

// Past 159744 groups the device's threads take a second turn.
TEST(DropoutWithMask, FollowsTheFormulaOnLargeInputs) {
  constexpr int64_t kThreads = 159744;
  for (const auto& [count, width] : {std::pair(5 * kThreads + 1, 1),
                                     {2 * kThreads + 2, 2},
                                     {4 * kThreads + 4, 4},
                                     {8 * kThreads + 8, 8}}) {
    const Graph g({.default_dtype = width == 8 ? DType::f16 : DType::f32});
    const Reals found =
        eval(dropout_with_mask(ones(g, {count}), 0.5, -7, 8).y).value().to_vector<double>();
    for (int64_t i = count - 1; i >= 0; i -= i > count - 20 ? 1 : 997) {
      const int64_t group = i / width, q = group / kThreads, j = i % width;
      const PhiloxBlock words =
          philox(-7, 2 + (width == 1 ? q / 4 : q * (width == 8 ? 2 : 1) + j / 4), group % kThreads);
      ASSERT_EQ(found[i], words[(width == 1 ? q : j) % 4] < 0x80000000 ? 2 : 0)
          << i << " of " << count;
    }
  }
}

TEST(DropoutWithMask, AtTheEndsOfItsRange) {
  const Node x = given(Graph(), Reals(9, 3));
  Reals all_kept = {0xff, 0x01};
  all_kept.resize(16);
  EXPECT_VALUES(dropout_with_mask(x, 0, 1, 0).mask, all_kept);
  EXPECT_VALUES(dropout_with_mask(x, 0, 1, 0).y, Reals(9, 3));
  EXPECT_VALUES(dropout_with_mask(x, 1, 1, 0).y, Reals(9, 0));
  for (const int offset : {2, -4})
    EXPECT_ERROR(failure_of(dropout_with_mask(x, 0.5, 1, offset).y), "non-negative multiple of 4");
}

}  // namespace
}  // namespace lazygrad
