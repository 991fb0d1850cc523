// The element types of tensors.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

namespace lazygrad {

enum class DType { boolean, u8, i32, i64, f16, bf16, f32, f64 };
inline constexpr int kDTypeCount = 8;

constexpr bool is_float(DType dtype) { return dtype >= DType::f16; }
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
constexpr DType at_least_f32(DType dtype) { return dtype == DType::f64 ? dtype : DType::f32; }
constexpr bool is_integer(DType dtype) { return dtype != DType::boolean && !is_float(dtype); }

int64_t size_of(DType dtype);  // In bytes.
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

// The stored bits of the half types. Convert with Tensor::to and Tensor::to_vector.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class T>
consteval DType dtype_of() {
  using U = std::remove_const_t<T>;
  constexpr bool is_signed_integer = std::is_integral_v<U> && std::is_signed_v<U>;
  if constexpr (std::is_same_v<U, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<U, uint8_t>) {
    return DType::u8;
  } else if constexpr (is_signed_integer && sizeof(U) == 4) {
    return DType::i32;
  } else if constexpr (is_signed_integer && sizeof(U) == 8) {
    return DType::i64;
  } else if constexpr (std::is_same_v<U, Float16>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return DType::bf16;
  } else if constexpr (std::is_same_v<U, float>) {
    return DType::f32;
  } else {
    static_assert(std::is_same_v<U, double>, "not the element type of any dtype");
    return DType::f64;
  }
}

}  // namespace lazygrad
