// Each pass, before and after; and rewrites that must not happen.
#include <bit>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/memory_plan.h"
#include "lazygrad/runtime/passes/passes.h"
#include "tests/support.h"

namespace lazygrad {
namespace {

// The ops under some nodes, in order, without the leaves. Regions are in braces.
std::string ops_of(const Values& roots) {
  std::string text;
  for (const NodePtr& node : topological_order(roots)) {
    if (!node->operands.empty()) text += str(text.empty() ? "" : " ", node->op->name);
    for (const Region& region : node->regions) text += "{" + ops_of(region.results) + "}";
  }
  return text;
}

class Passes : public testing::Test {
 protected:
  template <class Pass, class... More>
  std::string after(Pass pass, const Nodes& roots, More... more) {
    return ops_of(to_values(pass(g, to_values(roots), more...)));
  }
  Nodes expanded(const Nodes& roots) {
    return expand_composites(g, to_values(roots), [](const NodePtr&) { return false; });
  }

  Graph g;
  Node x = g.input("x", DType::f32, {4, 3}), w = g.input("w", DType::f32, {3, 3});
};

TEST_F(Passes, SpecializeFixesSizesAndDropsMarkers) {
  const Node named = stop_gradient(g.input("named", DType::f32, {"n", 2}));
  const Node fixed = specialize(g, {flatten(named).value()}, {{"n", 5}}, Mode::training)[0];
  EXPECT_EQ(fixed.shape(), Shape{10});
  EXPECT_EQ(ops_of({fixed.value()}), "reshape");
  EXPECT_ERROR(specialize(g, {named.value()}, {}, Mode::training)[0],
               "no feed gives the sizes in [n,2]");
}

TEST_F(Passes, ExpandLeavesPrimitivesAndWhatADeviceTakes) {
  EXPECT_EQ(ops_of(to_values(expanded({square(reduce_mean(x))}))),
            "reduce_sum divide reshape multiply");
  EXPECT_EQ(
      after(expand_composites, {softplus(x)}, [](const NodePtr& node) { return node->is("relu"); }),
      "relu abs negative exp log1p add");
}

TEST_F(Passes, FoldingIsBounded) {
  EXPECT_EQ(after(fold_constants, {x + exp(cast(arange(g, 3), DType::f32))}), "add");
  EXPECT_EQ(after(fold_constants, {-arange(g, 1 << 20)}), "negative");
  const Node square = g.constant(Tensor::zeros({256, 256}));
  EXPECT_EQ(
      after(fold_constants, expanded({matmul(matmul(matmul(square, square), square), square)})),
      "contract");
  EXPECT_EQ(after(fold_constants, {gather(arange(g, 3), 7)}), "gather");
}

TEST_F(Passes, SimplifyRemovesWhatChangesNothing) {
  EXPECT_EQ(after(simplify, {reshape(flatten(x * 1), {4, 3})}), "");
  EXPECT_EQ(after(simplify, expanded({transpose(matmul(x, transpose(w)))})), "contract");
  EXPECT_EQ(after(simplify, {exp(broadcast_to(w, {2, 3, 3}))}), "exp broadcast_to");
  EXPECT_EQ(after(simplify, {pow(x, 2), x * 0, x - x}), "multiply multiply subtract");
}

TEST_F(Passes, DuplicatesMerge) {
  EXPECT_EQ(after(merge_duplicates, {exp(x + 1) * exp(x + 1)}), "add exp multiply");
  EXPECT_EQ(after(merge_duplicates, {x * 0.0, x * -0.0}), "multiply multiply");
}

TEST_F(Passes, FusionFollowsRowReductionsAndStopsAtProducts) {
  EXPECT_EQ(after(fuse, expanded({softmax(matmul(tanh(x), w))}), true),
            "fused{tanh} contract fused{reduce_max subtract exp reduce_sum divide multiply}");
  const Node big = g.input("big", DType::f32, {1 << 20});
  EXPECT_EQ(after(fuse, {big - reduce_sum(exp(big), 0, {true})}, true),
            "fused{exp reduce_sum} fused{subtract}");
}

TEST_F(Passes, FusionKeepsASlopeAndNotItsIngredients) {
  const Node y = silu(x), slope = vjp({y}, {x}, {matmul(y, w)})[0];
  EXPECT_EQ(after(fuse, merge_duplicates(g, to_values(expanded({slope}))), true),
            "fused{sigmoid multiply subtract multiply add} contract fused{multiply}");
}

TEST_F(Passes, ASmallTableIsProjectedBeforeItsRowsAreLookedUp) {
  const auto projected = [&](int64_t rows) {
    const Node words = gather(g.input(str("table", rows), DType::f32, {rows, 16}),
                              g.input(str("indices", rows), DType::i64, {40}));
    return after(project_tables, expanded({matmul(words, ones(g, {16, 3})) + select(w, 0, 0)}));
  };
  EXPECT_EQ(projected(10), "broadcast_to contract slice reshape add gather gather");
  EXPECT_EQ(projected(11), "gather broadcast_to contract slice reshape add");
}

TEST_F(Passes, WideningComputesBetweenCasts) {
  EXPECT_EQ(after(widen, {exp(flatten(g.input("half", DType::f16, {2, 2})))}),
            "reshape cast exp cast");
}

TEST_F(Passes, LoopsKeepOnlyTheRecurrence) {
  const auto body = [&](const Nodes& carry, const Nodes& xs) {
    return Scanned{{tanh(matmul(carry[0], w) + matmul(xs[0], exp(w)))}, {sin(carry[0])}};
  };
  const Node last = scan(body, {select(x, 0, 0)}, {x}).carry[0];
  EXPECT_EQ(after(tighten_loops, expanded({last})),
            "slice reshape exp contract scan{contract add tanh}");
  const Nodes both = {last, slope(last, w)};
  const auto loops_in = [](const std::string& ops) {
    return std::count(ops.begin(), ops.end(), '{');
  };
  EXPECT_EQ(loops_in(ops_of(to_values(both))), 3);
  EXPECT_EQ(loops_in(after(merge_scans, both)), 2);
  // The weight's gradients are taken after the loop.
  EXPECT_THAT(after(tighten_loops, expanded(merge_scans(g, to_values(both)))),
              testing::HasSubstr("scan{multiply subtract multiply contract}"));
}

TEST(MemoryPlan, BuffersAliveTogetherNeverOverlap) {
  const Ints random = random_tensor({3, 300}, 0, DType::i64, 0, 1000).to_vector<int64_t>();
  std::vector<Lifetime> buffers;
  buffers.reserve(300);
  for (int i = 0; i < 300; ++i)
    buffers.push_back({random[i] + 1, random[300 + i], random[300 + i] + random[600 + i] / 10});
  const MemoryPlan plan = plan_memory(buffers);
  for (int i = 0; i < 300; ++i) {
    EXPECT_LE(plan.offsets[i] + buffers[i].bytes, plan.bytes);
    for (int j = 0; j < i; ++j) {
      EXPECT_TRUE(buffers[i].last < buffers[j].first || buffers[j].last < buffers[i].first ||
                  plan.offsets[i] + buffers[i].bytes <= plan.offsets[j] ||
                  plan.offsets[j] + buffers[j].bytes <= plan.offsets[i]);
    }
  }
  EXPECT_LT(plan.bytes * 5, plan_memory(buffers, false).bytes);
}

TEST(Optimizer, O1_RandomNodesStayApart) {
  const Graph g;
  const Node a = random_uniform(g, {1000}), b = random_uniform(g, {1000}), x = ones(g, {1000});
  EXPECT_VALUES(
      stack({reduce_any(a - b), reduce_any(a - a), reduce_any(dropout(x, 0.5) - dropout(x, 0.5))}),
      {1, 0, 1}, {}, Mode::training);
}

TEST(Optimizer, O2_DrawsAndVariablesAreNotFolded) {
  const Graph g;
  const Node count = g.variable("count", zeros(g, {}));
  g.add_entry("step", {.outputs = {{"draw", random_uniform(g, {4}) + 1}, {"count", count * 2}},
                       .updates = {{count, count + 1}}});
  for (const SessionOptions& engine : all_engines()) {
    Session session = Session::create(g, engine).value();
    const Tensors first = session.run("step").value(), second = session.run("step").value();
    EXPECT_NE(first["draw"].to_vector<float>(), second["draw"].to_vector<float>());
    EXPECT_EQ(second["count"].item<int>(), 2);
  }
}

TEST(Optimizer, O3_ALargeFillStaysSmall) {
  const Graph g;
  g.add_entry("big",
              {{{"y", update_slice(flatten(ones(g, {500, 500, 500})), full(g, {1}, 2), 0, 7)}}});
  ASSERT_OK(save_graph(g, temporary("big.lgraph")));
  EXPECT_LT(std::filesystem::file_size(temporary("big.lgraph")), 2000);
  EXPECT_THAT(Session::create(g).value().describe_plan("big").value(),
              testing::HasSubstr("where -> f32[125000000]"));
}

TEST(Optimizer, O4_NothingHidesANanOrAnInfinity) {
  const Graph g;
  const Node x = given(g, {kInf, kNaN, -1});
  EXPECT_VALUES(1 / (x * 0), {kNaN, kNaN, -kInf});
  EXPECT_VALUES(x - x, {kNaN, kNaN, 0});
  EXPECT_VALUES(log(exp(given(g, {100}))), {kInf});
  EXPECT_VALUES(log(exp(g.constant({}, {100}))), {kInf});
}

TEST(Optimizer, O8_AValueWithTwoUsersSurvivesFusion) {
  const Node pooled = max_pool1d(given(Graph(), {1, 1, 4}, {-1, -3, 2, 0}), 2);
  EXPECT_VALUES(concat({pooled + relu(pooled), pooled}, 2), {-1, 4, -1, 2});
}

TEST(Optimizer, O9_PaddingIsNotMergedIntoAPool) {
  const Graph g;
  EXPECT_VALUES(avg_pool1d(pad(given(g, {1, 1, 2}, {2, 4}), {{1, 1}}), 2), {1, 2});
  EXPECT_VALUES(max_pool1d(pad(given(g, {1, 1, 2}, {-1, -2}), {{1, 1}}), 2), {0, 0});
}

TEST(Optimizer, O10_ConstantsAndCastsKeepTheirBits) {
  const Graph g;
  (given(g, {1}) * g.constant({}, {1.0 / 3})).named("third");
  ASSERT_OK(save_graph(g, temporary("third.txtpb")));
  EXPECT_VALUES(load_graph(temporary("third.txtpb")).value().find("third"),
                {std::bit_cast<float>(0x3EAAAAAB)}, kExactly);
  EXPECT_VALUES(cast(cast(given(g, {2049, 1e5}), DType::f16), DType::f32), {2048, kInf}, kExactly);
}

}  // namespace
}  // namespace lazygrad
