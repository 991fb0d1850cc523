// The plain evaluator: one reference kernel after another.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

bool has_reference_kernel(const Op& op);
// A leaf whose value comes from outside, such as a parameter or an input.
bool is_given(const NodeData& node);
bool is_leaf(const NodeData& node);  // That, or a constant.

// Computes one primitive in f64 or i64, and rounds each result once.
absl::StatusOr<std::vector<Tensor>> evaluate(const NodeData& node,
                                             std::span<const Tensor> operands);

// Computes a region made of primitives.
absl::StatusOr<std::vector<Tensor>> evaluate(const Region& region,
                                             std::span<const Tensor> arguments);

// "[3,1]": where element `flat` of a row-major array is, for messages.
std::string position_of(int64_t flat, const Shape& shape);

}  // namespace lazygrad
