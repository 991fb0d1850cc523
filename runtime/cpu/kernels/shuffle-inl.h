// Moving elements between lanes, at any vector width. Highway compiles this once for each target.
#if defined(LAZYGRAD_SHUFFLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAZYGRAD_SHUFFLE_INL_H
#undef LAZYGRAD_SHUFFLE_INL_H
#else
#define LAZYGRAD_SHUFFLE_INL_H
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace lazygrad::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
template <class T>
inline constexpr int64_t kNarrow = 16 / sizeof(T);  // The lanes of 128 bits, which shuffle cheaply.

// Transposes the square that kNarrow vectors make in each 128 bits.
template <class D>
HWY_INLINE void transpose_squares(D d, hn::Vec<D>* v) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    const auto low = hn::InterleaveLower(d, v[0], v[1]);
    v[1] = hn::InterleaveUpper(d, v[0], v[1]);
    v[0] = low;
  } else {
    const auto a = hn::InterleaveLower(d, v[0], v[2]), b = hn::InterleaveUpper(d, v[0], v[2]);
    const auto c = hn::InterleaveLower(d, v[1], v[3]), e = hn::InterleaveUpper(d, v[1], v[3]);
    v[0] = hn::InterleaveLower(d, a, c);
    v[1] = hn::InterleaveUpper(d, a, c);
    v[2] = hn::InterleaveLower(d, b, e);
    v[3] = hn::InterleaveUpper(d, b, e);
  }
}

// A vector whose 128-bit parts are `stride` elements apart in memory.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_parts(D d, const T* from, int64_t stride) {
  constexpr int64_t parts = hn::MaxLanes(D()) / kNarrow<T>;
  if constexpr (parts == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_parts(half, from + parts / 2 * stride, stride),
                       load_parts(half, from, stride));
  }
}

// out[i * out_row + j] = in[j * in_column + i].
template <class T, class D = hn::ScalableTag<T>>
void copy_transposed(const T* in, int64_t in_column, T* out, int64_t out_row, int64_t rows,
                     int64_t columns) {
  const D d;
  constexpr int64_t lanes = hn::MaxLanes(D()), side = kNarrow<T>;
  if (columns < lanes || rows < side) {
    if constexpr (lanes > side) {
      if (rows >= side)
        return copy_transposed<T, hn::Half<D>>(in, in_column, out, out_row, rows, columns);
    }
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) out[i * out_row + j] = in[j * in_column + i];
    }
    return;
  }
  // The last step of each loop goes back over some elements rather than past the end.
  for (int64_t column = 0; column < columns; column += lanes) {
    const int64_t j = HWY_MIN(column, columns - lanes);
    for (int64_t row = 0; row < rows; row += side) {
      const int64_t i = HWY_MIN(row, rows - side);
      hn::Vec<D> v[side];
      for (int s = 0; s < side; ++s)
        v[s] = load_parts(d, in + (j + s) * in_column + i, side * in_column);
      transpose_squares(d, v);
      for (int s = 0; s < side; ++s) hn::StoreU(v[s], d, out + (i + s) * out_row + j);
    }
  }
}

// Rows that are contiguous or one repeated value, into contiguous rows.
template <class T, class D = hn::ScalableTag<T>>
void copy_rows(const T* in, int64_t in_row, bool repeats, T* out, int64_t out_row, int64_t rows,
               int64_t columns) {
  const D d;
  constexpr int64_t lanes = hn::MaxLanes(D());
  if constexpr (lanes > 1) {
    if (columns < lanes)
      return copy_rows<T, hn::Half<D>>(in, in_row, repeats, out, out_row, rows, columns);
  }
  const int64_t last = columns - lanes;
  for (; rows > 0; --rows, in += in_row, out += out_row) {
    if (repeats) {
      const auto value = hn::Set(d, *in);
      for (int64_t j = 0; j < last; j += lanes) hn::StoreU(value, d, out + j);
      hn::StoreU(value, d, out + last);
    } else {
      for (int64_t j = 0; j < last; j += lanes) hn::StoreU(hn::LoadU(d, in + j), d, out + j);
      hn::StoreU(hn::LoadU(d, in + last), d, out + last);
    }
  }
}

template <class T>
void copy_strided(const T* in, int64_t in_row, int64_t in_step, T* out, int64_t out_row,
                  int64_t out_step, int64_t rows, int64_t columns) {
  if (out_step == 1 && (in_step == 0 || in_step == 1))
    return copy_rows(in, in_row, in_step == 0, out, out_row, rows, columns);
  if (out_step == 1 && in_row == 1)
    return copy_transposed(in, in_step, out, out_row, rows, columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j)
      out[i * out_row + j * out_step] = in[i * in_row + j * in_step];
  }
}

// Folds a vector in halves, down to 128 bits.
template <class Op, class V>
HWY_INLINE auto fold_to_narrow(Op op, V v) {
  using D = hn::DFromV<V>;
  if constexpr (hn::MaxLanes(D()) == kNarrow<hn::TFromV<V>>) {
    return v;
  } else {
    const hn::Half<D> half;
    return fold_to_narrow(op, op(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// Folds each of kNarrow vectors to one lane of the result.
template <class Op, class V>
HWY_INLINE auto fold_each(Op op, const V* vectors) {
  using T = hn::TFromV<V>;
  const hn::Full128<T> d;
  hn::Vec<decltype(d)> v[kNarrow<T>];
  for (int i = 0; i < kNarrow<T>; ++i) v[i] = fold_to_narrow(op, vectors[i]);
  transpose_squares(d, v);
  if constexpr (sizeof(T) == 8) {
    return op(v[0], v[1]);
  } else {
    return op(op(v[0], v[1]), op(v[2], v[3]));
  }
}

// Lambdas would not be compiled for the target, so functions that are passed around are structs.
#ifndef LAZYGRAD_FUNCTOR
#define LAZYGRAD_FUNCTOR(Name, parameters, result) \
  struct Name {                                    \
    template <class V>                             \
    HWY_INLINE auto operator() parameters const {  \
      return result;                               \
    }                                              \
  }
#endif
LAZYGRAD_FUNCTOR(Add, (V a, V b), a + b);

}  // namespace lazygrad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
