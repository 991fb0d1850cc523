// What the binary tensor formats share.
#pragma once

#include <string_view>

#include "lazygrad/graph/op.h"

namespace lazygrad {

struct RawOptions {
  bool big_endian = false;
  std::shared_ptr<const void> owner = {};  // If set, the tensor shares the bytes where it can.
};

// Checks that `bytes` are exactly one row-major array of that type.
absl::StatusOr<Tensor> tensor_from_bytes(const Type& type, std::string_view bytes,
                                         const RawOptions& options = {});

// An integer type that is no dtype, such as 16 bits or unsigned, as the next wider dtype.
absl::StatusOr<Tensor> integers_from_bytes(int64_t width, bool is_signed, const Shape& shape,
                                           std::string_view bytes, const RawOptions& options);

std::string_view bytes_of(const Tensor& dense);
void swap_bytes(const Tensor& dense);

}  // namespace lazygrad
