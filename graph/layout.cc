#include "lazygrad/graph/layout.h"

#include <algorithm>
#include <numeric>

namespace lazygrad {

int64_t product(const Ints& values) {
  int64_t result = 1;
  for (const int64_t value : values) result *= value;
  return result;
}

Ints count_up(int64_t begin, int64_t end) {
  Ints values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

Ints inverse_order(const Ints& order) {
  Ints inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

int64_t index_of(const Ints& values, int64_t value) {
  const auto found = std::find(values.begin(), values.end(), value);
  return found == values.end() ? -1 : found - values.begin();
}

Layout Layout::dense(Ints sizes) {
  Ints strides(sizes.size());
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0; stride *= sizes[axis]) strides[axis] = stride;
  return {std::move(sizes), std::move(strides)};
}

int64_t Layout::count() const { return product(sizes); }

bool Layout::is_dense() const {
  int64_t expected = 1;
  for (int axis = rank(); axis-- > 0; expected *= sizes[axis]) {
    if (sizes[axis] != 1 && strides[axis] != expected) return count() == 0;
  }
  return true;
}

Layout Layout::broadcast(const Ints& to) const {
  Layout result{to, Ints(to.size()), offset};
  const int added = result.rank() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] != 1) result.strides[added + axis] = strides[axis];
  }
  return result;
}

Layout Layout::permute(const Ints& order) const {
  Layout result{Ints(order.size()), Ints(order.size()), offset};
  for (size_t i = 0; i < order.size(); ++i) {
    result.sizes[i] = sizes[order[i]];
    result.strides[i] = strides[order[i]];
  }
  return result;
}

std::optional<Layout> Layout::reshaped(Ints to) const {
  Layout result = dense(std::move(to));
  result.offset = offset;
  if (is_dense()) return result;
  const Layout stretches = merged();
  int stretch = stretches.rank() - 1;
  int64_t used = 1;
  for (int axis = result.rank(); axis-- > 0;) {
    if (result.sizes[axis] == 1) continue;
    if (used == stretches.sizes[stretch]) {
      --stretch;
      used = 1;
    }
    result.strides[axis] = stretches.strides[stretch] * used;
    used *= result.sizes[axis];
    if (stretches.sizes[stretch] % used != 0) return std::nullopt;
  }
  return result;
}

Layout Layout::merged() const {
  std::vector<Layout> alone = {*this};
  merge_axes(alone);
  return std::move(alone[0]);
}

void merge_axes(std::vector<Layout>& layouts, int min_rank) {
  int rank = 0;
  for (int axis = 0; axis < layouts[0].rank(); ++axis) {
    const int64_t size = layouts[0].sizes[axis];
    if (size == 1) continue;
    const bool merges =
        rank > 0 && std::all_of(layouts.begin(), layouts.end(), [&](const Layout& layout) {
          return layout.strides[rank - 1] == size * layout.strides[axis];
        });
    if (!merges) ++rank;
    for (Layout& layout : layouts) {
      layout.sizes[rank - 1] = merges ? layout.sizes[rank - 1] * size : size;
      layout.strides[rank - 1] = layout.strides[axis];
    }
  }
  for (Layout& layout : layouts) {
    layout.sizes.resize(rank);
    layout.strides.resize(rank);
    layout.sizes.insert(layout.sizes.begin(), std::max(min_rank - rank, 0), 1);
    layout.strides.insert(layout.strides.begin(), std::max(min_rank - rank, 0), 0);
  }
}

Ints Layout::offsets() const {
  Ints result;
  result.reserve(count());
  for_each_offset(*this, [&](int64_t at) { result.push_back(at); });
  return result;
}

}  // namespace lazygrad
