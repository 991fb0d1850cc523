// Optimizers and schedules. tests/oracles follows each against PyTorch.

#include "tests/support.h"

namespace lazygrad {
namespace {

// The variables after some steps on w = start, with a constant gradient. All engines agree.
Tensors stepped(const nn::Optimizer& optimizer, const Reals& start, const Reals& gradient,
                int steps = 1, DType dtype = DType::f32) {
  const Graph g({.default_dtype = dtype});
  const Node w = g.variable("w", g.constant({start.size()}, start));
  g.add_entry("step", {.updates = optimizer.apply({w}, {g.constant({gradient.size()}, gradient)})});
  const auto after_steps = [&](const SessionOptions& engine) {
    Session session = Session::create(g, engine).value();
    for (int i = 0; i < steps; ++i) EXPECT_OK(session.run("step"));
    return session.variables().value();
  };
  Tensors found = after_steps({});
  for (const SessionOptions& engine : all_engines())
    EXPECT_OK(compare(after_steps(engine), found, dtype)) << name_of(engine);
  return found;
}

TEST(Optimizers, FollowTheirFormulas) {
  const auto after_two = [](const nn::Optimizer& optimizer) {
    return stepped(optimizer, {1}, {2}, 2, DType::f64)["w"].item<double>();
  };
  EXPECT_NEAR(after_two(nn::sgd({0.1})), 0.6, 1e-12);
  EXPECT_NEAR(after_two(nn::sgd({0.1, 0.5})), 1 - 0.2 - 0.3, 1e-12);
  EXPECT_NEAR(after_two(nn::sgd({0.1, 0.5, true})), 1 - 0.3 - 0.35, 1e-12);
  EXPECT_NEAR(after_two(nn::adam({0.1})), 0.8, 1e-8);
  EXPECT_NEAR(after_two(nn::adagrad({0.1})), 0.9 - 0.1 / std::sqrt(2), 1e-9);
  EXPECT_NEAR(after_two(nn::rmsprop({0.1, 0.75})), 0.8 - 0.2 / std::sqrt(1.75), 1e-8);
  EXPECT_NEAR(after_two(nn::adadelta({1, 0.75, 1})), 1 - std::sqrt(2) - 2 * std::sqrt(1.5 / 2.75),
              1e-12);
  EXPECT_NEAR(after_two(nn::sgd({.learning_rate = 0.1, .gradients = {.clip_value = 0.5, .l1 = 1}})),
              0.7, 1e-12);
}

TEST(Optimizers, AdamsKernelMatchesItsExpansion) {
  const Graph g;
  const Node w = given(g, random_tensor({1001}, 0));
  g.add_entry("step", {.updates = nn::adamw().minimize(reduce_sum(square(w)))});
  Session fast = Session::create(g).value(),
          plain = Session::create(g, {.device = "reference"}).value();
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(fast.run("step").ok() && plain.run("step").ok());
  EXPECT_TRUE(is_near(fast.eval(w).value(), plain.eval(w).value().to_vector<double>()));
}

TEST(Optimizers, T1_T2_HalfWeightsHaveAMasterCopy) {
  const Tensors adam = stepped(nn::adam({0.01}), {1, 1}, {0, 1e-4}, 1, DType::f16);
  EXPECT_TRUE(is_near(adam["adam/w/master"], {1, 0.990001}));
  EXPECT_EQ(adam["adam/w/second_moment"].dtype(), DType::f32);
  EXPECT_TRUE(is_near(stepped(nn::sgd({1e-3}), {1}, {1}, 100, DType::bf16)["w"], {0.9}, {0x1p-8}));
}

TEST(Optimizers, AMasterCopyFollowsWeightsThatAreLoaded) {
  const Graph g({.default_dtype = DType::f16});
  const Node w = g.variable("w", ones(g, {}));
  g.add_entry("step", {.updates = nn::sgd({0.5}).minimize(w)});
  Session session = Session::create(g).value();
  ASSERT_OK(session.set_variables({{"w", Tensor::scalar(8.0F)}}));
  ASSERT_OK(session.run("step"));
  EXPECT_EQ(session.eval(w).value().item<float>(), 7.5);
}

TEST(Optimizers, T3_DecoupledDecayIsNotAnL2Term) {
  EXPECT_TRUE(is_near(
      stepped(nn::adamw({.learning_rate = 0.1, .weight_decay = 0.1}), {1}, {0})["w"], {0.99}));
  EXPECT_TRUE(is_near(
      stepped(nn::adam({.learning_rate = 0.1, .gradients = {.l2 = 0.1}}), {1}, {0})["w"], {0.9}));
}

TEST(Optimizers, T6_ClippingByGlobalNorm) {
  const nn::Optimizer clipped = nn::sgd({.learning_rate = 1, .gradients = {.clip_norm = 1}});
  EXPECT_TRUE(is_near(stepped(clipped, {0, 0}, {3, 4})["w"], {-0.6, -0.8}));
  EXPECT_TRUE(is_near(stepped(clipped, {0, 0}, {0, 0})["w"], {0, 0}));
  EXPECT_TRUE(is_near(stepped(clipped, {0, 0}, {3e20, 4e20})["w"], {-0.6, -0.8}));
  for (const SessionOptions& engine : all_engines()) {
    for (const double bad : {kInf, kNaN}) {
      const Graph g;
      const Node w = given(g, {1, 2});
      g.add_entry("step", {.updates = clipped.apply({w}, {given(g, {bad, 1})})});
      Session session = Session::create(g, engine).value();
      EXPECT_ERROR(session.run("step"), "norm is not finite");
      EXPECT_TRUE(is_near(session.eval(w).value(), {1, 2}));
    }
  }
}

TEST(Optimizers, AccumulationStepsOnceOnTheMean) {
  const nn::Optimizer slow = nn::adam({.learning_rate = 0.1, .gradients = {.accumulate = 3}});
  EXPECT_TRUE(is_near(stepped(slow, {1}, {2}, 2)["w"], {1}));
  EXPECT_TRUE(is_near(stepped(slow, {1}, {2}, 7)["w"], {0.8}));
  EXPECT_EQ(stepped(slow, {1}, {2}, 7)["adam/w/step"].item<int>(), 2);
}

TEST(Optimizers, KeepOneStatePerVariableAndLeaveFrozenOnesAlone) {
  const Graph g;
  const nn::Linear body(g, "body", 2, 2), head(g, "head", 2, 2, {.bias = false}),
      target(g, "target", 2, 2), tied(head.weight);
  const Node x = ones(g, {1, 2}), loss = nn::l2_loss(tied(head(body(x))), stop_gradient(target(x)));
  nn::freeze(g, "body.");
  const nn::Optimizer first = nn::adamw(), second = nn::adamw();
  for (const nn::Optimizer* optimizer : {&first, &first, &second})
    EXPECT_EQ(optimizer->minimize(loss).size(), 4);
  EXPECT_EQ(g.variables().size(), 5 + 2 * 3);
  EXPECT_OK(g.find("adamw2/head.weight/step"));
  EXPECT_ERROR(nn::adam({.beta1 = 1}).minimize(loss)[0].value,
               "beta1 must be at least 0 and under 1");
  EXPECT_ERROR(first.minimize(reduce_sum(x))[0].value, "no trainable variable");
}

TEST(Schedules, HaveTheirValues) {
  const Node step = given(Graph(), {0, 2, 4, 9}, DType::i64);
  EXPECT_VALUES(nn::step_decay(step, 1, 4, 0.5), {1, 1, 0.5, 0.25});
  EXPECT_VALUES(nn::exponential_decay(step, 2, 0.5), {2, 0.5, 0.125, 0x1p-8});
  EXPECT_VALUES(nn::linear_decay(step, 1, 4, 0.2), {1, 0.6, 0.2, 0.2});
  EXPECT_VALUES(nn::cosine_decay(step, 1, 4, 0.2), {1, 0.6, 0.2, 0.2});
  EXPECT_VALUES(nn::warmup(step, 4), {0.25, 0.75, 1, 1});
}

TEST(Lbfgs, FindsTheBottomOfRosenbrocksValley) {
  const Graph g({.default_dtype = DType::f64});
  const Node x = g.variable("x", full(g, {}, -1.2)), y = g.variable("y", ones(g, {}));
  Session session = Session::create(g).value();
  EXPECT_ERROR(nn::lbfgs(session, log(x)), "not finite");
  const nn::LbfgsResult result =
      nn::lbfgs(session, square(1 - x) + 100 * square(y - square(x)), {}, {.change_tolerance = 0})
          .value();
  EXPECT_TRUE(is_near(session.eval(stack({x, y})).value(), {1, 1}));
  EXPECT_LT(result.evaluations, 60);
}

TEST(Optimizers, LeaveATeacherAndFrozenLayersAlone) {
  const Graph g;
  const Node x = ones(g, {1, 2});
  const nn::Linear teacher(g, "teacher", 2, 2), head(g, "head", 2, 2), second(g, "head_2", 2, 2);
  nn::freeze(g, "head");
  std::set<std::string> updated;
  for (const Update& update :
       nn::sgd().minimize(nn::cross_entropy(second(head(x)), argmax(teacher(x)))))
    updated.insert(update.variable.name());
  EXPECT_THAT(updated, testing::ElementsAre("head_2.bias", "head_2.weight"));
}

}  // namespace
}  // namespace lazygrad
