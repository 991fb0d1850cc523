// Vector math. Highway compiles this once for each target.
//
// In f32, exp and expm1 are within 2 ULP, sigmoid within 4, and tanh and erf within 8; they are
// minimax fits. log1p is within 4. Everything else is SLEEF's, within 3.5 ULP, in the variants
// whose result in one lane does not depend on the others. All follow C at NaN and infinity.
#if defined(LAZYGRAD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAZYGRAD_MATH_INL_H
#undef LAZYGRAD_MATH_INL_H
#else
#define LAZYGRAD_MATH_INL_H
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace lazygrad::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Doubles = hn::Vec<hn::ScalableTag<double>>;

// sleef.h declares a target's functions only if the whole file is compiled for that target.
#undef LAZYGRAD_SLEEF_NAMES
#if HWY_TARGET == HWY_AVX3
#define LAZYGRAD_SLEEF_NAMES(apply, f, ulp) \
  apply(f, Sleef_finz_##f##f16_##ulp##avx512f, Sleef_finz_##f##d8_##ulp##avx512f)
#elif HWY_TARGET == HWY_AVX2
#define LAZYGRAD_SLEEF_NAMES(apply, f, ulp) \
  apply(f, Sleef_finz_##f##f8_##ulp##avx2, Sleef_finz_##f##d4_##ulp##avx2)
#elif HWY_TARGET == HWY_NEON
#define LAZYGRAD_SLEEF_NAMES(apply, f, ulp) \
  apply(f, Sleef_finz_##f##f4_##ulp##advsimd, Sleef_finz_##f##d2_##ulp##advsimd)
#else
#define LAZYGRAD_SLEEF_NAMES(apply, f, ulp) \
  apply(f, Sleef_cinz_##f##f4_##ulp##sse2, Sleef_cinz_##f##d2_##ulp##sse2)
#endif

#ifndef LAZYGRAD_SLEEF_UNARY
#define LAZYGRAD_SLEEF_UNARY(f, of_floats, of_doubles)                       \
  extern "C" RawFloats of_floats(RawFloats);                                 \
  extern "C" RawDoubles of_doubles(RawDoubles);                              \
  HWY_INLINE Floats sleef_##f(Floats x) { return Floats{of_floats(x.raw)}; } \
  HWY_INLINE Doubles sleef_##f(Doubles x) { return Doubles{of_doubles(x.raw)}; }
#define LAZYGRAD_SLEEF_BINARY(f, of_floats, of_doubles)                                       \
  extern "C" RawFloats of_floats(RawFloats, RawFloats);                                       \
  extern "C" RawDoubles of_doubles(RawDoubles, RawDoubles);                                   \
  HWY_INLINE Floats sleef_##f(Floats a, Floats b) { return Floats{of_floats(a.raw, b.raw)}; } \
  HWY_INLINE Doubles sleef_##f(Doubles a, Doubles b) { return Doubles{of_doubles(a.raw, b.raw)}; }
#endif

using RawFloats = decltype(Floats::raw);
using RawDoubles = decltype(Doubles::raw);
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, exp, u10)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, expm1, u10)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, log, u35)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, log2, u10)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, log10, u10)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, sin, u35)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, cos, u35)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, tanh, u35)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_UNARY, erf, u10)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_BINARY, atan2, u35)
LAZYGRAD_SLEEF_NAMES(LAZYGRAD_SLEEF_BINARY, pow, u10)

template <class V>
HWY_INLINE V splat(V /*like*/, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

// Coefficients go from the constant term up.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(x, first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(x, first));
  }
}

// These keep a NaN. On x86, Highway's Max and Min give b if either is one; elsewhere they drop it.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  if constexpr (HWY_ARCH_X86)
    return hn::IfThenElse(a == a, hn::Max(a, b), a);  // NOLINT(*-redundant-expression)
  return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
}
template <class V>
HWY_INLINE V minimum(V a, V b) {
  if constexpr (HWY_ARCH_X86)
    return hn::IfThenElse(a == a, hn::Min(a, b), a);  // NOLINT(*-redundant-expression)
  return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b);
}

// x = n ln 2 + r, for the exponentials.
struct Reduced {
  HWY_INLINE explicit Reduced(Floats x) {
    // Adding 1.5 * 2^23 rounds to n, and leaves it in the low bits.
    const Floats rounder = splat(x, 12582912);
    shifted = hn::MulAdd(x, splat(x, 1.4426950408889634), rounder);
    const Floats n = shifted - rounder;
    r = hn::MulAdd(n, splat(x, 2.1219444005469057e-4), hn::MulAdd(n, splat(x, -0.693359375), x));
    tail = polynomial(r, 4.999999341e-01, 1.666652011e-01, 4.166839423e-02, 8.368780547e-03,
                      1.381446666e-03);
  }

  HWY_INLINE Floats times_power(Floats y) const {  // Of 2^n.
    const hn::ScalableTag<int32_t> bits;
    return hn::BitCast(hn::ScalableTag<float>(),
                       hn::BitCast(bits, y) + hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
  }

  Floats shifted, r, tail;  // exp(r) = 1 + r + r^2 tail.
};

HWY_INLINE Doubles exp(Doubles x) { return sleef_exp(x); }
HWY_INLINE Floats exp(Floats x) {
  const Reduced e(x);
  const Floats one = splat(x, 1),
               y = e.times_power(hn::MulAdd(hn::MulAdd(e.tail, e.r, one), e.r, one));
  // Outside these bounds the exponent field would not hold n. Denormal results count as zero.
  const Floats beyond = hn::IfThenZeroElse(x < splat(x, 0), x * splat(x, INFINITY));
  return hn::IfThenElse(hn::And(x > splat(x, -87.33654), x < splat(x, 88.722839)), y, beyond);
}

HWY_INLINE Doubles expm1(Doubles x) { return sleef_expm1(x); }
HWY_INLINE Floats expm1(Floats x) {
  const Reduced e(x);
  const Floats one = splat(x, 1), power = e.times_power(one);
  const Floats near = hn::MulAdd(power, hn::MulAdd(e.tail * e.r, e.r, e.r), power - one);
  return hn::CopySign(hn::IfThenElse(hn::Abs(x) < splat(x, 16), near, exp(x) - one), x);
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return splat(x, 1) / (exp(hn::Neg(x)) + splat(x, 1));
}

// An odd function that reaches 1 at `limit`, from its value at |x|.
HWY_INLINE Floats saturated(Floats x, Floats value, double limit) {
  const Floats one = splat(x, 1);
  return hn::CopySignToAbs(
      hn::IfThenElse(hn::Or(hn::Abs(x) >= splat(x, limit), value > one), one, value), x);
}

HWY_INLINE Doubles tanh(Doubles x) { return sleef_tanh(x); }
HWY_INLINE Floats tanh(Floats x) {
  const Floats t = x * x;
  const Floats p =
      polynomial(t, 1, 1.338102710e-01, 3.495589822e-03, 2.060910859e-05, 1.335469461e-08);
  const Floats q =
      polynomial(t, 1, 4.671434269e-01, 2.587698874e-02, 3.285637522e-04, 7.776572561e-07);
  return saturated(x, hn::Abs(x) * p / q, 9);
}

HWY_INLINE Doubles erf(Doubles x) { return sleef_erf(x); }
HWY_INLINE Floats erf(Floats x) {
  const Floats t = x * x;
  const Floats p = polynomial(t, 1.128379135, 1.897200012e-01, 5.149870097e-02, 3.581174134e-03,
                              2.303822687e-04);
  const Floats q = polynomial(t, 1, 5.014674016e-01, 1.128001051e-01, 1.442670755e-02,
                              1.053824175e-03, 2.315956120e-05, -1.122099973e-07);
  return saturated(x, hn::Abs(x) * p / q, 3.92);
}

// The logarithm of the rounded sum, plus its slope times what the rounding lost.
template <class V>
HWY_INLINE V log1p(V x) {
  const V one = splat(x, 1), sum = x + one, correction = (x - (sum - one)) / sum;
  return hn::IfThenElse(sum == one, x,
                        sleef_log(sum) + hn::IfThenElseZero(hn::IsFinite(correction), correction));
}

}  // namespace lazygrad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
