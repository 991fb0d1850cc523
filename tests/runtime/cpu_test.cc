// The CPU device on shapes large enough for several tiles, passes and threads.
#include <sched.h>
#include <numeric>
#include <random>
#include <thread>

#include "lazygrad/graph/layout.h"
#include "lazygrad/graph/thread_pool.h"
#include "lazygrad/runtime/cpu/kernels/kernels.h"
#include "tests/ops/simd_targets.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

// Agrees with the reference device on each SIMD target, and has the same bits on any thread count.
void expect_right_and_repeatable(const Nodes& nodes) {
  const Graph g = nodes[0].graph();
  Entry entry{.mode = Mode::training};
  for (const Node& node : nodes) entry.outputs.emplace_back(str(entry.outputs.size()), node);
  g.add_entry("all", entry);
  const auto run = [&](const SessionOptions& options) {
    return Session::create(g, options).value().run("all").value();
  };
  const Tensors expected = run({.device = "reference", .optimize = false});
  for_each_simd_target([&] {
    for (const auto& [name, found] : run({})) {
      const Reals values = expected[name].to_vector<double>();
      double largest = 1;
      for (const double value : values) largest = std::max(largest, std::abs(value));
      EXPECT_TRUE(is_near(found, values, {found.dtype() == DType::f64 ? 1e-13 : 2e-5, largest}))
          << "output " << name;
    }
  });
  for (const int threads : {2, 6})
    EXPECT_TRUE(has_same_bits(run({.threads = threads}), run({.threads = 1})));
}

class RandomShapes : public testing::TestWithParam<int> {
 protected:
  int64_t pick(const Ints& choices) { return choices[engine() % choices.size()]; }

  // Its axes lie in memory in a random order.
  Node operand(const Ints& sizes) {
    std::vector<int> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    if (engine() % 2 == 0) std::shuffle(order.begin(), order.end(), engine);
    Ints stored(sizes.size());
    for (size_t i = 0; i < sizes.size(); ++i) stored[order[i]] = sizes[i];
    return transpose(given(g, random_tensor(stored, static_cast<int>(engine()),
                                            GetParam() % 4 == 0 ? DType::f64 : DType::f32)),
                     order);
  }

  Nodes with_slopes(const Node& y, const Nodes& xs) {
    Nodes nodes = vjp({y}, xs, {operand(y.shape().sizes())});
    nodes.push_back(y);
    return nodes;
  }

  std::mt19937 engine{static_cast<unsigned>(GetParam())};
  Graph g;
};

TEST_P(RandomShapes, MatrixProducts) {
  const int64_t batch = pick({1, 1, 3}), m = pick({1, 2, 7, 33, 200}),
                n = pick({1, 5, 16, 46, 130}), k = pick({1, 3, 17, 64, 300, 1100});
  const Node a = operand({batch, m, k}), b = operand({pick({1, batch}), k, n});
  expect_right_and_repeatable(with_slopes(matmul(a, b), {a, b}));
}

TEST_P(RandomShapes, ConvolutionAndPooling) {
  const int64_t groups = pick({1, 1, 2});
  const Node x =
      operand({pick({1, 3, 16}), groups * pick({1, 3, 12}), pick({9, 12}), pick({9, 20})});
  const Node w = operand(
      {groups * pick({1, 5, 16}), x.shape()[1].size() / groups, pick({1, 3}), pick({2, 3})});
  const Node y = conv2d(x, w,
                        {Ints{pick({1, 2}), pick({1, 3})}, Ints{pick({0, 1})}, Ints{pick({1, 2})},
                         static_cast<int>(groups)});
  expect_right_and_repeatable(with_slopes(
      GetParam() % 2 == 0 ? max_pool2d(y, 2) : avg_pool2d(tanh(y), 2, {.stride = 1}), {x, w}));
}

TEST_P(RandomShapes, BroadcastsAndReductions) {
  Ints sizes = {pick({1, 3, 40}), pick({1, 2, 17, 70}), pick({1, 10, 64, 100, 5000})},
       smaller = sizes, axes;
  if (product(sizes) > 300'000) sizes[0] = smaller[0] = 1;
  for (int axis = 0; axis < 3; ++axis) {
    if (engine() % 2 == 0) smaller[axis] = 1;
    if (engine() % 2 == 0) axes.push_back(axis);
  }
  const Node a = operand(sizes), b = operand(smaller), x = a * b + b;
  const Node y = softmax(x - reduce_max(x, axes, {true}), static_cast<int>(engine() % 3)) +
                 reduce_mean(square(x), axes, {true});
  expect_right_and_repeatable(with_slopes(concat({y, a}, static_cast<int>(engine() % 3)), {a, b}));
}

// Tiles may start in the middle of a block of draws, or cut across their order.
TEST_P(RandomShapes, DrawsWithinLoops) {
  const Node x = operand({pick({1, 7, 300}), pick({3, 37, 201})});
  g.set_default_dtype(x.dtype());
  const int axis = static_cast<int>(engine() % 2);
  expect_right_and_repeatable(
      {softmax(dropout(x, 0.3), axis), reduce_sum(random_uniform(g, x.shape()) * x, axis)});
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomShapes, testing::Range(0, 40));

TEST(Threads, X1_GiveTheSameBits) {
  const Graph g;
  const Node values = given(g, random_tensor({1'000'000}, 0)),
             indices = given(g, random_tensor({1'000'000}, 1, DType::i64, 0, 5000));
  expect_right_and_repeatable(
      {reduce_sum(values),
       matmul(given(g, random_tensor({1, 56}, 2)), given(g, random_tensor({56, 444}, 3))),
       scatter_add(zeros(g, {5000}), indices, values), cumsum(reshape(values, {1000, -1}), 0)});
}

TEST(Threads, X6_DenormalsAreFlushedOnEveryWorkerAndOnlyDuringARun) {
  const Graph g;
  const Node y = conv2d(given(g, random_tensor({32, 4, 32, 32}, 0)),
                        given(g, {4, 4, 3, 3}, Reals(144, 1e-40)));
  const Tensor found = eval(y, {}, {.threads = 4}).value();
  EXPECT_TRUE(is_near(found, Reals(found.size(), 0), kExactly));
  const volatile float tiny = 1e-40F;
  EXPECT_NE(tiny * 2, 0);
}

Node parallel_work(const Graph& g) {
  return reduce_sum(tanh(g.variable("x", ones(g, {1 << 20})) * 20));
}

TEST(Threads, X7_SleepWhenIdle) {
  const Graph g;
  Session session = Session::create(g, {.threads = 4}).value();
  ASSERT_OK(session.eval(parallel_work(g)));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
}

TEST(Threads, X8_AForkedChildWorksAlone) {
  const Graph g;
  const Node work = parallel_work(g);
  std::optional<Session> session = Session::create(g, {.threads = 4}).value();
  ASSERT_OK(session->eval(work));
  EXPECT_TRUE(succeeds_in_child([&] {
    const bool is_right = session->eval(work).value().item<int>() == 1 << 20;
    session.reset();
    return is_right;
  }));
}

TEST(Threads, X9_FollowTheQuotaAndTheAffinityMask) {
  const int unlimited = available_cores(file_with("cpu.max", "max 100000").parent_path());
  EXPECT_EQ(available_cores(file_with("cpu.max", "150000 100000").parent_path()),
            std::min(unlimited, 2));
  EXPECT_EQ(available_cores(file_with("cpu.max", "50000 100000").parent_path()), 1);
  EXPECT_TRUE(succeeds_in_child([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof(one), &one) == 0 && available_cores() == 1;
  }));
}

TEST(Cpu, PackedWeightsFollowTheirVariable) {
  const Graph g;
  const Node w = given(g, random_tensor({300, 256}, 1)), x = given(g, random_tensor({50, 300}, 2));
  g.add_entry("predict", {.outputs = {{"y", matmul(x, w) + select(w, 0, 0)},
                                      {"z", linear(matmul(x, w), slice(w, 0, 0, 256))}}});
  g.add_entry("change", {.updates = {{w, sin(w)}}});
  Session cpu = Session::create(g).value(),
          reference = Session::create(g, {.device = "reference"}).value();
  for (int round = 0; round < 3; ++round) {
    EXPECT_OK(compare(cpu.run("predict").value(), reference.run("predict").value(), DType::f32));
    for (Session* session : {&cpu, &reference})
      ASSERT_OK(round == 0 ? session->run("change").status()
                           : session->set_variables({{w.name(), random_tensor(w.shape(), 3)}}));
  }
}

TEST(Cpu, AProjectedTableIgnoresUnusedRowsAndNamesABadIndex) {
  const Graph g;
  Reals rows = random_tensor({3, 16}, 0).to_vector<double>();
  rows[16] = kNaN;
  const Node table = given(g, {3, 16}, rows), w = given(g, random_tensor({5, 16}, 1));
  const auto looked_up = [&](double last) {
    const Node indices = given(g, {2, 6}, {0, 2, -1, 0, 0, 2, 2, -3, 0, 2, 0, last}, DType::i64);
    return tanh(linear(swap_axes(gather(table, indices), 0, 1), w, given(g, {1, 2, 3, 4, 5})) / 8);
  };
  const Node y = looked_up(0);
  expect_right_and_repeatable({y, slope(y, w), slope(y, table)});
  EXPECT_ERROR(failure_of(looked_up(3)), "index 3 at [1,5]");
}

TEST(Cpu, MixedPrecisionRoundsTheOperandsOfLargeProductsIfTheCpuCan) {
  const bool has_bf16 = cpu::find_pair_kernels() != nullptr;
  std::cout << "This CPU " << (has_bf16 ? "has" : "lacks") << " the bf16 instructions\n";
  for (const Ints& sizes : {Ints{64, 784, 100}, {33, 6, 50}, {32, 1100, 32}, {100, 34, 47}}) {
    for (const char* equation : {"ik,kj->ij", "ik,jk->ij", "ki,kj->ij", "ki,jk->ij"}) {
      const Graph g;
      const auto operand = [&](const char* labels, int seed) {
        const auto size = [&](char label) { return sizes[std::string_view("ikj").find(label)]; };
        return given(g, random_tensor({size(labels[0]), size(labels[1])}, seed));
      };
      const auto as_used = [&](const Node& x) {
        return cast(has_bf16 ? cast(x, DType::bf16) : x, DType::f64);
      };
      const Node a = operand(equation, 1), b = operand(equation + 3, 2);
      const Tensor exact = eval(einsum(equation, {as_used(a), as_used(b)}) + 1).value();
      EXPECT_TRUE(is_near(eval(einsum(equation, {a, b}) + 1, {}, {.mixed_precision = true}).value(),
                          exact.to_vector<double>(), {2e-6, 200}));
    }
  }
}

TEST(Cpu, SlicesOfABatchGiveTheWholeBatchsStep) {
  using Model = std::function<Node(const Graph&)>;
  const Model recurrent = [](const Graph& g) {
    const Node words = nn::Embedding(g, "words", 4, 16)(g.input("x", DType::i64, {16, 5}));
    return select(nn::Gru(g, "gru", 7, 4)(nn::Lstm(g, "lstm", 16, 7)(words).outputs).outputs, 1,
                  -1);
  };
  const Model convolutional = [](const Graph& g) {
    const Node x =
        nn::Conv2d(g, "conv", 2, 4, 3, {.padding = 1})(g.input("x", DType::f32, {16, 2, 6, 6}));
    return reduce_mean(nn::Conv2d(g, "last", 4, 4, 2)(max_pool2d(dropout(relu(x), 0.2), 2)),
                       {2, 3});
  };
  const Model attending = [](const Graph& g) {
    const Node x = nn::LayerNorm(
        g, "norm", 4)(nn::Linear(g, "in", 3, 4)(g.input("x", DType::f32, {16, 5, 3})));
    return reduce_max(attention(x, sin(x), x, {.causal = true}), 1);
  };
  for (const Model& model : {recurrent, convolutional, attending}) {
    const Graph g;
    const Node loss = nn::cross_entropy(model(g), g.input("y", DType::i64, {16}));
    g.add_entry("train", {.outputs = {{"loss", loss}},
                          .updates = nn::sgd({.learning_rate = 1.0}).minimize(loss)});
    const Tensors feeds = {{"x", random_tensor(g.find("x").shape(), 1, g.find("x").dtype(), 0, 4)},
                           {"y", random_tensor({16}, 2, DType::i64, 0, 4)}};
    const auto after_a_step = [&](const SessionOptions& options) {
      Session session = Session::create(g, options).value();
      EXPECT_OK(session.run("train", feeds));
      return session.variables().value();
    };
    const Tensors sliced = after_a_step({.threads = 1, .batch_slices = 4});
    EXPECT_OK(compare(sliced, after_a_step({.device = "reference"}), DType::f32));
    EXPECT_TRUE(has_same_bits(sliced, after_a_step({.threads = 3, .batch_slices = 4})));
    // No product over the batch is left outside the slices, whose kernels are indented.
    EXPECT_THAT(
        Session::create(g, {.batch_slices = 4})->describe_plan("train").value(),
        testing::Not(testing::ContainsRegex("cpu {7}(panels|dots)[^[]*\\[(5,)?16,[0-9]+,")));
  }
}

}  // namespace
}  // namespace lazygrad
