// Kernels that each run one op whole.
#include <algorithm>

#include "lazygrad/runtime/cpu/kernels/kernels.h"
#include "lazygrad/runtime/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/kernels/op_kernels.cc"
#include "hwy/foreach_target.h"  // Includes this file again for each target.

#include "hwy/highway.h"
#include "lazygrad/runtime/cpu/kernels/shuffle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazygrad::cpu::HWY_NAMESPACE {
namespace {

// Rounds as the op's expansion does.
template <class T, class D = hn::ScalableTag<T>>
void adam(const AdamJob& job, int64_t begin, int64_t end) {
  const D d;
  constexpr int64_t lanes = hn::MaxLanes(D());
  const auto beta1 = hn::Set(d, static_cast<T>(job.beta1)),
             rest1 = hn::Set(d, static_cast<T>(1 - job.beta1));
  const auto beta2 = hn::Set(d, static_cast<T>(job.beta2)),
             rest2 = hn::Set(d, static_cast<T>(1 - job.beta2));
  const auto rate = hn::Set(d, static_cast<T>(job.rate)),
             correction = hn::Set(d, static_cast<T>(job.correction));
  const auto epsilon = hn::Set(d, static_cast<T>(job.epsilon));
  const auto in = job.in;
  const auto out = job.out;
  int64_t i = begin;
  for (; i + lanes <= end; i += lanes) {
    hn::Vec<D> x[4];
    for (int n = 0; n < 4; ++n) x[n] = hn::LoadU(d, static_cast<const T*>(in[n]) + i);
    const auto first = x[2] * beta1 + x[1] * rest1, second = x[3] * beta2 + x[1] * rest2 * x[1];
    hn::StoreU(x[0] - first * rate / (hn::Sqrt(second) * correction + epsilon), d,
               static_cast<T*>(out[0]) + i);
    hn::StoreU(first, d, static_cast<T*>(out[1]) + i);
    hn::StoreU(second, d, static_cast<T*>(out[2]) + i);
  }
  if constexpr (lanes > 1) {
    if (i < end) adam<T, hn::CappedTag<T, 1>>(job, i, end);
  }
}

// Each block's words sit in the low halves of 64-bit lanes, where the multiplier wants them; what
// the high halves hold does not matter. Several vectors at once hide the multiplier's latency.
constexpr int kChains = 3;
using Wide = hn::Vec<hn::ScalableTag<uint64_t>>;

HWY_INLINE void philox_blocks(const RandomStream& stream, uint64_t first, Wide (&c)[kChains][4]) {
  const hn::ScalableTag<uint64_t> d;
  const hn::ScalableTag<uint32_t> words;
#pragma GCC unroll 4
  for (int n = 0; n < kChains; ++n) {
    c[n][0] = hn::Iota(d, 0) + hn::Set(d, first + n * kLanes<uint64_t>);
    c[n][1] = hn::Set(d, stream.stream);
    c[n][2] = hn::Set(d, stream.run);
    c[n][3] = hn::Set(d, stream.run >> 32);
  }
  uint64_t key0 = stream.seed, key1 = stream.seed >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds;
       ++round, key0 += kPhiloxKeySteps[0], key1 += kPhiloxKeySteps[1]) {
#pragma GCC unroll 4
    for (auto& block : c) {
      const Wide a =
          hn::MulEven(hn::BitCast(words, block[0]), hn::Set(words, kPhiloxMultipliers[0]));
      const Wide b =
          hn::MulEven(hn::BitCast(words, block[2]), hn::Set(words, kPhiloxMultipliers[1]));
      block[0] = hn::ShiftRight<32>(b) ^ (block[1] ^ hn::Set(d, key0));
      block[2] = hn::ShiftRight<32>(a) ^ (block[3] ^ hn::Set(d, key1));
      block[1] = b;
      block[3] = a;
    }
  }
}

template <class T>
HWY_INLINE void store_units(const Wide (&block)[4], T* out) {
  const hn::ScalableTag<uint64_t> d;
  const hn::ScalableTag<uint32_t> words;
  uint64_t pairs[2 * kLanes<uint64_t>];
  const Wide low = hn::BitCast(d, hn::OddEven(hn::BitCast(words, hn::ShiftLeft<32>(block[1])),
                                              hn::BitCast(words, block[0])));
  const Wide high = hn::BitCast(d, hn::OddEven(hn::BitCast(words, hn::ShiftLeft<32>(block[3])),
                                               hn::BitCast(words, block[2])));
  hn::StoreInterleaved2(low, high, d, pairs);
  if constexpr (sizeof(T) == 4) {
    const hn::ScalableTag<float> floats;
    for (int v = 0; v < 2; ++v) {
      const auto top =
          hn::ShiftRight<8>(hn::BitCast(words, hn::LoadU(d, pairs + v * kLanes<uint64_t>)));
      const auto value = hn::ConvertTo(floats, hn::BitCast(hn::ScalableTag<int32_t>(), top));
      hn::StoreU(value * hn::Set(floats, unit_float(1 << 8)), floats, out + v * kLanes<float>);
    }
  } else {
    for (const uint64_t pair : pairs) *out++ = unit_double(static_cast<uint32_t>(pair), pair >> 32);
  }
}

template <class T>
void draw(const RandomStream& given, int64_t begin, int64_t end, void* values) {
  const RandomStream stream = given;
  constexpr int64_t per_block = 16 / sizeof(T), per_chain = per_block * kLanes<uint64_t>,
                    batch = kChains * per_chain;
  for (int64_t i = begin; i < end; i += batch) {
    Wide blocks[kChains][4];
    philox_blocks(stream, i / per_block, blocks);
    T spare[batch];
    T* const out = static_cast<T*>(values) + i;
    const bool is_whole = i + batch <= end;
#pragma GCC unroll 4
    for (int n = 0; n < kChains; ++n)
      store_units(blocks[n], (is_whole ? out : spare) + n * per_chain);
    if (!is_whole) std::copy_n(spare, end - i, out);
  }
}

AdamKernel adam_for_target(bool is_double) { return is_double ? adam<double> : adam<float>; }
RandomKernel random_for_target(bool is_double) { return is_double ? draw<double> : draw<float>; }

}  // namespace
}  // namespace lazygrad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazygrad::cpu {

HWY_EXPORT(adam_for_target);
HWY_EXPORT(random_for_target);

AdamKernel find_adam_kernel(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(adam_for_target)(dtype == DType::f64);
}

RandomKernel find_random_kernel(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(random_for_target)(dtype == DType::f64);
}

}  // namespace lazygrad::cpu
#endif
