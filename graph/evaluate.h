// The plain evaluator: one reference kernel after another.
#pragma once

#include "lazygrad/graph/op.h"

namespace lazygrad {

bool has_reference_kernel(const Op& op);
bool is_given(
    const NodeData& node);  // A leaf whose value comes from outside: a parameter, an input...

// Computes one primitive in f64 or i64, and rounds each result once.
absl::StatusOr<std::vector<Tensor>> evaluate(const NodeData& node,
                                             std::span<const Tensor> operands);

// Computes a region made of primitives.
absl::StatusOr<std::vector<Tensor>> evaluate(const Region& region,
                                             std::span<const Tensor> arguments);

// `cause`, as a failure of that node.
absl::Status run_error(const NodeData& node, const absl::Status& cause);

// "[3,1]": where element `flat` of a row-major array is, for messages.
std::string position_of(int64_t flat, const Shape& shape);

}  // namespace lazygrad
