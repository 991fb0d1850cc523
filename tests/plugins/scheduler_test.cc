// Splitting graphs between devices, with npu-sim as the accelerator.
#include <thread>

#include "tests/process.h"
#include "tests/random/checks.h"

namespace lazygrad {
namespace {

using testing::ContainsRegex, testing::HasSubstr, testing::Not;

SessionOptions only(std::string device) {
  return {.device = std::move(device), .allow_fallback = false};
}

Graph regression(int64_t width = 64) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch", width});
  const Node hidden = dropout(tanh(nn::Linear(g, "first", width, width)(x)).named("hidden"), 0.1);
  const Node y = nn::Linear(g, "second", width, width)(hidden), loss = nn::l2_loss(y, x);
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam().minimize(loss)});
  g.add_entry("predict", {.outputs = {{"y", y}}});
  return g;
}
Tensors rows(int64_t count = 32) { return {{"x", random_tensor({count, 64}, 1)}}; }

Tensors after_steps(const SessionOptions& options, int steps) {
  Session session = Session::create(regression(), options).value();
  for (int i = 0; i < steps; ++i) EXPECT_OK(session.run("train", rows()));
  return session.variables().value();
}

std::string plan_of(const Graph& graph, const SessionOptions& options,
                    const char* entry = "predict") {
  return Session::create(graph, options)->describe_plan(entry, {{"batch", 32}}).value();
}

TEST(Devices, GiveClearErrorsForWrongNames) {
  const auto open = [](std::string device) {
    return Session::create(Graph(), {.device = std::move(device)});
  };
  EXPECT_ERROR(open("tpu"), "no device is named 'tpu'; there are: cpu, reference, ascend, npu-sim");
  EXPECT_ERROR(open("npu-sim:7"), "its plugin has: npu-sim:0, npu-sim:1");
  EXPECT_ERROR(open("npu-sim,speed=11"), "no setting 'speed'");
  EXPECT_ERROR(open("npu-sim,memory_limit=much"), "a positive number of bytes");
  EXPECT_ERROR(open("npu-sim,"), "is not a list of devices");
  EXPECT_ERROR(open("./missing.so"), "cannot load");
  EXPECT_ERROR(open("npu-sim,reference"), "cannot share a graph");
  EXPECT_OK(open("plugins/npu-sim.so:2"));
  ASSERT_EQ(shell("echo 'int v = 2; void* lazygrad_plugin() { return &v; }' | gcc -shared -fPIC "
                  "-xc - -o new.so;"
                  "echo 'int v;' | gcc -shared -xc - -o other.so")
                .status,
            0);
  EXPECT_ERROR(open(temporary("new.so")),
               "is for version 2 of the plugin interface, and this is version 1");
  EXPECT_ERROR(open(temporary("other.so")), "does not export lazygrad_plugin");
  EXPECT_ERROR(
      Session::create(regression(), {.pins = {{"firs", "npu-sim"}}})->run("predict", rows()),
      "'firs' is pinned");
}

TEST(Placement, FallsBackOrGivesTheDevicesReason) {
  const Graph g = regression();
  const Node y = g.entry("predict").outputs[0].second, z = matmul(sort(y), transpose(y));
  g.add_entry("predict", {.outputs = {{"z", z}}});
  EXPECT_ERROR(eval(z, rows(), only("npu-sim")),
               "argsort: device 'npu-sim:0' cannot run it: it has no kernel");
  EXPECT_ERROR(eval(cast(y, DType::f64), rows(), only("npu-sim")), "it has no f64");
  EXPECT_THAT(plan_of(g, {.device = "npu-sim"}),
              ContainsRegex("launch.*contract(.|\n)*download(.|\n)*argsort(.|\n)*upload"));
  EXPECT_TRUE(is_near(eval(z, rows(), {.device = "npu-sim"}).value(),
                      eval(z, rows())->to_vector<double>(), {1e-5, 10}));
}

TEST(Placement, LeavesSmallWorkOnTheCpu) {
  EXPECT_THAT(plan_of(regression(2), {.device = "npu-sim"}, "train"),
              AllOf(Not(HasSubstr("launch")), HasSubstr("npu-sim:0: unused")));
  EXPECT_THAT(plan_of(regression(2), only("npu-sim"), "train"), HasSubstr("launch"));
  EXPECT_THAT(plan_of(regression(), {.device = "npu-sim"}, "train"),
              Not(ContainsRegex("cpu +(panels|dots)")));
}

TEST(Placement, FollowsPins) {
  const SessionOptions layers = {.device = "npu-sim:0", .pins = {{"second", "npu-sim:1"}}},
                       node = {.pins = {{"hidden", "npu-sim:2"}}};
  EXPECT_THAT(plan_of(regression(), layers),
              ContainsRegex("npu-sim:0 launch.*tanh(.|\n)*npu-sim:1 launch +contract"));
  EXPECT_THAT(plan_of(regression(), node), ContainsRegex("npu-sim:2 launch +tanh ->"));
  for (const SessionOptions& options : {layers, node})
    EXPECT_OK(compare(after_steps(options, 3), after_steps({}, 3), DType::f32));
}

TEST(Placement, UnrollsScans) {
  const Graph g;
  const Node y = nn::Lstm(g, "lstm", 4, 8)(given(g, random_tensor({2, 6, 4}, 1))).outputs;
  const Node change = slope(y, g.find("lstm.weight_hh_l0"));
  EXPECT_TRUE(is_near(eval(change, {}, only("npu-sim")).value(), eval(change)->to_vector<double>(),
                      {1e-5, 1}));
}

TEST(Placement, ChecksComeBeforeAUsersKernel) {
  const Graph g;
  const Node x = given(g, {1, -1}) * 2,
             y = call("kernel", {check(x, x > 0, "negative")}, {{DType::f32, {2}}})[0];
  SessionOptions options = only("npu-sim");
  options.kernels["kernel"] = [](auto, auto) { return absl::InternalError("it ran"); };
  EXPECT_ERROR(eval(y, {}, options), "negative: the value at [1] is -2");
  const Node picked = gather(x, given(g, {0, 2}, DType::i64));
  EXPECT_ERROR(eval(call("kernel", {picked}, {{DType::f32, {2}}})[0], {}, options),
               "index 2 at [1]");
}

TEST(Placement, AKernelOnSingleNumbersRunsOnce) {
  const Graph g;
  const Node y = call("kernel", {given(g, {}, {1})}, {{DType::f32, {}}})[0];
  g.add_entry("both", {.outputs = {{"y", y}, {"twice", y * 2}}});
  int calls = 0;
  SessionOptions options = only("npu-sim");
  options.kernels["kernel"] = [&](auto, auto) { return ++calls, absl::OkStatus(); };
  ASSERT_OK(Session::create(g, options)->run("both"));
  EXPECT_EQ(calls, 1);
}

// The host's kernel runs between the launches and the first wait.
TEST(Running, OverlapsIndependentParts) {
  const Graph g;
  const Node x = given(g, {1, 2});
  const Node sum =
      exp(x * x).named("a") + sin(x).named("b") + call("kernel", {x}, {{DType::f32, {2}}})[0];
  SessionOptions options = {.pins = {{"a", "npu-sim:0"}, {"b", "npu-sim:1"}}, .verbose = true};
  options.kernels["kernel"] = [](auto, auto) { return std::cerr << "host\n", absl::OkStatus(); };
  testing::internal::CaptureStderr();
  EXPECT_OK(eval(sum, {}, options));
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_LT(log.rfind(": launch"), log.find("\nhost\n")) << log;
  EXPECT_LT(log.find("\nhost\n"), log.find(": wait")) << log;
}

TEST(Running, AFaultAtAnyCallChangesNothing) {
  const auto options = [](const std::string& fault) -> SessionOptions {
    return {.device = "npu-sim:0" + fault + ",npu-sim:1", .pins = {{"second", "npu-sim:1"}}};
  };
  const Tensors expected = after_steps(options(""), 3);
  for (const char* action : {"allocate", "compile", "upload", "download", "launch"}) {
    int failures = 0;
    for (int call = 1; call < 12; ++call) {
      Session session =
          Session::create(regression(), options(str(",fail_", action, "=", call))).value();
      for (int steps = 0; steps < 3; ++steps) {
        const absl::Status status = session.run("train", rows()).status();
        if (status.ok()) continue;
        EXPECT_THAT(std::string(status.message()),
                    ContainsRegex("device 'npu-sim:0' failed to .*: an injected fault"));
        ASSERT_OK(session.run("train", rows()));
        ++failures;
      }
      session.variables().IgnoreError();  // The fault may come only now.
      EXPECT_TRUE(has_same_bits(session.variables().value(), expected)) << action << " " << call;
    }
    EXPECT_GT(failures, 0) << action;
  }
}

TEST(Running, KeepsWithinTheLimitsOfMemory) {
  Session session = Session::create(regression(), only("npu-sim,memory_limit=600000")).value();
  for (int64_t count = 2; count < 60; ++count) {
    ASSERT_OK(session.run("train", rows(count)));
    ASSERT_LE(session.statistics().devices.held_bytes, 600000);
  }
  const Tensors before = session.variables().value();
  EXPECT_TRUE(absl::IsResourceExhausted(session.run("train", rows(1000)).status()));
  EXPECT_TRUE(has_same_bits(session.variables().value(), before));
  EXPECT_OK(session.run("train", rows()));
  EXPECT_ERROR(
      Session::create(regression(), only("npu-sim,allocation_limit=10000"))->run("predict", rows()),
      "takes 16384 bytes, and one allocation is limited to 10000");
}

TEST(Running, SeesVariablesThatAreSetSwappedOrAdded) {
  const Graph g;
  const Node a = given(g, {1, 2}), b = given(g, {3, 4});
  g.add_entry("double", {.updates = {{a, a * 2}}});
  g.add_entry("swap", {.outputs = {{"a", a}, {"sum", a + b}, {"again", a + b}},
                       .updates = {{a, b}, {b, a}}});
  Session session = Session::create(g, only("npu-sim")).value();
  ASSERT_OK(session.run("double"));
  EXPECT_TRUE(is_near(session.eval(g.variable("later", a + 1)).value(), {3, 5}));
  const Tensors outputs = session.run("swap").value();
  EXPECT_TRUE(is_near(outputs["a"], {2, 4}) && is_near(outputs["sum"], {5, 8}) &&
              is_near(outputs["again"], {5, 8}));
  ASSERT_OK(session.run("double"));
  ASSERT_OK(session.set_variables({{b.name(), Tensor::of<float>({2}, {10, 20})}}));
  EXPECT_TRUE(is_near(session.eval(a + b).value(), {16, 28}));
}

TEST(Running, TakesCallsFromManyThreads) {
  Session session = Session::create(regression(), only("npu-sim")).value();
  {
    std::array<std::jthread, 4> threads;
    for (int i = 0; i < 4; ++i) {
      threads[i] = std::jthread([&, i] {
        EXPECT_OK(session.run("train", rows()));
        EXPECT_OK(session.run("predict", rows(i + 1)));
        EXPECT_OK(session.variables());
      });
    }
  }
  EXPECT_TRUE(has_same_bits(session.variables().value(), after_steps(only("npu-sim"), 4)));
}

TEST(Running, RandomGraphsSplitAtRandomAgreeWithTheReference) {
  for (uint64_t seed = 0; seed < 150; ++seed)
    EXPECT_OK(check_split_graph(seed, {"npu-sim:0", "npu-sim:1", "cpu"}));
}

TEST(Placement, WhatComesFromSingleNumbersIsNoFallback) {
  const Graph g;
  const Node x = given(g, {3, 4}), y = given(g, {12});
  EXPECT_TRUE(is_near(
      eval(nn::clip_by_global_norm({x * 2, y * 2}, 13)[0], {}, only("npu-sim")).value(), {3, 4}));
  const Node draws = cast(random_integers(g, {2}, 0, 100), DType::f32) + x;
  EXPECT_TRUE(is_near(eval(draws, {}, only("npu-sim")).value(), eval(draws)->to_vector<double>()));
}

}  // namespace
}  // namespace lazygrad
