// What elementwise ops mean for one element, where C++'s own operators do not say it.
#pragma once

#include <cmath>
#include <type_traits>

namespace lazygrad::scalar {

// A NaN in either operand comes through.
template <class T>
T maximum(T a, T b) {
  return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}
template <class T>
T minimum(T a, T b) {
  return a < b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

// Whether f64 has the bits to floor a / b and to take that many b from a, exactly. std::fmod is
// many times slower.
template <class T>
bool divides_exactly(T a, T b) {
  return std::is_same_v<T, float> && std::abs(a) < std::abs(b) * (1 << 24) &&
         std::abs(b) < INFINITY;
}

// Has the sign of b. Integer division by zero is refused before it gets here.
template <class T>
T remainder(T a, T b) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (divides_exactly(a, b))
      return std::copysign(static_cast<T>(a - std::floor(double{a} / b) * b), b);
    rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(T{0}, b);
  } else if (b != 0 && !(std::is_signed_v<T> && b == static_cast<T>(-1))) {
    rest = a % b;
  }
  return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}

template <class T>
T floor_divide(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (divides_exactly(a, b)) return static_cast<T>(std::floor(double{a} / b));
    if (b == 0) return a / b;
    const T rest = std::fmod(a, b);
    return std::copysign(std::round((a - rest) / b) - (rest != 0 && (rest > 0) != (b > 0) ? 1 : 0),
                         a / b);
  } else {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -a;
    return a / b - (a % b != 0 && (a > 0) != (b > 0) ? 1 : 0);
  }
}

template <class T>
T pow(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    T result = 1;
    for (; exponent > 0; exponent /= 2, base *= base) {
      if (exponent % 2 != 0) result *= base;
    }
    return result;
  }
}

template <class T>
T abs(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::abs(x);
  } else {
    return x > 0 ? x : -x;
  }
}

}  // namespace lazygrad::scalar
