// The instructions of fused loops, on f32 and f64.
#include <cmath>
#include <utility>

#include "lazygrad/runtime/cpu/kernels/kernels.h"
#include "lazygrad/runtime/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/vector_kernels.cc"
#include "hwy/foreach_target.h"  // Includes this file again for each target.

#include "hwy/highway.h"
#include "lazygrad/runtime/cpu/kernels/math-inl.h"
#include "lazygrad/runtime/cpu/kernels/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazygrad::cpu::HWY_NAMESPACE {
namespace {

LAZYGRAD_FUNCTOR(Subtract, (V a, V b), a - b);
LAZYGRAD_FUNCTOR(Multiply, (V a, V b), a* b);
LAZYGRAD_FUNCTOR(Divide, (V a, V b), a / b);
LAZYGRAD_FUNCTOR(Maximum, (V a, V b), maximum(a, b));
LAZYGRAD_FUNCTOR(Minimum, (V a, V b), minimum(a, b));
LAZYGRAD_FUNCTOR(Pow, (V a, V b), sleef_pow(a, b));
LAZYGRAD_FUNCTOR(Atan2, (V a, V b), sleef_atan2(a, b));
LAZYGRAD_FUNCTOR(Negative, (V x), hn::Neg(x));
LAZYGRAD_FUNCTOR(Abs, (V x), hn::Abs(x));
LAZYGRAD_FUNCTOR(Floor, (V x), hn::CopySign(hn::Floor(x), x));
LAZYGRAD_FUNCTOR(Round, (V x), hn::CopySign(hn::Round(x), x));
LAZYGRAD_FUNCTOR(Sqrt, (V x), hn::Sqrt(x));
LAZYGRAD_FUNCTOR(Exp, (V x), exp(x));
LAZYGRAD_FUNCTOR(Expm1, (V x), expm1(x));
LAZYGRAD_FUNCTOR(Log, (V x), sleef_log(x));
LAZYGRAD_FUNCTOR(Log1p, (V x), log1p(x));
LAZYGRAD_FUNCTOR(Log2, (V x), sleef_log2(x));
LAZYGRAD_FUNCTOR(Log10, (V x), sleef_log10(x));
LAZYGRAD_FUNCTOR(Sin, (V x), sleef_sin(x));
LAZYGRAD_FUNCTOR(Cos, (V x), sleef_cos(x));
LAZYGRAD_FUNCTOR(Tanh, (V x), tanh(x));
LAZYGRAD_FUNCTOR(Sigmoid, (V x), sigmoid(x));
LAZYGRAD_FUNCTOR(Erf, (V x), erf(x));
LAZYGRAD_FUNCTOR(WhereEqual, (V a, V b, V c, V d), hn::IfThenElse(a == b, c, d));
LAZYGRAD_FUNCTOR(WhereLess, (V a, V b, V c, V d), hn::IfThenElse(a < b, c, d));
LAZYGRAD_FUNCTOR(WhereLessEqual, (V a, V b, V c, V d), hn::IfThenElse(a <= b, c, d));

// The nearest bf16, ties to even, in the upper half of each lane.
HWY_INLINE auto rounded_to_bf16(Floats x) {
  const hn::ScalableTag<uint32_t> d;
  const auto bits = hn::BitCast(d, x), is_odd = hn::ShiftRight<16>(bits) & hn::Set(d, 1);
  return hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(x)), hn::Set(d, 0x7FC00000),
                        (bits + is_odd + hn::Set(d, 0x7FFF)) & hn::Set(d, 0xFFFF0000));
}
LAZYGRAD_FUNCTOR(Pair, (V a, V b),
                 hn::BitCast(hn::DFromV<V>(),
                             hn::ShiftRight<16>(rounded_to_bf16(a)) | rounded_to_bf16(b)));

// Two ops in one pass, each rounded as if alone.
template <class Outer, class Inner>
LAZYGRAD_FUNCTOR(OnLeft, (V a, V b, V c), Outer()(Inner()(a, b), c));
template <class Outer, class Inner>
LAZYGRAD_FUNCTOR(OnRight, (V a, V b, V c), Outer()(c, Inner()(a, b)));
LAZYGRAD_FUNCTOR(ScaleAbout, (V x, V centre, V scale, V shift), (x - centre) * scale + shift);
LAZYGRAD_FUNCTOR(AddProducts, (V a, V b, V c, V d), a* b + c * d);

template <class T, class F, size_t... i>
HWY_INLINE void map_blocks(const Instruction& code, std::byte* const* bases,
                           std::index_sequence<i...>) {
  const hn::ScalableTag<T> d;
  const int64_t rows = code.rows, columns = code.columns, out_row = code.out.row;
  const int64_t step[] = {code.in[i].step...}, next_row[] = {code.in[i].row - columns * step[i]...};
  const std::byte* in[] = {code.in[i].at(bases)...};
  std::byte* row = code.out.at(bases);
  const std::byte* ahead = code.ahead.at(bases);
  const int64_t ahead_step = code.ahead.step;
  for (int64_t left = rows; left > 0; --left, row += out_row, ((in[i] += next_row[i]), ...)) {
    T* out = reinterpret_cast<T*>(row);
    for (const T* end = out + columns * kBlock; out != end;
         out += kBlock, ((in[i] += step[i]), ...)) {
      __builtin_prefetch(ahead, 0, 2);
      ahead += ahead_step;
      hn::Vec<decltype(d)> values[kBlock / kLanes<T>];
      for (int64_t j = 0; j < kBlock / kLanes<T>; ++j) {
        values[j] = F()(hn::LoadU(d, reinterpret_cast<const T*>(in[i]) + j * kLanes<T>)...);
      }
      for (int64_t j = 0; j < kBlock / kLanes<T>; ++j)
        hn::StoreU(values[j], d, out + j * kLanes<T>);
    }
  }
}

template <class T, class F, size_t operands>
void map(const Instruction& code, std::byte* const* bases) {
  map_blocks<T, F>(code, bases, std::make_index_sequence<operands>());
}

void select_floats(const Instruction& code, std::byte* const* bases) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> wide;
  const hn::Rebind<uint8_t, decltype(d)> narrow;
  const Stream out = code.out, condition = code.in[0], a = code.in[1], b = code.in[2];
  for (int64_t row = 0, rows = code.rows, columns = code.columns; row < rows; ++row) {
    const auto* flags = reinterpret_cast<const uint8_t*>(condition.at(bases) + row * condition.row);
    const std::byte *first = a.at(bases) + row * a.row, *second = b.at(bases) + row * b.row;
    auto* to = reinterpret_cast<float*>(out.at(bases) + row * out.row);
    for (int64_t block = 0; block < columns;
         ++block, flags += condition.step, first += a.step, second += b.step, to += kBlock) {
      for (int64_t j = 0; j < kBlock; j += kLanes<float>) {
        const auto is_false =
            hn::RebindMask(d, hn::PromoteTo(wide, hn::LoadU(narrow, flags + j)) == hn::Zero(wide));
        hn::StoreU(
            hn::IfThenElse(is_false, hn::LoadU(d, reinterpret_cast<const float*>(second) + j),
                           hn::LoadU(d, reinterpret_cast<const float*>(first) + j)),
            d, to + j);
      }
    }
  }
}

// What a reduction reads: an array, or the products of two.
template <class T, bool are_products = false>
struct Terms {
  template <class D>
  HWY_INLINE hn::Vec<D> at(D d, int64_t i) const {
    return are_products ? hn::LoadU(d, a + i) * hn::LoadU(d, b + i) : hn::LoadU(d, a + i);
  }
  Terms from(int64_t i) const { return {a + i, are_products ? b + i : nullptr}; }

  const T *a, *b = nullptr;
};

// Folds `count` vectors down some rows.
template <int count, class Op, class D, class In, class T>
HWY_INLINE void fold_down(D d, In in, int64_t rows, int64_t stride, T* out) {
  constexpr int64_t lanes = hn::MaxLanes(D());
  hn::Vec<D> totals[count];
  for (int v = 0; v < count; ++v) totals[v] = in.at(d, v * lanes);
  for (int64_t row = 1; row < rows; ++row) {
    for (int v = 0; v < count; ++v) totals[v] = Op()(totals[v], in.at(d, row * stride + v * lanes));
  }
  for (int v = 0; v < count; ++v) hn::StoreU(totals[v], d, out + v * lanes);
}

template <class Op, class D, class In, class T>
void reduce_columns(D d, In in, int64_t rows, int64_t columns, T* out) {
  constexpr int64_t lanes = hn::MaxLanes(D());
  if constexpr (lanes > 1) {
    if (columns < lanes) return reduce_columns<Op>(hn::Half<D>(), in, rows, columns, out);
  }
  int64_t j = 0;
  for (; j + 8 * lanes <= columns; j += 8 * lanes)
    fold_down<8, Op>(d, in.from(j), rows, columns, out + j);
  for (; j + 4 * lanes <= columns; j += 4 * lanes)
    fold_down<4, Op>(d, in.from(j), rows, columns, out + j);
  for (; j < columns; j += lanes) {
    const int64_t first = HWY_MIN(j, columns - lanes);
    fold_down<1, Op>(d, in.from(first), rows, columns, out + first);
  }
}

// Rows that are shorter than a vector go several as one.
template <class Op, class D, class In, class T>
void reduce_narrow_columns(D d, In in, int64_t rows, int64_t columns, T* out) {
  constexpr int64_t lanes = hn::MaxLanes(D());
  T partial[2 * lanes * lanes];
  const int64_t rest = rows % lanes;
  reduce_columns<Op>(d, in, rows / lanes, lanes * columns, partial);
  reduce_columns<Op>(d, in.from((rows - rest) * columns), 1, rest * columns,
                     partial + lanes * columns);
  reduce_columns<Op>(d, Terms<T>{partial}, lanes + rest, columns, out);
}

// Several rows at a time, which hides each one's latency. `out` has room for whole blocks.
template <class Op, class D, class In, class T>
void reduce_rows(D d, In in, int64_t rows, int64_t length, T neutral, T* out) {
  constexpr int64_t lanes = hn::MaxLanes(D()), together = kNarrow<T>;
  if (length < lanes) {
    if constexpr (lanes > together) {
      reduce_rows<Op>(hn::Half<D>(), in, rows, length, neutral, out);
    } else {
      for (int64_t i = 0; i < rows; ++i)
        fold_down<1, Op>(hn::CappedTag<T, 1>(), in.from(i * length), length, 1, out + i);
    }
    return;
  }
  const auto is_counted_already = hn::FirstN(d, lanes - length % lanes);
  for (int64_t first = 0; first < rows; first += together) {
    In row[together];
    hn::Vec<D> totals[together];
    for (int i = 0; i < together; ++i) {
      row[i] = in.from(HWY_MIN(first + i, rows - 1) * length);
      totals[i] = row[i].at(d, 0);
    }
    for (int64_t j = lanes; j + lanes <= length; j += lanes) {
      for (int i = 0; i < together; ++i) totals[i] = Op()(totals[i], row[i].at(d, j));
    }
    for (int i = 0; i < together && length % lanes != 0; ++i) {
      totals[i] = Op()(totals[i], hn::IfThenElse(is_counted_already, hn::Set(d, neutral),
                                                 row[i].at(d, length - lanes)));
    }
    hn::StoreU(fold_each(Op(), totals), hn::Full128<T>(), out + first);
  }
}

template <class T, class Op>
constexpr T neutral_of() {
  if (std::is_same_v<Op, Add>) return -T{0};
  if (std::is_same_v<Op, Multiply>) return 1;
  return std::is_same_v<Op, Maximum> ? -INFINITY : INFINITY;
}

template <class T, class Op, bool of_products = false>
void reduce(const Instruction& code, std::byte* const* bases) {
  const hn::ScalableTag<T> d;
  const Terms<T, of_products> in{reinterpret_cast<const T*>(code.in[0].at(bases)),
                                 reinterpret_cast<const T*>(code.in[1].at(bases))};
  auto* out = reinterpret_cast<T*>(code.out.at(bases));
  const int64_t rows = code.rows, columns = code.columns;
  constexpr int64_t strands = 4 * kLanes<T>;
  if (columns == 1 && code.outer == 1 && rows % strands == 0) {  // One long row, as several.
    T partial[strands];
    fold_down<4, Op>(d, in, rows / strands, strands, partial);
    reduce_rows<Op>(d, Terms<T>{partial}, 1, strands, neutral_of<T, Op>(), out);
  } else if (columns == 1) {
    reduce_rows<Op>(d, in, code.outer, rows, neutral_of<T, Op>(), out);
  } else {
    const bool is_narrow = columns < kLanes<T> && rows >= strands;
    for (int64_t i = 0; i < code.outer; ++i, out += columns) {
      const auto part = in.from(i * rows * columns);
      is_narrow ? reduce_narrow_columns<Op>(d, part, rows, columns, out)
                : reduce_columns<Op>(d, part, rows, columns, out);
    }
  }
}

template <class T>
void copy(const Instruction& code, std::byte* const* bases) {
  constexpr int64_t size = sizeof(T);
  const Stream &in = code.in[0], &out = code.out;
  copy_strided(reinterpret_cast<const T*>(in.at(bases)), in.row / size, in.step / size,
               reinterpret_cast<T*>(out.at(bases)), out.row / size, out.step / size, code.rows,
               code.columns);
}

template <class T>
InstructionKernel find_for_type(std::string_view name) {
  static constexpr std::pair<std::string_view, InstructionKernel> kKernels[] = {
      {"copy", copy<T>},
      {"add", map<T, Add, 2>},
      {"subtract", map<T, Subtract, 2>},
      {"multiply", map<T, Multiply, 2>},
      {"divide", map<T, Divide, 2>},
      {"maximum", map<T, Maximum, 2>},
      {"minimum", map<T, Minimum, 2>},
      {"pow", map<T, Pow, 2>},
      {"atan2", map<T, Atan2, 2>},
      {"negative", map<T, Negative, 1>},
      {"abs", map<T, Abs, 1>},
      {"floor", map<T, Floor, 1>},
      {"round", map<T, Round, 1>},
      {"sqrt", map<T, Sqrt, 1>},
      {"exp", map<T, Exp, 1>},
      {"expm1", map<T, Expm1, 1>},
      {"log", map<T, Log, 1>},
      {"log1p", map<T, Log1p, 1>},
      {"log2", map<T, Log2, 1>},
      {"log10", map<T, Log10, 1>},
      {"sin", map<T, Sin, 1>},
      {"cos", map<T, Cos, 1>},
      {"tanh", map<T, Tanh, 1>},
      {"sigmoid", map<T, Sigmoid, 1>},
      {"erf", map<T, Erf, 1>},
      {"where(equal)", map<T, WhereEqual, 4>},
      {"where(less)", map<T, WhereLess, 4>},
      {"where(less_equal)", map<T, WhereLessEqual, 4>},
      {"add(add)", map<T, OnLeft<Add, Add>, 3>},
      {"add(subtract)", map<T, OnLeft<Add, Subtract>, 3>},
      {"add(multiply)", map<T, OnLeft<Add, Multiply>, 3>},
      {"multiply(add)", map<T, OnLeft<Multiply, Add>, 3>},
      {"multiply(subtract)", map<T, OnLeft<Multiply, Subtract>, 3>},
      {"multiply(multiply)", map<T, OnLeft<Multiply, Multiply>, 3>},
      {"subtract(subtract)", map<T, OnLeft<Subtract, Subtract>, 3>},
      {"subtract(multiply)", map<T, OnLeft<Subtract, Multiply>, 3>},
      {"subtract(,multiply)", map<T, OnRight<Subtract, Multiply>, 3>},
      {"add(multiply(subtract))", map<T, ScaleAbout, 4>},
      {"add(multiply,multiply)", map<T, AddProducts, 4>},
      {"reduce_sum", reduce<T, Add>},
      {"reduce_sum(multiply)", reduce<T, Add, true>},
      {"reduce_prod", reduce<T, Multiply>},
      {"reduce_max", reduce<T, Maximum>},
      {"reduce_min", reduce<T, Minimum>},
  };

  for (const auto& [known, kernel] : kKernels) {
    if (known == name) return kernel;
  }
  return nullptr;
}

InstructionKernel find_for_target(std::string_view name, bool is_double) {
  if (name == "where" && !is_double) return select_floats;
  if (name == "pair") return map<float, Pair, 2>;
  return is_double ? find_for_type<double>(name) : find_for_type<float>(name);
}

}  // namespace
}  // namespace lazygrad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazygrad::cpu {

HWY_EXPORT(find_for_target);

InstructionKernel find_vector_kernel(std::string_view name, DType dtype) {
  const bool only_moves = name == "copy" && size_of(dtype) >= 4;  // Any bits survive as a float's.
  if (dtype != DType::f32 && dtype != DType::f64 && !only_moves) return nullptr;
  return HWY_DYNAMIC_DISPATCH(find_for_target)(name, size_of(dtype) == 8);
}

}  // namespace lazygrad::cpu
#endif
