// The register-blocked tiles of matrix products.
#include <sys/auxv.h>

#include <utility>

#include "lazygrad/runtime/cpu/kernels/kernels.h"
#include "lazygrad/runtime/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/matmul_kernels.cc"
#include "hwy/foreach_target.h"  // Includes this file again for each target.

#include "hwy/highway.h"
#include "lazygrad/runtime/cpu/kernels/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazygrad::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;

LAZYGRAD_FUNCTOR(MultiplyAdd, (V a, V b, V total), hn::MulAdd(a, b, total));

// Highway 1.0 has no target with the bf16 instructions.
#if HWY_TARGET == HWY_AVX3
bool has_bf16() { return __builtin_cpu_supports("avx512bf16"); }
struct MultiplyAddPairs {
  template <class V>
  HWY_INLINE V operator()(V a, V b, V total) const {
    asm("vdpbf16ps %2, %1, %0" : "+v"(total.raw) : "v"(a.raw), "v"(b.raw));
    return total;
  }
};
#elif HWY_TARGET == HWY_NEON
bool has_bf16() { return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0; }
struct MultiplyAddPairs {
  template <class V>
  HWY_INLINE V operator()(V a, V b, V total) const {
    asm(".arch armv8.2-a+crypto+bf16\nbfdot %0.4s, %1.8h, %2.8h"
        : "+w"(total.raw)
        : "w"(a.raw), "w"(b.raw));
    return total;
  }
};
#endif

// Not inlined, so that the common case keeps its registers.
template <class T>
HWY_NOINLINE void store_narrow(const PanelJob& job, const T* tile, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i, tile += kLanes<T>) {
    T* const c = static_cast<T*>(job.c) + job.c_rows[i];
    const T* const d = job.d != nullptr ? static_cast<const T*>(job.d) + job.d_rows[i] : nullptr;
    for (int64_t j = 0; j < job.columns; ++j)
      c[j] = d != nullptr ? tile[j] + d[j * job.d_step] : tile[j];
  }
}

template <class T, class Step, int rows, int vectors>
struct Tile {
  static constexpr int64_t kWidth = kLanes<T>;
  using D = hn::ScalableTag<T>;

  HWY_INLINE Tile(const PanelJob& job, int64_t first)
      : last(vectors == 1 ? 0 : job.columns - kWidth) {
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
      a[i] = static_cast<const T*>(job.a) + job.a_rows[first + i];
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) totals[i][v] = hn::Zero(D());
    }
  }

  HWY_INLINE int64_t column(int v) const { return v + 1 < vectors ? v * kWidth : last; }

  HWY_INLINE void add_products(int64_t along, const T* from) {
    hn::Vec<D> b[vectors];
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) b[v] = hn::LoadU(D(), from + column(v));
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
      const auto factor = hn::Set(D(), a[i][along]);
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) totals[i][v] = Step()(factor, b[v], totals[i][v]);
    }
  }

  // Row by row, since the rows of c may overlap. `step` is the addend's, or -1 if there is none.
  template <int step>
  HWY_INLINE void store(const PanelJob& job, int64_t first) {
    const auto* const addend = static_cast<const T*>(job.d);
    const int64_t *const d_rows = job.d_rows + first, *const c_rows = job.c_rows + first;
    T* const c = static_cast<T*>(job.c);
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < vectors && step >= 0; ++v)
        totals[i][v] += step == 0 ? hn::Set(D(), addend[d_rows[i]])
                                  : hn::LoadU(D(), addend + d_rows[i] + column(v));
      T* const out = c + c_rows[i];
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) hn::StoreU(totals[i][v], D(), out + column(v));
    }
  }

  int64_t last;  // Where the last vector starts.
  const T* a[rows];
  hn::Vec<D> totals[rows][vectors];
};

template <class T, class Step, int rows, int vectors>
void multiply_panel(const PanelJob& job, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  constexpr int64_t lanes = kLanes<T>;
  for (int64_t first = begin; first < end; first += rows) {
    Tile<T, Step, rows, vectors> tile(job, first);
    const auto* const panel = static_cast<const T*>(job.b);
    // The loop is so tight that reading offsets from lists costs up to a tenth of its speed.
    if (const int64_t a_step = job.a_step, b_step = job.b_step; a_step == 0) {
      const int64_t *const a_depth = job.a_depth + job.depth, *const b_depth =
                                                                  job.b_depth + job.depth;
      int64_t k = -job.depth;
      do tile.add_products(a_depth[k], panel + b_depth[k]);
      while (++k != 0);
    } else {
      const T* from = panel + job.b_depth[0];
      int64_t along = job.a_depth[0];
      const int64_t stop = along + a_step * job.depth;
      if (const int64_t ahead = job.ahead; ahead != 0 && first == 0) {
        for (; along != stop; along += a_step, from += b_step) {
#pragma GCC unroll 8
          for (int line = 0; line < vectors * lanes; line += 64 / sizeof(T))
            __builtin_prefetch(from + ahead + line, 0, 2);
          tile.add_products(along, from);
        }
      } else {
        do {
          tile.add_products(along, from);
          from += b_step;
        } while ((along += a_step) != stop);
      }
    }
    if (vectors == 1 && job.columns < lanes) {
      HWY_ALIGN T narrow[rows * lanes];
#pragma GCC unroll 8
      for (int i = 0; i < rows; ++i) hn::Store(tile.totals[i][0], d, narrow + i * lanes);
      store_narrow(job, narrow, first, first + rows);
    } else if (job.d == nullptr) {
      tile.template store<-1>(job, first);
    } else if (job.d_step == 0) {
      tile.template store<0>(job, first);
    } else {
      tile.template store<1>(job, first);
    }
  }
}

template <class T>
void pack(const PackJob& job) {
  const auto* const b = static_cast<const T*>(job.b);
  auto* const out = static_cast<T*>(job.out);
  const int64_t depth = job.depth, columns = job.columns, stride = job.column_stride,
                width = job.width;
  const int64_t* const offsets = job.b_depth;
  if (const hn::ScalableTag<T> d; stride == 1 && columns == width) {
    for (int64_t k = 0; k < depth; ++k) {
      const T* const row = b + offsets[k];
      for (int64_t j = 0; j < width; j += kLanes<T>)
        hn::Store(hn::LoadU(d, row + j), d, out + k * width + j);
    }
    return;
  }
  for (int64_t k = 0, end = 0; k < depth; k = end) {
    // Each evenly spaced stretch of the depth is one copy.
    const int64_t spacing = k + 1 < depth ? offsets[k + 1] - offsets[k] : 0;
    for (end = job.is_even ? depth : k + 1;
         end < depth && offsets[end] - offsets[end - 1] == spacing;)
      ++end;
    copy_strided(b + offsets[k], spacing, stride, out + k * width, width, 1, end - k, columns);
  }
}

template <class T, class Step, int rows>
HWY_INLINE void multiply_dot_tile(const DotJob& job, int64_t first, int64_t column,
                                  const T* const* b) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  constexpr int64_t lanes = kLanes<T>;
  V totals[rows][kDotColumns];
#pragma GCC unroll 24
  for (int i = 0; i < rows * kDotColumns; ++i)
    totals[i / kDotColumns][i % kDotColumns] = hn::Zero(d);
  for (const Segment* segment = job.segments; segment != job.segments + job.segment_count;
       ++segment) {
    const T* a[rows];
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i)
      a[i] = static_cast<const T*>(job.a) + job.a_rows[first + i] + (segment->a - segment->b);
    const int64_t last = segment->b + segment->length - lanes;
    int64_t k = segment->b;
    for (; k <= last; k += lanes) {
      V left[rows];
#pragma GCC unroll 8
      for (int i = 0; i < rows; ++i) left[i] = hn::LoadU(d, a[i] + k);
#pragma GCC unroll 8
      for (int j = 0; j < kDotColumns; ++j) {
        const V right = hn::LoadU(d, b[j] + k);
#pragma GCC unroll 8
        for (int i = 0; i < rows; ++i) totals[i][j] = Step()(left[i], right, totals[i][j]);
      }
    }
    if (k == last + lanes) continue;
    const auto is_counted_already = hn::FirstN(d, k - last);
#pragma GCC unroll 24
    for (int n = 0; n < rows * kDotColumns; ++n) {
      const int i = n / kDotColumns, j = n % kDotColumns;
      totals[i][j] = hn::IfThenElse(
          is_counted_already, totals[i][j],
          Step()(hn::LoadU(d, a[i] + last), hn::LoadU(d, b[j] + last), totals[i][j]));
    }
  }
  const bool is_whole = job.is_contiguous && column + kDotColumns <= job.columns;
#pragma GCC unroll 8
  for (int i = 0; i < rows; ++i) {
    const hn::Full128<T> narrow;
    T* const c = static_cast<T*>(job.c) + job.c_rows[first + i];
    const T* const addend =
        job.d != nullptr ? static_cast<const T*>(job.d) + job.d_rows[first + i] : nullptr;
    T sums[kDotColumns];
#pragma GCC unroll 2
    for (int j = 0; j < kDotColumns; j += kNarrow<T>) {
      auto sum = fold_each(Add(), &totals[i][j]);
      if (is_whole && addend != nullptr)
        sum += hn::LoadU(narrow, addend + job.d_columns[column] + j);
      hn::StoreU(sum, narrow, (is_whole ? c + job.c_columns[column] : sums) + j);
    }
    for (int64_t j = column; !is_whole && j < HWY_MIN(column + kDotColumns, job.columns); ++j) {
      c[job.c_columns[j]] =
          addend != nullptr ? sums[j - column] + addend[job.d_columns[j]] : sums[j - column];
    }
  }
}

template <class T, class Step, int rows>
void multiply_dots(const DotJob& job, int64_t begin, int64_t end) {
  for (int64_t column = 0; column < job.columns; column += kDotColumns) {
    const T* b[kDotColumns];
#pragma GCC unroll 4
    for (int j = 0; j < kDotColumns; ++j)
      b[j] = static_cast<const T*>(job.b) + job.b_columns[HWY_MIN(column + j, job.columns - 1)];
    for (int64_t first = begin; first < end; first += rows)
      multiply_dot_tile<T, Step, rows>(job, first, column, b);
  }
}

template <class T, class Step, int rows, int vectors>
constexpr void add_tile(MatmulKernels& kernels) {
  // Wide tiles are for few rows, which would otherwise wait on their own sums.
  constexpr bool is_useful = vectors <= 4 || (rows == 1 && vectors == kMaxTileVectors);
  if constexpr (is_useful && (rows == 1 || rows * vectors + vectors + 1 <= kRegisters)) {
    kernels.panel[rows][vectors] = multiply_panel<T, Step, rows, vectors>;
  }
  if constexpr (vectors == 1 && rows <= (kRegisters == 32 ? 4 : 3)) {
    kernels.dot[rows] = multiply_dots<T, Step, rows>;
    kernels.dot_rows = rows;
  }
}

template <class T, class Step, int... i>
constexpr MatmulKernels all_tiles(std::integer_sequence<int, i...>) {
  MatmulKernels kernels{.lanes = kLanes<T>, .pack = pack<T>};
  (add_tile<T, Step, i / kMaxTileVectors + 1, i % kMaxTileVectors + 1>(kernels), ...);
  return kernels;
}

template <class T, class Step = MultiplyAdd>
constexpr MatmulKernels kKernels =
    all_tiles<T, Step>(std::make_integer_sequence<int, kMaxTileRows * kMaxTileVectors>());

const MatmulKernels* find_for_target(bool is_double) {
  return is_double ? &kKernels<double> : &kKernels<float>;
}

const MatmulKernels* find_pairs_for_target() {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
  if (has_bf16()) return &kKernels<float, MultiplyAddPairs>;
#endif
  return nullptr;
}

}  // namespace
}  // namespace lazygrad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazygrad::cpu {

HWY_EXPORT(find_for_target);
HWY_EXPORT(find_pairs_for_target);

const MatmulKernels& find_matmul_kernels(DType dtype) {
  return *HWY_DYNAMIC_DISPATCH(find_for_target)(dtype == DType::f64);
}

const MatmulKernels* find_pair_kernels() { return HWY_DYNAMIC_DISPATCH(find_pairs_for_target)(); }

}  // namespace lazygrad::cpu
#endif
