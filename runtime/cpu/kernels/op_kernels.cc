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
constexpr int kChains = HWY_TARGET == HWY_AVX3 ? 6 : 3;
using Wide = hn::Vec<hn::ScalableTag<uint64_t>>;

template <int chains>
HWY_INLINE void philox_blocks(const RandomStream& stream, uint64_t first, Wide (&c)[chains][4]) {
  const hn::ScalableTag<uint64_t> d;
  const hn::ScalableTag<uint32_t> words;
  // Even lanes have the first half of the blocks, so that storing them moves none across 128 bits.
  const Wide lane = hn::Iota(d, 0), half = hn::ShiftRight<1>(lane);
  const Wide order = hn::OddEven(half + hn::Set(d, kLanes<uint64_t> / 2), half);
#pragma GCC unroll 6
  for (int n = 0; n < chains; ++n) {
    c[n][0] = order + hn::Set(d, first + n * kLanes<uint64_t>);
    c[n][1] = hn::Set(d, stream.stream);
    c[n][2] = hn::Set(d, stream.run);
    c[n][3] = hn::Set(d, stream.run >> 32);
  }
  uint64_t key0 = stream.seed, key1 = stream.seed >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds;
       ++round, key0 += kPhiloxKeySteps[0], key1 += kPhiloxKeySteps[1]) {
#pragma GCC unroll 6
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
  const Wide low = hn::BitCast(d, hn::OddEven(hn::BitCast(words, hn::ShiftLeft<32>(block[1])),
                                              hn::BitCast(words, block[0])));
  const Wide high = hn::BitCast(d, hn::OddEven(hn::BitCast(words, hn::ShiftLeft<32>(block[3])),
                                               hn::BitCast(words, block[2])));
  for (const Wide pairs : {hn::InterleaveLower(d, low, high), hn::InterleaveUpper(d, low, high)}) {
    if constexpr (sizeof(T) == 4) {
      const hn::ScalableTag<float> floats;
      const auto top = hn::ShiftRight<8>(hn::BitCast(words, pairs));
      const auto value = hn::ConvertTo(floats, hn::BitCast(hn::ScalableTag<int32_t>(), top));
      hn::StoreU(value * hn::Set(floats, unit_float(1 << 8)), floats, out);
    } else {
      uint64_t each[kLanes<uint64_t>];
      hn::StoreU(pairs, d, each);
      for (int i = 0; i < kLanes<T>; ++i)
        out[i] = unit_double(static_cast<uint32_t>(each[i]), each[i] >> 32);
    }
    out += kLanes<T>;
  }
}

template <class T>
void draw(const Instruction& code, std::byte* const* bases) {
  const auto word = [&](int i) { return reinterpret_cast<const uint64_t*>(code.in[i].at(bases)); };
  const RandomStream stream{*word(0), static_cast<uint32_t>(*word(1)), *word(2)};
  int64_t begin = (reinterpret_cast<intptr_t>(word(3)) - reinterpret_cast<intptr_t>(word(2))) / 8;
  const int64_t end = begin + code.columns;
  const std::byte* ahead = code.ahead.step != 0 ? code.ahead.at(bases) : nullptr;
  constexpr int64_t per_block = 16 / sizeof(T), per_chain = per_block * kLanes<uint64_t>;
  for (T* out = reinterpret_cast<T*>(code.out.at(bases)); begin < end;) {
    const int64_t skipped = begin % per_block;
    int64_t count = kChains * per_chain;
    if (skipped == 0 && begin + count <= end) {
      Wide blocks[kChains][4];
      philox_blocks(stream, begin / per_block, blocks);
#pragma GCC unroll 6
      for (int n = 0; n < kChains; ++n) store_units(blocks[n], out + n * per_chain);
      for (size_t line = 0; ahead != nullptr && line < count * sizeof(T); line += 64, ahead += 64)
        __builtin_prefetch(ahead, 0, 2);
    } else {
      Wide blocks[1][4];
      philox_blocks(stream, begin / per_block, blocks);
      T spare[per_chain];
      store_units(blocks[0], spare);
      count = std::min(per_chain - skipped, end - begin);
      std::copy_n(spare + skipped, count, out);
    }
    begin += count;
    out += count;
  }
}

AdamKernel adam_for_target(bool is_double) { return is_double ? adam<double> : adam<float>; }
InstructionKernel random_for_target(bool is_double) {
  return is_double ? draw<double> : draw<float>;
}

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

InstructionKernel find_random_kernel(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(random_for_target)(dtype == DType::f64);
}

}  // namespace lazygrad::cpu
#endif
