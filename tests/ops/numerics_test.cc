// Values at the edges of the number types.
#include <bit>
#include <climits>

#include <numeric>

#include "tests/ops/simd_targets.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

TEST(Numerics, N1_LongMeansDoNotStall) {
  const Graph g;
  const Node x = g.variable("x", ones(g, {1 << 25, 2}));
  Session session = Session::create(g).value();
  for (const Node& mean :
       {reduce_mean(x, 0), reduce_mean(transpose(x), 1), tile(reduce_mean(x), {2})}) {
    EXPECT_TRUE(is_near(session.eval(mean).value(), {1, 1}, kExactly));
  }
  EXPECT_TRUE(
      is_near(session.eval(select(cumsum(x, 0), 0, -1)).value(), {1 << 25, 1 << 25}, kExactly));
}

TEST(Numerics, N1_TheReferencesLongSumsDoNotDrift) {
  const Node sum = reduce_sum(given(Graph(), Reals(1'000'000, 0.1), DType::f64));
  EXPECT_TRUE(is_near(eval(sum, {}, {.device = "reference"}).value(), {1e5}, {2e-15}));
}

TEST(Numerics, N1_LongScattersDoNotDrift) {
  const Graph g;
  const Node tenths = g.variable("tenths", full(g, {1 << 20}, 0.1));
  EXPECT_VALUES(index_add(zeros(g, {1}), cast(tenths, DType::i64), tenths), {104857.6});
  // One row of a large table gets all the updates, as a padding token does.
  const Node rows = reshape(slice(tenths, 0, 0, 10000 * 19), {10000, 19});
  const Node sums = index_add(ones(g, {20000, 19}), cast(select(rows, 1, 0), DType::i64) - 1, rows);
  EXPECT_VALUES(slice(select(sums, 1, -1), 0, -2, kToEnd), {1, 1001}, {5e-6});
}

TEST(Numerics, N3_MomentsOfManyValuesKeepTheirDigitsInAnyOrder) {
  const Graph g;
  // The first sixteenth is 40016 and the rest 40000, so a sample from the front is as bad as can
  // be.
  const Node x = g.variable("x", where(arange(g, 1 << 16) < 1 << 12, 40016.0, 40000.0));
  const auto [mean, spread] = moments(x, 0);
  EXPECT_VALUES(stack({mean, spread}), {40001, 15});
  EXPECT_VALUES(moments(where(x > 40000, kInf, x), 0).mean, {kInf});
  EXPECT_VALUES(moments(given(g, {1, -kInf}), 0).mean, {-kInf});
}

TEST(Numerics, N2_HalvesAccumulateInF32) {
  const Graph g;
  EXPECT_VALUES(reduce_sum(given(g, Reals(4096, 1), DType::f16)), {4096}, kExactly);
  EXPECT_VALUES(reduce_mean(given(g, Reals(70000, 1), DType::f16)), {1}, kExactly);
  const Node x = given(g, Reals(4096, 1), DType::bf16);
  EXPECT_VALUES(matmul(x, x), {4096}, kExactly);
}

TEST(Numerics, N3_VariancesCentreFirst) {
  const Node x = given(Graph(), {40000, 40001, 40002, 40003});
  EXPECT_VALUES(variance(x), {1.25});
  EXPECT_VALUES(layer_norm(x), {-1.3416355, -0.4472118, 0.4472118, 1.3416355});
}

TEST(Numerics, N4_N5_SoftmaxAtInfinity) {
  const Graph g;
  const Node lowest = given(g, {-kInf, -kInf}), x = given(g, {2, 2}, {1, 2, 3, 4});
  EXPECT_VALUES(softmax(given(g, {1000, 1000, -kInf})), {0.5, 0.5, 0});
  EXPECT_VALUES(softmax(given(g, {-2e4, -2e4})), {0.5, 0.5});
  EXPECT_VALUES(logsumexp(lowest), {-kInf});
  EXPECT_VALUES(softmax(lowest), {kNaN, kNaN});
  const Node mask = given(g, {2, 2}, {0, 0, 0, 1}, DType::boolean),
             q = given(g, {2, 2}, {1, 0, 0, 1});
  EXPECT_VALUES(slope(masked_softmax(x, mask) * q, x), {0, 0, 0, 0});
  EXPECT_VALUES(masked_softmax(x, mask), {0, 0, 0, 1});
  for (const Node& either : {mask, where(mask, 0.0, -kInf)}) {
    EXPECT_VALUES(attention(q, x, x, {.mask = either}), {0, 0, 3, 4});
    EXPECT_VALUES(slope(attention(q, x, x, {.mask = either}), q), {0, 0, 0, 0});
  }
}

TEST(Numerics, N6_NormsNeitherOverflowNorUnderflow) {
  const std::vector<std::pair<DType, double>> scales = {
      {DType::f32, 1e20}, {DType::f32, 1e-30}, {DType::f64, 1e200}, {DType::f64, 1e-200}};
  for (const auto& [dtype, scale] : scales) {
    const Node x = given(Graph(), {3 * scale, 4 * scale}, dtype);
    EXPECT_VALUES(norm2(x), {5 * scale});
    EXPECT_VALUES(slope(norm2(x), x), {0.6, 0.8});
  }
}

TEST(Numerics, N7_ActivationsSaturate) {
  const Graph g;
  const Node a = given(g, {-200, 0, 200}), b = given(g, {-200, 1e-8, 200}),
             c = given(g, {-40, 12, 40});
  EXPECT_VALUES(concat({sigmoid(a), slope(sigmoid(a), a)}, 0), {0, 0.5, 1, 0, 0.25, 0});
  EXPECT_VALUES(concat({tanh(b), slope(tanh(b), b)}, 0), {-1, 1e-8, 1, 0, 1, 0});
  const Node y = gelu(c, {.tanh_approximation = true});
  EXPECT_VALUES(concat({y, slope(y, c)}, 0), {0, 12, 40, 0, 1, 1});
}

TEST(Numerics, N8_ANanComesThroughAtEveryPosition) {
  for_each_simd_target([] {
    for (int64_t i = 0; i < 2 * 67; ++i) {
      const int64_t length = i / 2 + 1;
      const bool optimize = i % 2 == 0;
      const Graph g;
      const Node x = g.variable("x", where(eye(g, length) > 0, kNaN, ones(g, {length, length})));
      Session session =
          Session::create(g, {.optimize = optimize, .reuse_buffers = optimize}).value();
      for (const Node& y : {relu(x), clip(x, 0, 2), maximum(x, 3), maximum(3, x), minimum(0, x)}) {
        EXPECT_TRUE(session.eval(reduce_all(equal(is_nan(y), is_nan(x)))).value().item<bool>())
            << length;
      }
      for (const Node& y : {reduce_max(x, 0), reduce_max(x, 1), reduce_min(x, 1)}) {
        EXPECT_TRUE(is_near(session.eval(y).value(), Reals(length, kNaN)));
      }
    }
  });
}

TEST(Numerics, N9_ArgmaxTakesTheFirstNanOrTie) {
  const Graph g;
  const Node x = given(g, {1, kNaN, 3, kNaN});
  EXPECT_VALUES(stack({argmax(x), argmin(x), argmax(given(g, {2, 2}))}), {1, 1, 0});
  EXPECT_VALUES(sort(x), {1, 3, kNaN, kNaN});
}

TEST(Numerics, N10_N11_IntegerArithmetic) {
  const Graph g;
  const auto ints = [&](const Reals& values) { return given(g, values, DType::i32); };
  EXPECT_VALUES(floor_divide(ints({-7, 7}), ints({2, -2})), {-4, -4});
  EXPECT_VALUES(ints({-7, 7}) % ints({2, -2}), {1, -1});
  EXPECT_ERROR(failure_of(floor_divide(ints({7}), ints({0}))), "division by zero");
  EXPECT_VALUES(floor_divide(ints({INT_MIN}), -1), {INT_MIN}, kExactly);
  EXPECT_VALUES(ints({INT_MIN}) % -1, {0});
  EXPECT_VALUES(ints({INT_MAX}) + 1, {INT_MIN}, kExactly);
  EXPECT_VALUES(reduce_sum(ints({INT_MAX, 1})), {2147483648.0}, kExactly);
}

TEST(Numerics, N12_CastsSaturate) {
  const Graph g;
  EXPECT_VALUES(cast(given(g, {kNaN, kInf, -kInf, 3e9, -1.9}), DType::i32),
                {0, INT_MAX, INT_MIN, INT_MAX, -1}, kExactly);
  for_each_simd_target([&] {
    EXPECT_VALUES(cast(given(g, {-1, 300, kNaN, kInf, 254.9}), DType::u8), {0, 255, 0, 255, 254});
  });
}

TEST(Numerics, X5_EmptyValues) {
  const Graph g;
  const Node none = given(g, Tensor::zeros({0}));
  EXPECT_VALUES(stack({reduce_sum(none), reduce_mean(none), reduce_prod(none)}), {0, kNaN, 1});
  EXPECT_ERROR(reduce_max(none), "empty axis");
  EXPECT_ERROR(eval(reduce_max(g.input("x", DType::f32, {"n"})), {{"x", Tensor::zeros({0})}}),
               "empty axis");
  EXPECT_VALUES(matmul(given(g, Tensor::zeros({2, 0})), given(g, Tensor::zeros({0, 3}))),
                Reals(6, 0));
}

// Against the C library in f64, at every binary exponent and at the special values.
TEST(Numerics, FastFunctionsKeepTheirErrorBounds) {
  struct Function {
    Node (*op)(const Operand&);
    double ulps;
  };
  const std::map<std::string, Function> functions = {
      {"exp", {exp, 2}},     {"sigmoid", {sigmoid, 4}}, {"tanh", {tanh, 8}},   {"erf", {erf, 8}},
      {"log", {log, 4}},     {"log1p", {log1p, 4}},     {"expm1", {expm1, 2}}, {"sin", {sin, 4}},
      {"cos", {cos, 4}},     {"log2", {log2, 2}},       {"log10", {log10, 2}}, {"sqrt", {sqrt, 1}},
      {"floor", {floor, 0}}, {"round", {round, 0}},     {"atan", {atan, 4}}};
  Reals points = {0, -0.0, kInf, -kInf, kNaN, 88.72, 88.73, -87.3, 3.4e38, 0.5, 1.5, 2.5, -0.5};
  for (int exponent = -120; exponent < 127; ++exponent) {
    for (const double x :
         random_tensor({exponent > -8 && exponent < 7 ? 20000 : 20}, exponent, DType::f32, -2, 2)
             .to_vector<double>()) {
      if (std::abs(x) > 0.1) points.push_back(std::ldexp(x, exponent));
    }
  }
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Node x = given(Graph(), points, dtype);
    for (const auto& [name, function] : functions) {
      const Reals expected =
          eval(function.op(x), {}, {.device = "reference"}).value().to_vector<double>();
      const Tolerance tolerance{function.ulps * (dtype == DType::f32 ? 0x1p-23 : 0x1p-52),
                                dtype == DType::f32 ? 1e-31 : 1e-290};
      for_each_simd_target([&, &name = name, op = function.op] {
        EXPECT_TRUE(is_near(eval(op(x)).value(), expected, tolerance)) << name;
      });
    }
  }
}

TEST(Indices, T7_OutOfRangeNamesThePlaceAndTheValue) {
  const Graph g;
  const Node logits = given(g, {2, 2}, {0, 0, 0, 0});
  for (const double label : {2, -1}) {
    const Node loss = nn::cross_entropy(logits, given(g, {0, label}, DType::i64));
    EXPECT_ERROR(failure_of(loss),
                 str("cross_entropy: a label is not from 0 to 1: the value at [1] is ", label));
  }
  EXPECT_ERROR(failure_of(gather(given(g, {1, 2, 3}), given(g, {0, 5}, DType::i32))),
               "index 5 at [1] is out of range for an axis of size 3");
  EXPECT_ERROR(failure_of(nn::Embedding(g, "table", 3, 2)(given(g, {-1}, DType::i64))),
               "table.weight: an index is not from 0 to 2");
  EXPECT_ERROR(failure_of(update_slice(given(g, {1, 2, 3}), given(g, {1, 2}), 0,
                                       given(g, {}, {2}, DType::i64))),
               "start is not from 0 to 1");
  const Node x = given(g, {1, 2, 3}), part = given(g, {1, 2});
  for (const Node& by : {x, part})
    EXPECT_ERROR(failure_of(slope(update_slice(x, part, 0, given(g, {}, {-1}, DType::i64)), by)),
                 "start is not from 0 to 1");
  for (const double index : {2, -3})
    EXPECT_ERROR(failure_of(take_along_axis(logits, given(g, {1, 2}, {0, index}, DType::i64), 0)),
                 str("an axis of size 2: the value at [0,1] is ", index));
}

TEST(Shapes, T8_LossesDoNotBroadcast) {
  const Graph g;
  EXPECT_ERROR(nn::l2_loss(zeros(g, {4, 1}), zeros(g, {4})), "shapes [4,1] and [4] differ");
}

TEST(Shapes, OnlyALiteralOneBroadcasts) {
  const Graph g;
  const Node a = g.input("a", DType::f32, {"n"}), b = g.input("b", DType::f32, {"m"});
  for (const Node& sum : {a + b, b + a, matmul(a, b)}) {
    EXPECT_ERROR(eval(sum, {{"a", Tensor::zeros({1})}, {"b", Tensor::zeros({5})}}), "n = 1");
    EXPECT_OK(eval(sum, {{"a", Tensor::zeros({5})}, {"b", Tensor::zeros({5})}}));
  }
}

TEST(Shapes, NamedSizesGoThroughWindows) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch", 1, "height", "width"});
  const Node pooled = max_pool2d(conv2d(x, ones(g, {2, 1, 3, 3}), {.stride = 2}), 2);
  const Tensors feeds = {{"x", random_tensor({3, 1, 13, 9}, 0)}};
  EXPECT_EQ(eval(flatten(pooled, 1), feeds).value().shape(), (Shape{3, 2 * 3 * 2}));
  EXPECT_TRUE(
      is_near(eval(adaptive_avg_pool2d(x, 1) - reduce_mean(x, {2, 3}, {true}), feeds).value(),
              {0, 0, 0}, {1e-6, 1}));
  EXPECT_ERROR(eval(pooled, {{"x", Tensor::zeros({1, 1, 2, 9})}}), "a window of 3 does not fit");
}

TEST(LinearAlgebra, KnownValuesAndFailures) {
  const Graph g;
  const Node a = given(g, {2, 2}, {4, 2, 2, 10}), singular = given(g, {2, 2}, {1, 2, 2, 4});
  EXPECT_VALUES(cholesky(a), {2, 0, 1, 3});
  EXPECT_VALUES(solve(a, given(g, {8, 22})), {1, 2});
  EXPECT_VALUES(stack({log_determinant(a), log_determinant(singular)}), {std::log(36), -kInf});
  EXPECT_ERROR(failure_of(cholesky(-a)), "not positive definite");
  EXPECT_ERROR(failure_of(inverse(singular)), "singular");
}

// The matrix min(i, j) + 1 is a lower triangle of ones times its transpose.
TEST(LinearAlgebra, EachSmallSize) {
  for (int n = 1; n <= 6; ++n) {
    const Graph g;
    const Node lower = g.variable("lower", tril(ones(g, {n, n}))),
               a = matmul(lower, transpose(lower));
    EXPECT_VALUES(reduce_max(abs(cholesky(a) - lower)), {0});
    EXPECT_VALUES(log_determinant(a * 2), {n * std::log(2)});
    EXPECT_VALUES(solve(flip(a, 0), matmul(flip(a, 0), ones(g, {n, 2}))), Reals(2 * n, 1));
  }
}

TEST(Numerics, LongSortsAreStableAndPutNanLast) {
  Reals values = random_tensor({1000}, 0, DType::i64, -50, 50).to_vector<double>();
  for (int i = 0; const double special : {kNaN, -kNaN, kInf, -kInf, -0.0, 1e-30, -0.1})
    values[i += 100] = special;
  const auto rank = [&](double i) {
    const double value = values[static_cast<size_t>(i)];
    return std::isnan(value) ? std::pair(1, 0.0) : std::pair(0, value);
  };
  Reals up(values.size());
  std::iota(up.begin(), up.end(), 0);
  Reals down = up;
  std::ranges::stable_sort(up, std::less(), rank);
  std::ranges::stable_sort(down, std::greater(), rank);
  const Node x = given(Graph(), values);
  EXPECT_VALUES(argsort(x), up);
  EXPECT_VALUES(argsort(x, 0, {.descending = true}), down);
}

TEST(Numerics, FloatsDivideExactlyNearWholeQuotients) {
  const Graph g;
  const Node a = given(g, {1, -1, 16777215, 1e30, -1e-30, 5}),
             b = given(g, {0.1, 0.1, 1, 1024, 1, -kInf});
  // As an f32, 0.1 is 13421773 / 2^27.
  EXPECT_VALUES(floor_divide(a, b), {9, -10, 16777215, 1e30 / 1024, -1, -1});
  EXPECT_VALUES(1 / floor_divide(given(g, {-1, -0.0}), given(g, {-5, 1})), {kInf, -kInf});
  EXPECT_VALUES(remainder(a, b), {13421771 / 0x1p27, 2 / 0x1p27, 0, 0, 1, -kInf});
}

}  // namespace
}  // namespace lazygrad
