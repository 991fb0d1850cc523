// Host memory for tensors and arenas.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace lazygrad {

inline constexpr int64_t kAlignment = 64;  // A cache line, and the widest vector.

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

using Memory = std::shared_ptr<std::byte>;

// Aligned and uninitialized. Running out is an error, not an exception.
absl::StatusOr<Memory> allocate(int64_t bytes);

}  // namespace lazygrad
