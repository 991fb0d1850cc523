// Counts the heap's use, by standing in front of the C library's allocator.
#include <malloc.h>

#include <atomic>

#include "tests/support.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

extern "C" {
void* __libc_malloc(size_t bytes);     // NOLINT(bugprone-reserved-identifier, *-identifier-naming)
void* malloc(size_t bytes) noexcept {  // NOLINT(*-inconsistent-declaration-parameter-name)
  ++allocations;
  return __libc_malloc(bytes);
}
}

namespace lazygrad {
namespace {

TEST(Allocation, AWarmBoundStepHasNone) {
  const Graph g;
  const Node tokens = g.input("tokens", DType::i64, {"batch", 12}),
             labels = g.input("labels", DType::i64, {"batch"});
  Node x = nn::TransformerBlock(g, "block", 16, 2, 32)(
      nn::Lstm(g, "lstm", 8, 16)(nn::Embedding(g, "table", 5, 8)(tokens)).outputs);
  x = max_pool2d(
      nn::BatchNorm(g, "norm", 3)(nn::Conv2d(g, "conv", 1, 3, 3)(unsqueeze(dropout(x, 0.1), 1))),
      2);
  const Node loss = nn::cross_entropy(nn::Linear(g, "head", 105, 5)(flatten(x, 1)), labels);
  g.add_entry("train", {.outputs = {{"loss", loss}},
                        .updates = nn::adam({.gradients = {.clip_norm = 1}}).minimize(loss)});
  Session session = Session::create(g, {.threads = 2}).value();
  const int64_t before_binding = allocations;
  BoundEntry step = session
                        .bind("train", {{"tokens", Tensor::zeros({64, 12}, DType::i64)},
                                        {"labels", Tensor::zeros({64}, DType::i64)}})
                        .value();
  ASSERT_OK(step.run());
  const int64_t warm = allocations;
  bool is_ok = true;
  for (int i = 0; i < 10; ++i) is_ok = step.run().ok() && is_ok;
  EXPECT_EQ(allocations, warm);
  EXPECT_GT(warm, before_binding);
  EXPECT_TRUE(is_ok);
}

TEST(Allocation, X4_StaysFlatOverManySteps) {
  const Graph g;
  const Node loss =
      reduce_mean(square(nn::Linear(g, "layer", 2, 1)(g.input("x", DType::f32, {4, 2}))));
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::sgd().minimize(loss)});
  Session session = Session::create(g).value();
  const Tensors feeds = {{"x", random_tensor({4, 2}, 0)}};
  double total = 0;
  size_t warm_bytes = 0;
  for (int step = 0; step < 100'000; ++step) {
    total += session.run("train", feeds).value()["loss"].item<double>();
    if (step == 100) warm_bytes = mallinfo2().uordblks;
  }
  EXPECT_EQ(mallinfo2().uordblks, warm_bytes);
  EXPECT_GT(total, 0);
}

}  // namespace
}  // namespace lazygrad
