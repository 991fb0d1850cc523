#include "lazygrad/runtime/memory_plan.h"

#include <algorithm>
#include <map>
#include <set>

#include "lazygrad/graph/layout.h"
#include "lazygrad/graph/memory.h"

namespace lazygrad {
namespace {

// A best-fit allocator over an arena that grows at its end.
class Gaps {
 public:
  int64_t take(int64_t bytes) {
    auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      const int64_t growth = missing(bytes);
      give(end_, growth);
      end_ += growth;
      fit = by_size_.lower_bound({bytes, 0});
    }
    const auto [size, offset] = *fit;
    remove(offset);
    if (size > bytes) give(offset + bytes, size - bytes);
    return offset;
  }

  void give(int64_t offset, int64_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += remove(offset);
      }
    }
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t end() const { return end_; }

 private:
  // How far the arena must grow, counting a gap at its end.
  int64_t missing(int64_t bytes) const {
    if (by_offset_.empty()) return bytes;
    const auto [offset, size] = *by_offset_.rbegin();
    return offset + size == end_ ? bytes - size : bytes;
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t end_ = 0;
};

}  // namespace

MemoryPlan plan_memory(const std::vector<Lifetime>& buffers, bool reuse) {
  Ints births = count_up(0, std::ssize(buffers));
  std::erase_if(births, [&](int64_t i) {
    return buffers[i].bytes == 0 || buffers[i].last < buffers[i].first;
  });
  Ints deaths = births;
  std::stable_sort(births.begin(), births.end(),
                   [&](int64_t a, int64_t b) { return buffers[a].first < buffers[b].first; });
  std::stable_sort(deaths.begin(), deaths.end(),
                   [&](int64_t a, int64_t b) { return buffers[a].last < buffers[b].last; });
  const auto size = [&](int64_t i) { return round_up(buffers[i].bytes, kAlignment); };
  Gaps gaps;
  MemoryPlan plan{.offsets = Ints(buffers.size())};
  auto death = deaths.begin();
  for (const int64_t i : births) {
    for (; reuse && buffers[*death].last < buffers[i].first; ++death)
      gaps.give(plan.offsets[*death], size(*death));
    plan.offsets[i] = gaps.take(size(i));
  }
  plan.bytes = gaps.end();
  return plan;
}

}  // namespace lazygrad
