// Gradients at kinks, ties and zeros.

#include <numbers>

#include "tests/support.h"

namespace lazygrad {
namespace {

TEST(Gradients, G1_WhereComputesBothSides) {
  const Node x = given(Graph(), {-1, 0, 4}), y = where(x > 0, sqrt(x), 0);
  EXPECT_VALUES(y, {0, 0, 2});
  EXPECT_VALUES(slope(y, x), {kNaN, kNaN, 0.25});
  EXPECT_VALUES(slope(where(x > 0, sqrt(where(x > 0, x, 1)), 0), x), {0, 0, 0.25});
  EXPECT_ERROR(eval(slope(y, x), {}, {.check_finite = true}), "sqrt is not finite");
}

TEST(Gradients, G2_PowAtABaseOfZero) {
  const Graph g;
  const Node base = given(g, {0, 0, 0, 0}), exponent = given(g, {0, 0.5, 1, 2}),
             y = pow(base, exponent);
  EXPECT_VALUES(y, {1, 0, 0, 0});
  EXPECT_VALUES(slope(y, base), {0, kInf, 1, 0});
  EXPECT_VALUES(slope(y, exponent), {0, 0, 0, 0});
}

TEST(Gradients, G3_NormsOfNothing) {
  const Graph g;
  const Node zero = given(g, {0, 0}), same = given(g, {2, 2, 2});
  EXPECT_VALUES(concat({stack({norm2(zero), stddev(same)}), slope(norm2(zero), zero),
                        slope(stddev(same), same)},
                       0),
                Reals(7, 0));
  EXPECT_VALUES(
      slope(vmap([](const Nodes& x) { return Nodes{norm2(x[0])}; }, {unsqueeze(zero, 0)})[0], zero),
      {0, 0});
}

TEST(Gradients, G4_TiesShareOneGradient) {
  const Graph g;
  const Node x = given(g, {0.6, 0.6, 0.3}), a = given(g, {1}), b = given(g, {1}),
             window = given(g, {1, 1, 2}, {1, 1});
  EXPECT_VALUES(slope(reduce_max(x), x), {0.5, 0.5, 0});
  EXPECT_VALUES(concat(gradients(reduce_sum(maximum(a, b)), {a, b}), 0), {0.5, 0.5});
  EXPECT_VALUES(slope(max_pool1d(window, 2), window), {1, 0});
}

TEST(Gradients, G5_SumOverBroadcastAxes) {
  const Graph g;
  const Nodes x = {given(g, {2, 1}, {1, 2}), given(g, {1, 3}, {1, 2, 3}), given(g, {}, {1})};
  const Nodes slopes = gradients(reduce_sum(x[0] + x[1] + x[2]), x);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(slopes[i].shape(), x[i].shape());
  EXPECT_VALUES(concat({flatten(slopes[0]), flatten(slopes[1]), flatten(slopes[2])}, 0),
                {3, 3, 2, 2, 2, 6});
}

TEST(Gradients, G6_AddUpOverUses) {
  const Node x = given(Graph(), {3}), y = x * x;
  EXPECT_VALUES(concat({slope(y, x), slope(x + x, x), slope(y + y, x), slope(matmul(x, x), x)}, 0),
                {6, 2, 12, 6});
  EXPECT_VALUES(concat(gradients(reduce_sum(y * x), {x, y, x}), 0), {27, 3, 27});
}

TEST(Gradients, G7_OfWhatIsNotUsed) {
  const Graph g;
  const Node used = g.variable("used", ones(g, {})), unused = g.variable("unused", ones(g, {2, 3})),
             loss = used * 2;
  EXPECT_ERROR(gradient(loss, unused), "y does not depend on 'unused'");
  EXPECT_ERROR(gradient(unused, unused), "must be a scalar");
  EXPECT_ERROR(gradient(loss, arange(g, 2)), "is i64, not a float");
  EXPECT_EQ(nn::sgd().minimize(loss).size(), 1);
  EXPECT_VALUES(gradient(gradient(loss, used), used), {0});
  EXPECT_VALUES(gradient(stop_gradient(loss), used), {0});
  EXPECT_VALUES(jacobian(loss, unused), Reals(6, 0));
}

TEST(Gradients, G8_StopGradientSurvivesPlanningAndFiles) {
  const Graph g;
  const Node x = g.variable("x", full(g, {}, 3)), y = (x * stop_gradient(x)).named("y");
  EXPECT_VALUES(y, {9});
  EXPECT_VALUES(gradient(y, x), {3});
  ASSERT_OK(save_graph(g, temporary("g.lgraph")));
  const Graph loaded = load_graph(temporary("g.lgraph")).value();
  EXPECT_VALUES(gradient(loaded.find("y"), loaded.find("x")), {3});
}

TEST(Gradients, G9_StridedConvolution) {
  const Graph g;
  for (const int groups : {1, 2}) {
    const auto repeated = [&](const Reals& values) {
      return eval(tile(g.constant({values.size()}, values), {groups})).value().to_vector<double>();
    };
    const Node x = given(g, {1, groups, 5}, repeated({1, 2, 3, 4, 5})),
               w = given(g, {groups, 1, 2}, repeated({1, 10}));
    const Node y = conv1d(x, w, {.stride = 2, .groups = groups});
    EXPECT_VALUES(y, repeated({21, 43}));
    EXPECT_VALUES(slope(y, x), repeated({1, 10, 1, 10, 0}));
    EXPECT_VALUES(slope(y, w), repeated({4, 6}));
  }
}

TEST(Gradients, G10_AtKinks) {
  const Node x = given(Graph(), {0, 1});
  EXPECT_VALUES(concat({slope(relu(x), x), slope(abs(x), x), slope(clip(x, 0, 1), x)}, 0),
                {0, 1, 0, 1, 0, 0});
}

TEST(Gradients, OfProductsWithZeros) {
  const Node x = given(Graph(), {2, 0, 3});
  EXPECT_VALUES(slope(reduce_prod(x), x), {0, 6, 0});
  EXPECT_VALUES(slope(cumprod(x), x), {1, 2 + 6, 0});
}

TEST(Gradients, OfManySlicesNeedMemoryForOneValue) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {64, 1024});
  Node y = zeros(g, {1024});
  for (int i = 0; i < 64; ++i) y = tanh(y + select(x, 0, i));
  g.add_entry("slope", {{{"slope", gradient(reduce_sum(y), x)}}});
  Session session = Session::create(g, {.memory_limit_bytes = 8 * 64 * 1024 * 4}).value();
  EXPECT_OK(session.run("slope", {{"x", Tensor::zeros({64, 1024})}}));
  const Node v = given(g, {1, 2, 3, 4, 5, 6});
  EXPECT_VALUES(
      slope(concat({slice(v, 0, 0, 2), 10 * slice(v, 0, 1, 3), 100 * slice(v, 0, 4, 5)}, 0), v),
      {1, 11, 10, 0, 100, 0});
}

TEST(Gradients, OfHalvesAddUpInF32) {
  const Graph g;
  const Node w = cast(ones(g, {}), DType::bf16), x = cast(ones(g, {1000}), DType::bf16);
  const Scanned scanned =
      scan([&](const Nodes&, const Nodes& xs) { return Scanned{{}, {xs[0] * w}}; }, {}, {x});
  Nodes unrolled;
  for (int i = 0; i < 1000; ++i) unrolled.push_back(select(x, 0, i) * w);
  for (const Node& y : {scanned.ys[0], stack(unrolled, 0)})
    EXPECT_VALUES(cast(slope(y, w), DType::f32), {1000});
}

TEST(Gradients, KeepTheChecksAndUpdatesOfTheLoss) {
  const Graph g;
  const Node w = g.variable("w", ones(g, {1})),
             mean = g.variable("mean", zeros(g, {1}), {.trainable = false});
  const Node x = g.constant(Tensor::of<float>({2, 1}, {10, 30})), variance = ones(g, {1});
  // Each use moves the mean a tenth of the way to 20, and x - mean reads it from before the run.
  const Node loss = reduce_sum((batch_norm(x, mean, variance, {.weight = w}) +
                                batch_norm(x - mean, mean, variance, {.weight = w})) *
                               x);
  g.add_entry("train", {.updates = nn::sgd().minimize(loss)});
  g.add_entry("checked", {.updates = nn::sgd().minimize(check(loss, loss > 1e9, "too small"))});
  Session session = Session::create(g).value();
  EXPECT_ERROR(session.run("checked", {}), "too small");
  ASSERT_OK(session.run("train", {}));
  EXPECT_TRUE(is_near(session.variables().value()["mean"], {3.8}));
}

TEST(Gradients, IgnoreACarryThatTheVariableDoesNotReach) {
  const Graph g;
  const Node w = ones(g, {});
  const auto step = [&](const Nodes& carry, const Nodes&) {
    return Scanned{call("next", {carry[0]}, {{DType::f32, {}}}), {carry[0] * w}};
  };
  EXPECT_OK(slope(scan(step, {zeros(g, {})}, {zeros(g, {3})}).ys[0], w));
}

TEST(Gradient, ByAResultThatEqualsItsOperandCountsOnlyItsOwnUses) {
  const Graph graph;
  const Node x = given(graph, {1, 2});
  for (const Node& y : {reshape(x, {2}), transpose(x), slice(x, 0, 0, 2), broadcast_to(x, {2}),
                        cast(x, DType::f32), flatten(x), swap_axes(x, 0, 0), move_axis(x, 0, 0),
                        squeeze(x, all_axes), split(x, 1, 0)[0]}) {
    EXPECT_VALUES(slope(3 * y + x, y), {3, 3});
    EXPECT_VALUES(slope(3 * y + x, x), {4, 4});
  }
}

// u = b sin(a x) in each column, whose n-th derivative is b a^n sin(a x + n pi / 2).
TEST(Gradient, OfACurveIsRightToTheThirdOrderAndByItsWeights) {
  const Graph g;
  const Reals xs = {-1, 0.25, 2}, as = {0.5, 3}, bs = {2, -1};
  const Node x = given(g, {3, 1}, xs, DType::f64), a = given(g, {1, 2}, as, DType::f64);
  Node u = matmul(sin(matmul(x, a)), given(g, {2, 1}, bs, DType::f64));
  for (int n = 1; n <= 3; ++n) {
    u = slope(u, x);
    Reals by_x(3), by_a(2);
    for (int i = 0; i < 6; ++i) {
      const double w = as[i % 2], scale = bs[i % 2] * std::pow(w, n),
                   angle = w * xs[i / 2] + n * std::numbers::pi / 2;
      by_x[i / 2] += scale * std::sin(angle);
      by_a[i % 2] += scale * (n / w * std::sin(angle) + xs[i / 2] * std::cos(angle));
    }
    EXPECT_VALUES(u, by_x);
    EXPECT_VALUES(slope(u, a), by_a);
  }
}

TEST(Gradient, OfRowsThatMeetOrAreMaskedIsNotTakenForACurves) {
  const Graph g;
  const Node x = given(g, {2, 1}, {-1, 4}), y = matmul(x, given(g, {1, 1}, {1}));
  const Node weights = given(g, {2, 1}, {1, 10});
  EXPECT_VALUES(slope(flip(y, 0) * weights, x), {10, 1});
  EXPECT_VALUES(slope(matmul(given(g, {2, 2}, {1, 2, 3, 5}), y), x), {4, 7});
  EXPECT_VALUES(slope(y * flatten(y) * weights, x), {3 + 39, 30 + 39});
  EXPECT_VALUES(slope(sqrt(relu(y)), x), {0, 0.25});
  EXPECT_VALUES(vjp({y}, {x}, {weights})[0], {1, 10});
}

TEST(Gradient, ByOneOfTwoEqualNodesCountsOnlyItsOwnUses) {
  const Graph g;
  const Node x = given(g, {3}), a = square(x), b = square(x);
  const Node y = slope(square(x), x) * (a + 10 * b);
  const Nodes slopes = gradients(reduce_sum(y), {a, b, x});
  EXPECT_VALUES(slopes[0], {6});
  EXPECT_VALUES(slopes[1], {60});
  EXPECT_VALUES(slopes[2], {66 * 9});
}

TEST(Gradient, OfAGradientTellsEqualNodesApart) {
  const Graph g;
  const Node w = given(g, {0.5}), z = given(g, {0.25}), a = ones(g, {1}) * 2, b = ones(g, {1}) * 2;
  const Node by_w = slope(slope(2 * square(z), z) * (sin(w * a) + 10 * sin(w * b)), w);
  EXPECT_VALUES(slope(by_w, a), {std::cos(1) - std::sin(1)});
  EXPECT_VALUES(slope(by_w, b), {10 * (std::cos(1) - std::sin(1))});
}

TEST(Gradient, ByAConstantThatALoopUsesIsRefused) {
  const Graph g;
  const Node c = g.constant({2}, {1, 2});
  const auto step = [&](const Nodes& carry, const Nodes&) { return Scanned{{carry[0] * c}}; };
  EXPECT_ERROR(slope(scan(step, {c}, {zeros(g, {3})}).carry[0], c),
               "a constant that a scan or a cond uses");
}

TEST(Gradient, JacobiansGoThroughBatchNorm) {
  const Graph g;
  const Node x = given(g, {2, 1}, {1, 3}), y = nn::BatchNorm(g, "norm", 1)(x);
  const double scale = 1 / std::sqrt(1 + 1e-5);
  EXPECT_VALUES(jacobian(y, x), {scale, 0, 0, scale}, {}, Mode::inference);
}

}  // namespace
}  // namespace lazygrad
