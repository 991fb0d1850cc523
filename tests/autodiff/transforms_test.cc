// The transforms, nested, through loops and branches, and on loaded graphs.

#include "tests/support.h"

namespace lazygrad {
namespace {

TEST(Transforms, DerivativesOfAnyOrder) {
  const Node x = given(Graph(), {}, {0.7}, DType::f64);
  Node y = sin(x * 2);
  for (int order = 1; order <= 6; ++order) {
    y = order % 2 == 0 ? gradient(y, x) : jvp({y}, {x}, {ones_like(x)})[0];
    EXPECT_VALUES(y, {std::pow(2, order) * std::sin(1.4 + order * M_PI / 2)}, {1e-12});
  }
}

TEST(Transforms, JacobianAndHessian) {
  const Graph g;
  const Node x = given(g, {2, 3}), a = select(x, 0, 0), b = select(x, 0, 1);
  EXPECT_VALUES(jacobian(stack({a * b, a + b, square(b)}), x), {3, 2, 1, 1, 0, 6});
  EXPECT_VALUES(hessian(square(a) * b, x), {6, 4, 4, 0});
  const Node named = g.input("x", DType::f32, {"n"});
  EXPECT_TRUE(is_near(eval(jacobian(cumsum(named), named), {{"x", Tensor::zeros({2})}}).value(),
                      {1, 0, 1, 1}));
}

TEST(Transforms, PerSampleGradients) {
  const Graph g;
  const Node w = given(g, {1, -1}), rows = given(g, {3, 2}, {1, 2, 3, 5, 8, 4});
  const Node each = vmap(
      [&](const Nodes& row) { return Nodes{gradient(square(matmul(row[0], w)), w)}; }, {rows})[0];
  EXPECT_VALUES(each, {-2, -4, -12, -20, 64, 32});
  EXPECT_ERROR(vmap([](const Nodes& x) { return x; }, {rows, w})[0], "the same first axis");
}

// x^4 as a loop, and as the branch taken for positive x.
Node fourth_power(const Node& x) {
  const auto multiply_once = [&](const Nodes& carry, const Nodes&) {
    return Scanned{{carry[0] * x}, {}};
  };
  return cond(
      x > 0, [&] { return scan(multiply_once, {ones_like(x)}, {arange(x.graph(), 4)}).carry; },
      [&] { return Nodes{-x}; })[0];
}

TEST(Transforms, NestInAnyOrderThroughScanAndCond) {
  using Transform = std::function<Node(const Node& y, const Node& x)>;
  const std::vector<Transform> transforms = {
      [](const Node& y, const Node& x) { return gradient(y, x); },
      [](const Node& y, const Node& x) { return jvp({y}, {x}, {ones_like(x)})[0]; },
      [](const Node& y, const Node& x) { return jacobian(y, x); }};
  for (const Transform& inner : transforms) {
    for (const Transform& outer : transforms) {
      const Node xs = given(Graph(), {2, -1, 3});
      const Node second =
          vmap([&](const Nodes& x) { return Nodes{outer(inner(fourth_power(x[0]), x[0]), x[0])}; },
               {xs})[0];
      EXPECT_VALUES(second, {48, 0, 108});
      EXPECT_VALUES(slope(second, xs), {48, 0, 72});
    }
  }
}

TEST(Transforms, WorkOnALoadedGraph) {
  const Graph g;
  const Node x = g.variable("x", full(g, {}, 2));
  custom_gradient(fourth_power(x), {x}, [&](const Node& cotangent) {
    return Nodes{cotangent * x * 10};
  }).named("custom");
  fourth_power(x).named("y");
  ASSERT_OK(save_graph(g, temporary("g.txtpb")));
  const Graph loaded = load_graph(temporary("g.txtpb")).value();
  EXPECT_VALUES(hessian(loaded.find("y"), loaded.find("x")), {48});
  EXPECT_VALUES(loaded.find("custom"), {16});
  EXPECT_VALUES(gradient(loaded.find("custom"), loaded.find("x")), {20});
  EXPECT_VALUES(hessian(loaded.find("custom"), loaded.find("x")), {10});
}

TEST(GradientCheck, FindsAWrongRuleOfEitherOrder) {
  const auto with_slope = [](const std::function<Node(const Node&)>& slope_at) {
    const auto f = [&](const Nodes& x) {
      return Nodes{custom_gradient(square(x[0]), x,
                                   [&](const Node& g) { return Nodes{g * slope_at(x[0])}; })};
    };
    return check_gradients(f, {Tensor::of<double>({2}, {1, 2})});
  };
  EXPECT_OK(with_slope([](const Node& x) { return x * 2; }));
  EXPECT_ERROR(with_slope([](const Node& x) { return x * 2.001; }),
               "order 1: by argument 0 at [0]");
  EXPECT_ERROR(with_slope([](const Node& x) { return stop_gradient(x) * 2; }), "order 2");
}

}  // namespace
}  // namespace lazygrad
