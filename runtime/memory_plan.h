// Places buffers in one arena, so that those never alive together share space.
#pragma once

#include <cstdint>
#include <vector>

namespace lazygrad {

struct Lifetime {
  int64_t bytes = 0;
  int64_t first = 0, last = -1;  // The steps that use the buffer, both included.

  void add_use(int64_t step) {  // In the order of the steps.
    if (last < first) first = step;
    last = step;
  }
};

struct MemoryPlan {
  std::vector<int64_t> offsets;  // Aligned.
  int64_t bytes = 0;
};

// Buffers that are empty or never used take no space.
MemoryPlan plan_memory(const std::vector<Lifetime>& buffers, bool reuse = true);

}  // namespace lazygrad
