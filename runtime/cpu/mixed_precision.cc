// The bf16 instructions multiply two pairs of values and add both products to an f32. Any pairs
// will do, so each element of a summed axis's first half shares 32 bits with its match in the
// second. The product is then planned and run as one of f32, at half the depth.
#include "lazygrad/ops/internal.h"
#include "lazygrad/runtime/cpu/steps.h"

namespace lazygrad::cpu {
namespace {

constexpr int64_t kLeastUses = 32;  // Of each element, for rounding it to pay.

Array paired_along(ProgramBuilder& program, const Array& x, int64_t axis) {
  Layout low = x.layout;
  low.sizes[axis] /= 2;
  Layout high = low;
  high.offset += low.sizes[axis] * low.strides[axis];
  Array pairs = program.temporary(x.dtype, low.sizes, memory_order(low));
  emit_map(program, "pair", x.with(low), x.with(high), pairs);
  return pairs;
}

}  // namespace

std::optional<Lowered> on_bf16_pairs(const Lowered& op) {
  if (!op.program.options.mixed_precision || op.node.dtype() != DType::f32 ||
      find_pair_kernels() == nullptr)
    return std::nullopt;
  const auto [a, b, result] = labels_of(op.node);
  int64_t depth = 1, paired_axis = -1;
  for (int64_t axis = 0; axis < std::ssize(a); ++axis) {
    if (index_of(result, a[axis]) >= 0) continue;
    depth *= op.x[0].layout.sizes[axis];
    if (paired_axis < 0 && op.x[0].layout.sizes[axis] % 2 == 0) paired_axis = axis;
  }
  const int64_t largest = std::max(op.x[0].layout.count(), op.x[1].layout.count());
  const bool has_windows =
      std::ranges::any_of(op.node.operands, [](const Value& x) { return x.node->is("windows"); });
  if (paired_axis < 0 || has_windows ||
      op.node.shape().count().size() * depth < kLeastUses * largest)
    return std::nullopt;
  Lowered paired = op;
  paired.x[0] = paired_along(op.program, op.x[0], paired_axis);
  paired.x[1] = paired_along(op.program, op.x[1], index_of(b, a[paired_axis]));
  return paired;
}

}  // namespace lazygrad::cpu
