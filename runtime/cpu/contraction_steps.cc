// Chooses the operands, the plan and the memory of each matrix product.
#include "lazygrad/graph/build.h"
#include "lazygrad/runtime/cpu/contraction_tiles.h"

namespace lazygrad::cpu {
namespace {

// Large weights that the run only reads are packed into panels once, and not in every run.
std::optional<Array> multiply_by_kept_panels(const Lowered& op, size_t weights) {
  constexpr int64_t kLeastBytes = 256 << 10, kLeastRows = 8;
  const Value& b = op.node.operands[weights];
  if (!op.part.kept_copy || !b.node->is("variable") || type_of(b).byte_size() < kLeastBytes)
    return std::nullopt;
  const Layout dense = Layout::dense(op.node.shape().sizes());
  std::optional<PackedPlan> packed =
      plan_packed_contraction(labels_of(op.node), op.x[0].layout, op.x[1].layout,
                              find_matmul_kernels(b.dtype()), dense, weights == 0);
  if (!packed || packed->plan.rows.count() < kLeastRows) return std::nullopt;
  const Tensor kept = op.part.kept_copy(b.node, packed->order);
  if (!kept.status().ok()) return std::nullopt;
  Lowered on_panels = op;
  on_panels.x[weights] = op.program.constant(kept);
  const Array c = op.dense_result();
  emit_contraction(on_panels, packed->plan, c);
  return c;
}

// Whether it reads windows, and keeps their batch.
bool is_convolution(const NodeData& product) {
  const auto [a, b, result] = labels_of(product);
  const auto gives_batch = [&, &result = result](int i, const Ints& labels) {
    return product.operands[i].node->is("windows") && !result.empty() && labels[0] == result[0];
  };
  return gives_batch(0, a) || gives_batch(1, b);
}

Array multiply(const Lowered& op, const MatmulKernels& kernels) {
  const auto plan_for = [&](const std::optional<Layout>& c) -> const ContractionPlan& {
    return op.plans.of(labels_of(op.node), op.x[0].layout, op.x[1].layout, kernels, c);
  };
  const Ints sizes = op.node.shape().sizes();
  const ContractionPlan& free = plan_for(std::nullopt);
  const auto is_as_fast = [&](const Layout& c) { return plan_for(c).cycles <= free.cycles * 1.05; };
  const auto into = [&](const Array& c) {
    emit_contraction(op, plan_for(c.layout), c);
    return c;
  };
  if (op.destinations[0] && is_as_fast(op.destinations[0]->layout))
    return into(*op.destinations[0]);
  // A convolution's result is best left in the order that the next one wants.
  if (const Ints order = batch_innermost(std::ssize(sizes));
      is_convolution(op.node) && is_as_fast(layout_in_order(sizes, order)))
    return into(op.program.temporary(op.node.dtype(), sizes, order));
  const bool adds_in_place = op.x.size() > 2 && op.is_spent[2] && free.c_order.empty() &&
                             op.x[2].layout == Layout::dense(sizes);
  Array c = adds_in_place ? op.x[2] : op.program.temporary(op.node.dtype(), sizes, free.c_order);
  emit_contraction(op, free, c);
  return c;
}

}  // namespace

Arrays lower_contract(const Lowered& op) {
  if (const std::optional<Lowered> paired = on_bf16_pairs(op))
    return {multiply(*paired, *find_pair_kernels())};
  for (const size_t weights : {1, 0}) {
    if (const std::optional<Array> c = multiply_by_kept_panels(op, weights)) return {*c};
  }
  return {multiply(op, find_matmul_kernels(op.node.dtype()))};
}

// The axes within a window must be rows, and those that count the windows, columns.
bool can_absorb(const NodeData& contract, const NodeData& fold) {
  const auto [a, b, result] = labels_of(contract);
  const Ints& axes = fold.get<Ints>("axes");
  const Ints taps = part_of(result, result.size() - axes.size());
  if (taps.empty()) return false;
  const bool in_first = index_of(a, taps[0]) >= 0;
  const Ints &rows = in_first ? a : b, &columns = in_first ? b : a;
  for (size_t i = 0; i < taps.size(); ++i) {
    if (index_of(columns, taps[i]) >= 0 || index_of(rows, result[axes[i]]) >= 0) return false;
  }
  return true;
}

Array lower_folded_contract(const Lowered& op, const NodeData& fold) {
  const Ints sizes = fold.shape().sizes();
  const Array y = op.program.temporary(fold.dtype(), sizes, batch_innermost(std::ssize(sizes)));
  const Array c = y.with(fold.op->placements(fold, y.layout)[0]);
  const Ints& window = fold.get<Ints>("sizes");
  emit_zeros(op.program, y);
  emit_contraction(
      op,
      plan_contraction(labels_of(op.node), op.x[0].layout, op.x[1].layout,
                       find_matmul_kernels(y.dtype), c.layout, static_cast<int>(window.size())),
      c, product(window));
  return y;
}

Ints batch_innermost(int64_t rank) { return joined(count_up(1, rank), {0}); }

}  // namespace lazygrad::cpu
