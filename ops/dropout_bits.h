// The mask of dropout_with_mask, as the hardware lays it out.
#pragma once

#include "lazygrad/ops/philox.h"

namespace lazygrad {

// Elements `begin` to `end` of the `count` bits of Ascend's DropOutV3; true means kept.
struct DropoutBits {
  double p;
  uint64_t seed, offset;
  int64_t count, element_bytes;

  void fill(int64_t begin, int64_t end, bool* bits) const;
};

// The device deals groups of `width` elements to its threads in turn; each has a counter.
inline void DropoutBits::fill(int64_t begin, int64_t end, bool* bits) const {
  constexpr int64_t kThreads = 159744;
  int64_t width = element_bytes == 2 ? 8 : 4;
  while (count % width != 0) width /= 2;
  const auto keep = static_cast<float>(1 - p);
  PhiloxBlock words{};
  for (int64_t i = begin; i < end; ++i) {
    const int64_t group = i / width, within = i % width, turn = group / kThreads;
    const int64_t round = width == 1 ? turn / 4 : turn * (width == 8 ? 2 : 1) + within / 4;
    if (i == begin || within % 4 == 0) words = philox(seed, offset / 4 + round, group % kThreads);
    const uint32_t word = words[(width == 1 ? turn : within) % 4];
    bits[i] = p == 0 || static_cast<float>(word) * 0x1p-32F + 0x1p-33F < keep;
  }
}

}  // namespace lazygrad
