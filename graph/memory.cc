#include "lazygrad/graph/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "lazygrad/graph/status.h"

namespace lazygrad {

absl::StatusOr<Memory> allocate(int64_t bytes) {
  // Aligning by hand keeps small tensors on malloc's fast path, which aligned_alloc leaves.
  size_t space = bytes + kAlignment;
  void* const block = std::malloc(space);
  if (block == nullptr)
    return absl::ResourceExhaustedError(str("cannot allocate ", bytes, " bytes"));
  // Huge pages save page faults and misses in the address cache. It is only advice.
  constexpr size_t kHugePage = 2 << 20;
  void* page = block;
  if (size_t rest = space;
      space >= 2 * kHugePage && std::align(kHugePage, kHugePage, page, rest) != nullptr) {
    madvise(page, rest / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  void* aligned = block;
  std::align(kAlignment, bytes, aligned, space);
  return Memory(static_cast<std::byte*>(aligned), [block](std::byte*) { std::free(block); });
}

}  // namespace lazygrad
