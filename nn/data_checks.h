// Whether data suits an input.
#pragma once

#include "absl/status/statusor.h"
#include "lazygrad/graph/node.h"
#include "lazygrad/graph/tensor.h"

namespace lazygrad::nn {

// `data` in the shape of `input`, where that takes no guess: rows may be flattened or unflattened,
// and axes of size 1 added or dropped. Also checks that it converts to the input's dtype.
absl::StatusOr<Tensor> shaped_for(const Node& input, const Tensor& data);

absl::Status check_has_no_nan(const Tensor& data);
bool is_all_finite(const Tensor& data);

}  // namespace lazygrad::nn
