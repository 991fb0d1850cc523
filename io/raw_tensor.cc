#include "lazygrad/io/raw_tensor.h"

#include <algorithm>

namespace lazygrad {
namespace {

template <class From, class To>
Tensor widen_all(const Tensor& narrow) {
  Tensor wide = Tensor::uninitialized(narrow.shape(), dtype_of<To>());
  if (wide.status().ok())
    std::copy_n(reinterpret_cast<const From*>(narrow.bytes()), narrow.size(),
                wide.data<To>().begin());
  return wide;
}

}  // namespace

std::string_view bytes_of(const Tensor& dense) {
  return {reinterpret_cast<const char*>(dense.bytes()), static_cast<size_t>(dense.byte_size())};
}

void swap_bytes(const Tensor& dense) {
  const int64_t size = size_of(dense.dtype());
  for (int64_t at = 0; at < dense.byte_size(); at += size)
    std::reverse(dense.bytes() + at, dense.bytes() + at + size);
}

absl::StatusOr<Tensor> tensor_from_bytes(const Type& type, std::string_view bytes,
                                         const RawOptions& options) {
  Tensor tensor = Tensor::over(type.shape, type.dtype, bytes.data(), {}, false, options.owner);
  LG_RETURN_IF_ERROR(tensor.status());
  if (tensor.byte_size() != std::ssize(bytes)) {
    return absl::DataLossError(str("shape ", type.shape, " needs ", tensor.byte_size(),
                                   " bytes of data, but there are ", bytes.size()));
  }
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % size_of(type.dtype) == 0;
  const bool swaps = options.big_endian && size_of(type.dtype) > 1;
  if (type.dtype == DType::boolean) {  // Any byte but 0 is true.
    tensor = Tensor::over(type.shape, DType::u8, bytes.data()).to(DType::boolean);
  } else if (options.owner == nullptr || !is_aligned || swaps) {
    tensor = tensor.clone();
  }
  LG_RETURN_IF_ERROR(tensor.status());
  if (swaps) swap_bytes(tensor);
  return tensor;
}

absl::StatusOr<Tensor> integers_from_bytes(int64_t width, bool is_signed, const Shape& shape,
                                           std::string_view bytes, const RawOptions& options) {
  const std::map<int64_t, DType> of_width = {
      {1, DType::u8}, {2, DType::f16}, {4, DType::i32}, {8, DType::i64}};
  if (!of_width.contains(width)) return invalid("integers of ", width, " bytes are not supported");
  LG_ASSIGN_OR_RETURN(Tensor tensor,
                      tensor_from_bytes({of_width.at(width), shape}, bytes, options));
  if (width == 1 && is_signed) tensor = widen_all<int8_t, int32_t>(tensor);
  if (width == 2)
    tensor = is_signed ? widen_all<int16_t, int32_t>(tensor) : widen_all<uint16_t, int32_t>(tensor);
  if (width == 4 && !is_signed) tensor = widen_all<uint32_t, int64_t>(tensor);
  LG_RETURN_IF_ERROR(tensor.status());
  if (width == 8 && !is_signed &&
      std::ranges::any_of(tensor.data<int64_t>(), [](int64_t x) { return x < 0; })) {
    return invalid("an unsigned value is too large for i64");
  }
  return tensor;
}

}  // namespace lazygrad
