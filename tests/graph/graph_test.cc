// Building graphs, and what goes wrong in doing so.
#include <pthread.h>

#include "lazygrad/graph/op.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

TEST(Errors, NameTheOpTheShapesAndTheCallersLine) {
  const Graph g;
  const Node x = g.input("x", DType::f32, {"batch", 784}), w = zeros(g, {256, 10});
  const auto here = [](int line = __builtin_LINE()) { return str("graph_test.cc:", line, ": "); };
  EXPECT_EQ(matmul(x, w).status().message(),
            here() + "matmul: [batch,784] x [256,10]: inner sizes 784 and 256 differ");
  EXPECT_THAT(str(matmul(x, w).status()), testing::EndsWith("256 differ"));
  EXPECT_ERROR(x + w, here() + "add: [batch,784] x [256,10]: sizes 784 and 10 differ");
  EXPECT_ERROR(nn::Linear(g, "layer", 3, 2)(x), here() + "linear: [batch,784] x [2,3]");
  EXPECT_ERROR(concat({x, w}, 0), here() + "concat");
  EXPECT_ERROR(reduce_sum(x, 2), here() + "reduce_sum: [batch,784]: axis 2 is out of range");
}

TEST(Errors, StickToEverythingBuiltOnThem) {
  const Graph g;
  const Node bad = ones(g, {2}) + ones(g, {3}), w = g.variable("w", ones(g, {2}));
  const Node loss =
      reduce_mean(dropout(reshape(split(bad, 2, 0)[1], {bad.shape()[0], -1}), 0.5) * w);
  EXPECT_EQ(loss.status(), bad.status());
  EXPECT_OK(g);
  g.add_entry("train", {.updates = nn::adam().minimize(loss)});
  EXPECT_EQ(g.status(), bad.status());
  EXPECT_EQ(Session::create(g).status(), bad.status());
  EXPECT_EQ(save_graph(g, temporary("g.lgraph")).code(), bad.status().code());
  g.add_entry("train", {});
  EXPECT_OK(g);
}

TEST(Graph, DtypesDoNotMix) {
  const Graph g;
  const Node real = ones(g, {2}), whole = arange(g, 2);
  EXPECT_ERROR(real + whole, "f32 and i64 do not mix; cast");
  EXPECT_ERROR(whole * 0.5, "0.5 is not a value of i64");
  EXPECT_ERROR(cast(whole, DType::u8) + 300, "300 is not a value of u8");
  EXPECT_ERROR(whole / 2, "floor_divide");
  EXPECT_ERROR(real + ones(Graph(), {2}), "different graphs");
  EXPECT_ERROR(real + Node(), "never set");
  EXPECT_EQ((whole * 2).dtype(), DType::i64);
}

TEST(Graph, NamesAreUniqueAndFindable) {
  const Graph g;
  const Node y = (g.input("x", DType::f32, {}) + 1).named("y");
  EXPECT_EQ(g.find("y").value(), y.value());
  EXPECT_EQ(str(y), "y = add: f32[]");
  EXPECT_ERROR(g.input("y", DType::f32, {}), "'y' is taken");
  EXPECT_ERROR(g.find("z"), "no node is named 'z'");
}

TEST(Graph, EntriesAreChecked) {
  const Graph g;
  const Node w = g.variable("w", ones(g, {2}));
  const auto status_with = [&](const Entry& entry) {
    g.add_entry("e", entry);
    return g.status();
  };
  EXPECT_ERROR(status_with({.updates = {{w, w + 1}, {w, w}}}), "'w' is updated twice");
  EXPECT_ERROR(status_with({.updates = {{w, ones(g, {3})}}}),
               "'w' is f32[2], but its update is f32[3]");
  EXPECT_ERROR(status_with({.updates = {{w + 1, w}}}), "only variables");
  EXPECT_ERROR(status_with({.outputs = {{"a", w}, {"a", w}}}), "two outputs are named 'a'");
}

TEST(Graph, TheDefaultDtypeIsForLaterNodes) {
  const Graph g;
  std::vector<std::pair<Node, Tensor>> made;
  for (int i = 0; i < 100; ++i) {
    const DType dtype = std::array{DType::f16, DType::f32, DType::f64}[i % 3];
    g.set_default_dtype(dtype);
    const Node x = random_normal(g, {i % 7 + 1, 3});
    made.emplace_back(x, eval(x).value());
    EXPECT_EQ(x.dtype(), dtype);
  }
  for (const auto& [x, values] : made)
    EXPECT_TRUE(
        has_same_bits({{"row", eval(slice(x, 0, 0, 1)).value()}}, {{"row", values.rows(0, 1)}}));
  EXPECT_EQ(Graph().default_dtype(), DType::f32);
}

TEST(Graph, UnusedNodesAndGraphsAreFreed) {
  std::weak_ptr<const NodeData> dropped, kept;
  {
    const Graph g;
    const Node x = g.variable("x", ones(g, {}));
    dropped = (x + 1).value().node;
    g.add_entry("e", {{{"y", x * 2}}});
    kept = g.entry("e").outputs[0].second.value().node;
    EXPECT_TRUE(dropped.expired());
    EXPECT_FALSE(kept.expired());
  }
  EXPECT_TRUE(kept.expired());
}

void build_and_use_a_long_chain() {
  constexpr int kLength = 1'000'000;
  const Graph g;
  const Node x = g.input("x", DType::f32, {});
  Node y = x;
  for (int i = 0; i < kLength; ++i) y = y + x;
  g.add_entry("chain", {{{"y", y}, {"slope", gradient(y, x)}}});
  EXPECT_EQ(str(y), "add: f32[]");
  ASSERT_OK(save_graph(g, temporary("chain.lgraph")));
  const Tensors outputs = Session::load(temporary("chain.lgraph"))
                              .value()
                              .run("chain", {{"x", Tensor::scalar(2.0F)}})
                              .value();
  EXPECT_EQ(outputs["y"].item<int>(), 2 * (kLength + 1));
  EXPECT_EQ(outputs["slope"].item<int>(), kLength + 1);
}

TEST(Graph, S2_AMillionNodesFitASmallStack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  pthread_t thread{};
  const auto run = [](void*) -> void* {
    build_and_use_a_long_chain();
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, run, nullptr), 0);
  pthread_join(thread, nullptr);
}

TEST(Graph, S2_SharedNodesAreVisitedOnce) {
  const Graph g;
  const Node x = given(g, {1});
  Node y = x;
  for (int i = 0; i < 100; ++i) y = y + y;
  EXPECT_VALUES(concat({y, slope(y, x)}, 0), {0x1p100, 0x1p100});
}

}  // namespace
}  // namespace lazygrad
