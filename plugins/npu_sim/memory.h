// A simulated device's memory. Its addresses are outside the host's, so using one there crashes.
#pragma once

#include <map>
#include <mutex>

#include "lazygrad/plugins/support.h"

namespace lazygrad::plugin {

class Memory {
 public:
  // New memory holds NaNs, so that reading it unwritten shows.
  void* allocate(int64_t bytes) {
    require(bytes > 0, "an allocation cannot be empty");
    const std::scoped_lock lock(mutex_);
    const uintptr_t address = std::exchange(next_, next_ + (bytes / kPage + 2) * kPage);
    blocks_[address].resize(bytes, std::byte{0xff});
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void free(const void* address) {
    const std::scoped_lock lock(mutex_);
    require(blocks_.erase(reinterpret_cast<uintptr_t>(address)) == 1, "that is no allocation");
  }

  // Where the host keeps those bytes.
  std::byte* find(const void* base, int64_t offset, int64_t bytes) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset;
    const std::scoped_lock lock(mutex_);
    const auto block = blocks_.lower_bound(address);
    require(block != blocks_.end() && address + bytes <= block->first + block->second.size(),
            "an access is outside the device's allocations");
    return block->second.data() + (address - block->first);
  }

  int64_t held_bytes() {
    const std::scoped_lock lock(mutex_);
    int64_t bytes = 0;
    for (const auto& [address, block] : blocks_) bytes += std::ssize(block);
    return bytes;
  }

 private:
  static constexpr uintptr_t kPage = 4096;
  std::mutex mutex_;
  uintptr_t next_ = uintptr_t{0xdead} << 48;
  std::map<uintptr_t, std::vector<std::byte>, std::greater<>> blocks_;
};

}  // namespace lazygrad::plugin
