// What every op must do, checked on each of its samples.
#include "lazygrad/ops/table.h"

#include <set>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "tests/ops/simd_targets.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

class EveryOp : public testing::TestWithParam<size_t> {
 protected:
  static const Sample& sample() { return op_samples()[GetParam()]; }
  static bool is_random() { return sample().name.starts_with("random"); }

  static Graph graph_of(DType dtype) {
    const Graph graph({.default_dtype = is_float(dtype) ? dtype : DType::f32});
    graph.add_entry("all",
                    {.outputs = results_and_gradients(sample(), sample().add_inputs(graph, dtype)),
                     .mode = Mode::training});
    return graph;
  }

  static absl::StatusOr<Tensors> run(const Graph& graph, const Tensors& feeds,
                                     const SessionOptions& options = {}) {
    LG_ASSIGN_OR_RETURN(Session session, Session::create(graph, options));
    return session.run("all", feeds);
  }
};

void expect_agreement(const absl::StatusOr<Tensors>& found, const absl::StatusOr<Tensors>& expected,
                      DType dtype) {
  ASSERT_EQ(found.status(), expected.status());
  if (expected.ok()) {
    EXPECT_OK(compare(*found, *expected, dtype));
  }
}

TEST_P(EveryOp, HasRightFirstAndSecondDerivatives) {
  std::vector<Tensor> points = {Tensor::scalar(0.0)};  // So that there is always an f64.
  for (const auto& [name, feed] : sample().feeds(DType::f64, 3)) points.push_back(feed);
  const auto f = [](const Nodes& x) { return sample().build(part_of(x, 1)); };
  EXPECT_OK(check_gradients(f, points));
}

TEST_P(EveryOp, AgreesWithTheReferenceDevice) {
  for (int code = 0; code < kDTypeCount; ++code) {
    const auto dtype = static_cast<DType>(code);
    const Graph graph = graph_of(dtype);
    if (!is_float(dtype) && !graph.status().ok()) continue;
    ASSERT_OK(graph);
    for (const int64_t n : {0, 1, 5, 37}) {
      SCOPED_TRACE(str(dtype, ", n = ", n));
      const Tensors feeds = sample().feeds(dtype, n);
      const auto expected = run(graph, feeds, {.device = "reference", .optimize = false});
      ASSERT_TRUE(expected.ok() || !is_float(dtype)) << expected.status();
      for_each_simd_target([&] { expect_agreement(run(graph, feeds), expected, dtype); });
      if (n == 5)
        expect_agreement(run(graph, feeds, {.optimize = false, .reuse_buffers = false}), expected,
                         dtype);
    }
  }
}

// Each argument is a backwards, transposed view, within the graph and in the feeds alike.
TEST_P(EveryOp, ReadsStridedOperands) {
  const Graph graph;
  Nodes views;
  Tensors strided;
  const Tensors feeds = sample().feeds(DType::f32, 19);
  for (const Node& input : sample().add_inputs(Graph(), DType::f32)) {
    const Node reversed = transpose(input);
    views.push_back(
        transpose(flip(graph.input(input.name(), input.dtype(), reversed.shape()), all_axes)));
    const Tensor& feed = feeds[input.name()];
    Layout layout{{}, {}, feed.size() - 1};
    for (int axis = feed.shape().rank(); axis-- > 0;) {
      layout.sizes.push_back(feed.shape()[axis].size());
      layout.strides.push_back(-feed.strides()[axis]);
    }
    strided.set(input.name(), feed.viewed(layout));
  }
  graph.add_entry("all",
                  {.outputs = results_and_gradients(sample(), views), .mode = Mode::training});
  expect_agreement(run(graph, strided), run(graph_of(DType::f32), feeds, {.device = "reference"}),
                   DType::f32);
}

TEST_P(EveryOp, NeedsNoReferenceKernelOnTheCpu) {
  const bool is_exempt =
      sample().name.starts_with("linalg") || sample().name == "sort" || sample().name == "top_k";
  for (const DType dtype : {DType::f32, DType::f64}) {
    EXPECT_EQ(run(graph_of(dtype), sample().feeds(dtype, 5), {.allow_fallback = false}).ok(),
              !is_exempt);
  }
}

TEST_P(EveryOp, SurvivesAFileInBothFormats) {
  const Graph graph = graph_of(DType::f32);
  const Tensors feeds = sample().feeds(DType::f32, 3);
  for (const char* name : {"graph.lgraph", "graph.txtpb"}) {
    ASSERT_OK(save_graph(graph, temporary(name)));
    const std::string bytes = contents_of(temporary(name));
    const Graph loaded = load_graph(temporary(name)).value();
    EXPECT_TRUE(has_same_bits(run(loaded, feeds).value(), run(graph, feeds).value()));
    ASSERT_OK(save_graph(loaded, temporary(name)));
    EXPECT_EQ(contents_of(temporary(name)), bytes);
  }
}

TEST_P(EveryOp, IsBuiltOrRefusedWithAnyArgumentOfAnotherType) {
  const Graph graph;
  const Nodes inputs = sample().add_inputs(graph, DType::f32);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Nodes others = {Node(invalid("it failed"))};
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{7}, Shape{7, 0}, Shape{2, 1, 3, 1, 5}})
      others.push_back(cast(zeros(graph, shape), inputs[i].dtype()));
    for (const DType dtype : {DType::boolean, DType::u8, DType::f16, DType::f64})
      others.push_back(cast(inputs[i], dtype));
    for (const Node& other : others) {
      Nodes arguments = inputs;
      arguments[i] = other;
      for (const Node& y : sample().build(arguments))
        EXPECT_TRUE(y.ok() || absl::IsInvalidArgument(y.status())) << y.status();
    }
  }
}

// With all the arguments batched, and with just the first or just the last.
TEST_P(EveryOp, MapsOverABatch) {
  if (is_random()) GTEST_SKIP() << "each element of a batch draws its own values";
  const Graph single = graph_of(DType::f64);
  const size_t count = sample().arguments.size();
  for (const std::set<size_t>& shared : {std::set<size_t>{count}, {0}, {count - 1}}) {
    if (count == 1 && shared.contains(0)) continue;
    const Graph graph({.default_dtype = DType::f64});
    Nodes inputs = sample().add_inputs(graph, DType::f64), batches;
    std::vector<Tensors> cases = {sample().feeds(DType::f64, 3, 0),
                                  sample().feeds(DType::f64, 3, 1)};
    Tensors feeds = cases[0];
    for (size_t i = 0; i < count; ++i) {
      if (shared.contains(i)) {
        cases[1].set(str(i), cases[0][str(i)]);
        continue;
      }
      batches.push_back(
          stack({inputs[i], graph.input(str("second", i), inputs[i].dtype(), inputs[i].shape())}));
      feeds.set(str("second", i), cases[1][str(i)]);
    }
    NamedNodes outputs;
    const Nodes mapped = vmap(
        [&](const Nodes& slices) {
          for (size_t i = 0, next = 0; i < count; ++i) {
            if (!shared.contains(i)) inputs[i] = slices[next++];
          }
          Nodes nodes;
          for (const auto& [name, node] : outputs = results_and_gradients(sample(), inputs))
            nodes.push_back(node);
          return nodes;
        },
        batches);
    for (int row = 0; row < 2; ++row) {
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i].second = select(mapped[i], 0, row);
      graph.add_entry("all", {.outputs = outputs, .mode = Mode::training});
      expect_agreement(run(graph, feeds), run(single, cases[row]), DType::f64);
    }
  }
}

// <u, J v> is the same from either side.
TEST_P(EveryOp, HasForwardModeThatMatchesReverseMode) {
  const Graph graph({.default_dtype = DType::f64});
  const Nodes inputs = sample().add_inputs(graph, DType::f64);
  const auto floats = [](Nodes nodes) {
    std::erase_if(nodes, [](const Node& node) { return !is_float(node.dtype()); });
    return nodes;
  };
  const auto like = [&](Nodes nodes) {
    for (Node& node : nodes) node = random_normal(graph, node.shape());
    return nodes;
  };
  const auto dot = [&](const Nodes& a, const Nodes& b) {
    Node total = zeros(graph, {});
    for (size_t i = 0; i < a.size(); ++i) total += reduce_sum(a[i] * b[i]);
    return total;
  };
  const Nodes xs = floats(inputs), ys = floats(sample().build(inputs)), u = like(ys), v = like(xs);
  graph.add_entry(
      "all", {.outputs = {{"forward", dot(u, jvp(ys, xs, v))}, {"reverse", dot(vjp(ys, xs, u), v)}},
              .mode = Mode::training});
  const Tensors sides = run(graph, sample().feeds(DType::f64, 3)).value();
  EXPECT_TRUE(is_near(sides["forward"], sides["reverse"].to_vector<double>(), {1e-11, 1}));
}

INSTANTIATE_TEST_SUITE_P(Table, EveryOp, testing::Range<size_t>(0, op_samples().size()),
                         [](const auto& info) { return op_samples()[info.param].name; });

void collect_ops(const Graph& graph, const Values& roots, int64_t first_id,
                 std::set<std::string_view>& seen) {
  for (const NodePtr& node :
       first_id == 0 ? topological_order_with_regions(roots) : topological_order(roots, first_id)) {
    seen.insert(node->op->name);
    if (node->op->expand == nullptr) continue;
    const int64_t first_new = next_node_id(graph);
    collect_ops(graph, to_values(expand(graph, *node, to_nodes(graph, node->operands))), first_new,
                seen);
  }
}

TEST(OpTable, EveryOpHasASampleAndADescription) {
  // These need a session's state or a user's code, and have tests of their own.
  std::set<std::string_view> seen = {"variable", "with_update", "adam_step", "call"};
  for (const Sample& sample : op_samples()) {
    const Graph graph;
    for (const auto& [name, node] :
         results_and_gradients(sample, sample.add_inputs(graph, DType::f32))) {
      collect_ops(graph, {node.value()}, 0, seen);
    }
  }
  for (const OpFamily& family : op_families()) {
    for (const Op* op : family.ops) {
      EXPECT_EQ(seen.erase(op->name), 1)
          << op->name << " is in no sample, or is in the table twice";
      EXPECT_THAT(std::string(op->doc), testing::ContainsRegex(": .*\\.$"));
    }
  }
  EXPECT_THAT(seen, testing::IsEmpty()) << "these ops are missing from the table";
}

}  // namespace
}  // namespace lazygrad
