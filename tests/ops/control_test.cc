// scan, cond, call and with_mode.

#include "tests/support.h"

namespace lazygrad {
namespace {

Scanned running_total(const Nodes& carry, const Nodes& xs) {
  return {{carry[0] + xs[0]}, {carry[0] + xs[0]}};
}

TEST(Scan, RunsEitherWayAndOverNothing) {
  const Graph g;
  const Node xs = given(g, {1, 2, 3}), start = given(g, {}, {10});
  EXPECT_VALUES(scan(running_total, {start}, {xs}).ys[0], {11, 13, 16});
  EXPECT_VALUES(scan(running_total, {start}, {xs}, {.reverse = true}).ys[0], {16, 15, 13});
  EXPECT_VALUES(scan(running_total, {start}, {given(g, Tensor::zeros({0}))}).carry[0], {10});
  const auto swap = [](const Nodes& carry, const Nodes&) {
    return Scanned{{carry[1], carry[0]}, {carry[0]}};
  };
  EXPECT_VALUES(scan(swap, {start, -start}, {xs}).ys[0], {10, -10, 10});
}

TEST(Scan, RefusesWhatDoesNotFit) {
  const Graph g;
  const Node start = zeros(g, {});
  EXPECT_ERROR(scan(running_total, {start}, {ones(g, {3, 2})}).ys[0],
               "a new carry is f32[2], not f32[]");
  EXPECT_ERROR(scan(running_total, {start}, {ones(g, {3}), ones(g, {4})}).ys[0],
               "lengths 3 and 4 differ");
  Node leaked;
  scan([&](const Nodes&, const Nodes& xs) { return Scanned{{}, {leaked = xs[0]}}; }, {},
       {ones(g, {3})});
  EXPECT_ERROR(eval(leaked + 1), "used outside it");
  const nn::BatchNorm norm(g, "norm", 2);
  EXPECT_ERROR(scan([&](const Nodes&, const Nodes& xs) { return Scanned{{}, {norm(xs[0])}}; }, {},
                    {ones(g, {3, 4, 2})})
                   .ys[0],
               "cannot update its statistics");
}

TEST(Cond, RunsOnlyTheBranchTaken) {
  const Graph g;
  const Node table = given(g, {1, 2, 3}), indices = given(g, {1, 7}, DType::i64);
  const auto lookup = [&](const Nodes& i) {
    return cond(
        i[0] < 3, [&] { return Nodes{gather(table, i[0])}; }, [&] { return Nodes{zeros(g, {})}; });
  };
  EXPECT_VALUES(vmap(lookup, {indices})[0], {2, 0});
  EXPECT_VALUES(slope(vmap(lookup, {indices})[0], table), {0, 1, 0});
  EXPECT_ERROR(
      cond(
          reduce_any(table), [&] { return Nodes{table}; }, [&] { return Nodes{indices}; })[0],
      "is i64[2], not f32[3]");
}

TEST(Call, RunsAUsersKernelFromASavedGraph) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"n"}),
             doubled = call("double", {x}, {{DType::f32, x.shape()}})[0];
  EXPECT_ERROR(slope(doubled, x), "kernel 'double' has no gradient");
  const Node y =
      custom_gradient(doubled, {x}, [](const Node& cotangent) { return Nodes{cotangent * 2}; });
  g.add_entry("predict", {{{"y", y + 1}, {"slope", slope(square(y), x)}}});
  ASSERT_OK(save_graph(g, temporary("call.lgraph")));
  const auto run_with = [](const Kernel& kernel) {
    return Session::load(temporary("call.lgraph"), {.kernels = {{"double", kernel}}})
        .value()
        .run("predict", {{"x", Tensor::of<float>({2}, {1, 2})}});
  };
  const Tensors outputs =
      run_with([](std::span<const Tensor> xs, std::span<Tensor> results) {
        std::ranges::transform(xs[0].data<float>(), results[0].data<float>().begin(),
                               [](float value) { return 2 * value; });
        return absl::OkStatus();
      }).value();
  EXPECT_TRUE(is_near(outputs["y"], {3, 5}));
  EXPECT_TRUE(is_near(outputs["slope"], {8, 16}));
  EXPECT_ERROR(run_with(nullptr), "has no kernel 'double'");
  EXPECT_ERROR(run_with([](auto, auto) { return invalid("out of paper"); }),
               "call 'double': out of paper");
  EXPECT_ERROR(
      run_with([](auto, auto results) { return (results[0] = Tensor::zeros({3})).status(); }),
      "result 0 is f32[3], not f32[2]");
}

TEST(Mode, FollowsTheEntryUnlessFixed) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {}), w = g.variable("w", ones(g, {})),
             mode = is_training(g);
  g.add_entry("plain", {{{"mode", mode}, {"fixed", with_mode(mode, Mode::training)}}});
  g.add_entry("by input", {{{"mode", mode}, {"slope", gradient(x * w, x)}}});
  g.add_entry("by variable", {{{"mode", mode}, {"slope", gradient(x * w, w)}}});
  g.add_entry("updates", {.outputs = {{"mode", mode}, {"fixed", with_mode(mode, Mode::inference)}},
                          .updates = {{w, w}}});
  Session session = Session::create(g).value();
  const auto flag = [&](const char* entry, const char* name) {
    return session.run(entry, {{"x", Tensor::scalar(1.0F)}}).value()[name].item<bool>();
  };
  EXPECT_FALSE(flag("plain", "mode") || flag("by input", "mode") || flag("updates", "fixed"));
  EXPECT_TRUE(flag("plain", "fixed") && flag("by variable", "mode") && flag("updates", "mode"));
}

}  // namespace
}  // namespace lazygrad
