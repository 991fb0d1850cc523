// Where the elements of an array lie in a buffer.
#pragma once

#include <optional>

#include "lazygrad/graph/shape.h"

namespace lazygrad {

// Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
struct Layout {
  Ints sizes;
  Ints strides;
  int64_t offset = 0;

  static Layout dense(Ints sizes);  // Row-major.
  int rank() const { return static_cast<int>(sizes.size()); }
  int64_t count() const;
  bool is_dense() const;
  Layout broadcast(const Ints& to) const;
  Layout permute(const Ints& order) const;
  // Possible when each new axis falls within one evenly strided stretch of the old ones.
  std::optional<Layout> reshaped(Ints to) const;
  Layout merged() const;  // The same elements in the same order, on as few axes as can be.
  Ints offsets() const;   // Of every element, in row-major order.
  bool operator==(const Layout&) const = default;
};

// Calls f with the offset of each element, in row-major order.
template <class F>
void for_each_offset(const Layout& any_layout, F&& f) {
  if (any_layout.count() == 0) return;
  const Layout layout = any_layout.merged();
  const int last = layout.rank() - 1;
  const int64_t run = layout.sizes[last], stride = layout.strides[last];
  Ints index(last);
  for (int64_t offset = layout.offset;;) {
    for (int64_t i = 0; i < run; ++i) f(offset + i * stride);
    int axis = last - 1;
    for (; axis >= 0 && ++index[axis] == layout.sizes[axis]; --axis) {
      index[axis] = 0;
      offset -= (layout.sizes[axis] - 1) * layout.strides[axis];
    }
    if (axis < 0) return;
    offset += layout.strides[axis];
  }
}

// Merges the axes that can be merged in all of these layouts, which have the same sizes, and
// drops those of size 1, but for leading ones that make up `min_rank`.
void merge_axes(std::vector<Layout>& layouts, int min_rank = 1);

int64_t product(const Ints& values);
Ints count_up(int64_t begin, int64_t end);
Ints inverse_order(const Ints& order);
int64_t index_of(const Ints& values, int64_t value);  // -1 if it is not there.

}  // namespace lazygrad
