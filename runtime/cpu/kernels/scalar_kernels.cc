// Instructions as plain loops, for what is rarely hot: integers, booleans, casts and rare
// functions. The compiler turns most of them into vectors.
#include <algorithm>
#include <cstring>

#include "lazygrad/graph/element.h"
#include "lazygrad/ops/scalar.h"
#include "lazygrad/runtime/cpu/kernels/kernels.h"
#include "lazygrad/runtime/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/scalar_kernels.cc"
#include "hwy/foreach_target.h"  // Includes this file again for each target.

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace lazygrad::cpu::HWY_NAMESPACE {
namespace {

// Padding holds any bytes, which a bool may not.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <auto f, class Out, class... In, size_t... i>
[[gnu::always_inline]] inline void map_blocks(const Instruction& code, std::byte* const* bases,
                                              std::index_sequence<i...>) {
  const Instruction own = code;  // Stores of bytes could change anything else.
  for (int64_t row = 0; row < own.rows; ++row) {
    const std::byte* in[] = {own.in[i].at(bases) + row * own.in[i].row...};
    std::byte* out = own.out.at(bases) + row * own.out.row;
    for (int64_t left = own.columns; left > 0;
         --left, out += sizeof(Out) * kBlock, ((in[i] += own.in[i].step), ...)) {
      Out values[kBlock];
#pragma GCC unroll 1
      for (int j = 0; j < kBlock; ++j)
        values[j] = static_cast<Out>(f(reinterpret_cast<const In*>(in[i])[j]...));
      std::memcpy(out, values, sizeof(values));
    }
  }
}

template <auto f, class Out, class... In>
[[gnu::flatten]] void map(const Instruction& code, std::byte* const* bases) {
  map_blocks<f, Out, In...>(code, bases, std::index_sequence_for<In...>());
}

template <auto f, class T>
void reduce(const Instruction& code, std::byte* const* bases) {
  const auto* in = reinterpret_cast<const T*>(code.in[0].at(bases));
  auto* out = reinterpret_cast<T*>(code.out.at(bases));
  const int64_t rows = code.rows, columns = code.columns;
  for (int64_t outer = 0; outer < code.outer; ++outer, in += rows * columns) {
    for (int64_t column = 0; column < columns; ++column) {
      T total = in[column];
      for (int64_t row = 1; row < rows; ++row) total = f(total, in[row * columns + column]);
      *out++ = total;
    }
  }
}

template <class T>
void copy(const Instruction& code, std::byte* const* bases) {
  const Stream from = code.in[0], to = code.out;
  const std::byte* const source = from.at(bases);
  std::byte* const target = to.at(bases);
  const int64_t rows = code.rows, columns = code.columns;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* in = source + row * from.row;
    std::byte* out = target + row * to.row;
    if (from.step == sizeof(T) && to.step == sizeof(T) && columns > 4) {
      std::memmove(out, in, columns * sizeof(T));
    } else if (sizeof(T) == 1 && from.step == 0 && to.step == 1 && columns > 4) {
      std::fill_n(out, columns, *in);
    } else {
      for (int64_t j = columns; j > 0; --j, in += from.step, out += to.step)
        std::memcpy(out, in, sizeof(T));
    }
  }
}

template <class To, class From>
Stored<To> convert_stored(From x) {
  // The same in a form that the compiler can run in vectors. NaN fails the first comparison.
  if constexpr (std::is_same_v<To, uint8_t> && std::is_floating_point_v<From>)
    return static_cast<int32_t>(std::min<From>(std::max<From>(0, x), 255));
  return convert<To>(x);
}

constexpr auto kAdd = [](auto a, auto b) { return a + b; };
constexpr auto kMultiply = [](auto a, auto b) { return a * b; };
constexpr auto kMaximum = [](auto a, auto b) { return scalar::maximum(a, b); };
constexpr auto kMinimum = [](auto a, auto b) { return scalar::minimum(a, b); };

template <class T>
InstructionKernel find_for_integers(std::string_view name) {
  if (name == "add") return map<kAdd, T, T, T>;
  if (name == "subtract") return map<[](T a, T b) { return a - b; }, T, T, T>;
  if (name == "multiply") return map<kMultiply, T, T, T>;
  if (name == "negative") return map<[](T a) { return -a; }, T, T>;
  if (name == "abs") return map<scalar::abs<T>, T, T>;
  if (name == "pow") return map<scalar::pow<T>, T, T, T>;
  if (name == "maximum") return map<kMaximum, T, T, T>;
  if (name == "minimum") return map<kMinimum, T, T, T>;
  if (name == "reduce_max") return reduce<kMaximum, T>;
  if (name == "reduce_min") return reduce<kMinimum, T>;
  if constexpr (std::is_same_v<T, int64_t>) {
    if (name == "reduce_sum") return reduce<kAdd, T>;
    if (name == "reduce_prod") return reduce<kMultiply, T>;
  }
  return nullptr;
}

template <class T>
InstructionKernel find_for_numbers(std::string_view name) {
  if (name == "equal") return map<[](T a, T b) { return a == b; }, uint8_t, T, T>;
  if (name == "less") return map<[](T a, T b) { return a < b; }, uint8_t, T, T>;
  if (name == "less_equal") return map<[](T a, T b) { return a <= b; }, uint8_t, T, T>;
  if (name == "floor_divide") return map<scalar::floor_divide<T>, T, T, T>;
  if (name == "remainder") return map<scalar::remainder<T>, T, T, T>;
  if constexpr (std::is_integral_v<T>) return find_for_integers<T>(name);
  return nullptr;
}

InstructionKernel find_plain_loop(std::string_view name, DType dtype) {
  if (name == "copy")
    return visit_width(dtype, []<class T>(T) -> InstructionKernel { return copy<T>; });
  if (name == "where") {
    return visit_width(dtype, []<class T>(T) -> InstructionKernel {
      return map<[](uint8_t condition, T a, T b) { return condition != 0 ? a : b; }, T, uint8_t, T,
                 T>;
    });
  }
  return visit_dtype(dtype, [&]<class T>(T) -> InstructionKernel {
    if constexpr (kIsHalf<T>) {
      return nullptr;
    } else {
      return find_for_numbers<Stored<T>>(name);
    }
  });
}

InstructionKernel find_conversion(DType from, DType to) {
  return visit_dtype(from, [=]<class From>(From) {
    return visit_dtype(to, []<class To>(To) -> InstructionKernel {
      return map<convert_stored<To, Stored<From>>, Stored<To>, Stored<From>>;
    });
  });
}

}  // namespace
}  // namespace lazygrad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazygrad::cpu {

HWY_EXPORT(find_plain_loop);
HWY_EXPORT(find_conversion);

InstructionKernel find_scalar_kernel(std::string_view name, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_plain_loop)(name, dtype);
}

InstructionKernel find_cast(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(find_conversion)(from, to);
}

}  // namespace lazygrad::cpu
#endif
