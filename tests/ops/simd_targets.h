#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <functional>

namespace lazygrad {

// Calls f once for each instruction set that the kernels are built for and this machine has.
inline void for_each_simd_target(const std::function<void()>& f) {
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target : {HWY_SSSE3, HWY_AVX2, HWY_AVX3, HWY_NEON}) {
    if ((supported & target) == 0) continue;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    f();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace lazygrad
