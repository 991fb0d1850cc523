// Which SIMD targets Highway builds for. Include this before any of its headers.
#pragma once

// SVE's vectors have no fixed size, and the others add build time for few machines.
#define HWY_DISABLED_TARGETS \
  (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_SSE4 | HWY_AVX3_DL)
