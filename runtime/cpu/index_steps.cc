// The steps of gather and index_add.
#include <cstring>

#include "lazygrad/graph/build.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/runtime/cpu/steps.h"

namespace lazygrad::cpu {
namespace {

// Calls f with `length`, as a constant if it is one of those, so that loops over it unroll.
template <int64_t... lengths, class F>
void visit_short(int64_t length, F f) {
  if (!((length == lengths && (f(std::integral_constant<int64_t, lengths>()), true)) || ...))
    f(length);
}

// The rows that gather reads and index_add adds to.
struct Rows {
  explicit Rows(const Lowered& op) : sizes(op.node), indices(op.dense_operand(1)), explain(op) {}

  absl::Status check(const Frame& frame) const {
    const int64_t* const values = frame.at<int64_t>(indices);
    const int64_t count = sizes.outer / sizes.outer_per_batch * sizes.picks;
    int64_t signs = 0;  // No branch, so that it runs in vectors.
    const int64_t size = sizes.size;
#pragma omp simd reduction(| : signs)
    for (int64_t i = 0; i < count; ++i) signs |= (values[i] + size) | (size - 1 - values[i]);
    return signs >= 0 ? absl::OkStatus() : explain(frame);
  }

  // Calls f(row of x, row of the gathered array) for the gathered rows from begin to end.
  template <class F>
  void for_each(const Frame& frame, int64_t begin, int64_t end, F f) const {
    const int64_t size = sizes.size, picks = sizes.picks;
    const int64_t sharing = sizes.outer_per_batch, outer = begin / picks;
    const int64_t* values = frame.at<int64_t>(indices) + outer / sharing * picks;
    int64_t first = outer * size, pick = begin % picks, shared = outer % sharing;
    for (int64_t row = begin; row < end; ++row) {
      f(first + values[pick] + (values[pick] < 0 ? size : 0), row);
      if (++pick < picks) continue;
      pick = 0;
      first += size;
      if (++shared < sharing) continue;
      shared = 0;
      values += picks;
    }
  }

  GatherSizes sizes;
  Array indices;
  Explainer explain;
};

template <class T>
class Scatter {
 public:
  Scatter(Rows rows, const Array& updates, const Array& y)
      : rows_(std::move(rows)),
        updates_(updates),
        y_(y),
        most_set_aside_(rows_.sizes.picks / kRun) {
    constexpr int64_t block = kBlock * sizeof(T);
    add_blocks_ = {.run = find_kernel("add", y.dtype),
                   .columns = rows_.sizes.inner / kBlock,
                   .in = {{{0, 0, 0, block}, {1, 0, 0, block}}}};
  }

  int64_t scratch_bytes() const {
    return most_set_aside_ == 0
               ? 0
               : most_set_aside_ * (sizeof(int64_t) + rows_.sizes.inner * sizeof(T)) +
                     rows_.sizes.size;
  }

  absl::Status operator()(const Frame& frame) const {
    LG_RETURN_IF_ERROR(rows_.check(frame));
    const GatherSizes& sizes = rows_.sizes;
    const int64_t picks = sizes.picks;
    const T* const in = frame.at<T>(updates_);
    T* const out = frame.at<T>(y_);
    // Only different outer places may go to different threads: indices can repeat.
    frame.share(sizes.outer, sizes.outer * picks * (4 + sizes.inner / 4),
                [&](int64_t begin, int64_t end, int thread) {
                  visit_short<1, 2, 3>(sizes.inner, [&](auto inner) {
                    if (most_set_aside_ == 0)
                      return rows_.for_each(frame, begin * picks, end * picks,
                                            [&](int64_t to, int64_t from) {
                                              add_row(out + to * inner, in + from * inner, inner);
                                            });
                    for (int64_t i = begin; i < end; ++i)
                      add_in_runs(
                          out + i * sizes.size * inner,
                          frame.at<int64_t>(rows_.indices) + i / sizes.outer_per_batch * picks,
                          in + i * picks * inner, inner, frame.scratch(thread));
                  });
                });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kRun = 32;

  void add_row(T* to, const T* from, auto inner) const {
    std::byte* const bases[] = {reinterpret_cast<std::byte*>(to),
                                reinterpret_cast<std::byte*>(const_cast<T*>(from))};
    if (inner >= kBlock) add_blocks_.run(add_blocks_, bases);
    for (int64_t j = inner / kBlock * kBlock; j < inner; ++j) to[j] += from[j];
  }

  // One row may get all the updates, and a running sum drifts. So a row's total is set aside after
  // each run of terms, and those totals are the next round's updates: the sum is a tree.
  void add_in_runs(T* out, const int64_t* indices, const T* in, auto inner,
                   std::byte* scratch) const {
    const int64_t size = rows_.sizes.size;
    auto* const aside_rows = reinterpret_cast<int64_t*>(scratch);
    auto* const aside = reinterpret_cast<T*>(aside_rows + most_set_aside_);
    auto* const terms = reinterpret_cast<uint8_t*>(aside + most_set_aside_ * inner);
    for (int64_t count = rows_.sizes.picks; count > 0; indices = aside_rows, in = aside) {
      std::fill_n(terms, size, 0);
      const int64_t updates = std::exchange(count, 0);
      for (int64_t i = 0; i < updates; ++i) {
        const int64_t row = indices[i] + (indices[i] < 0 ? size : 0);
        T* const total = out + row * inner;
        add_row(total, in + i * inner, inner);
        if (++terms[row] % kRun != 0) continue;
        for (int64_t j = 0; j < inner; ++j) aside[count * inner + j] = std::exchange(total[j], 0);
        aside_rows[count++] = row;
      }
    }
  }

  Rows rows_;
  Address updates_, y_;
  int64_t most_set_aside_;
  Instruction add_blocks_;
};

}  // namespace

Arrays lower_gather(const Lowered& op) {
  const Array x = op.dense_operand(0), y = op.dense_result();
  const Rows rows(op);
  const auto step = [rows, element = size_of(x.dtype), x = Address(x),
                     y = Address(y)](const Frame& frame) {
    LG_RETURN_IF_ERROR(rows.check(frame));
    const int64_t inner = rows.sizes.inner, count = rows.sizes.outer * rows.sizes.picks;
    frame.share(count, count * (4 + inner / 4),
                [&, in = frame.at(x), out = frame.at(y)](int64_t begin, int64_t end, int) {
                  visit_short<4, 8, 12, 16>(inner * element, [&](auto bytes) {
                    rows.for_each(frame, begin, end, [=](int64_t from, int64_t to) {
                      std::memcpy(out + to * bytes, in + from * bytes, bytes);
                    });
                  });
                });
    return absl::OkStatus();
  };
  op.program.emit("gather", joined(op.x, {x, rows.indices, y}), step);
  return {y};
}

Arrays lower_index_add(const Lowered& op) {
  const bool is_in_place = op.is_spent[0] && !op.destinations[0] && op.x[0].layout.is_dense();
  const Array updates = op.dense_operand(2), y = is_in_place ? op.x[0] : op.dense_result();
  const Rows rows(op);
  if (!is_in_place) emit_copy(op.program, op.x[0], y);
  const auto emit = [&]<class T>(T) {
    const Scatter<T> step(rows, updates, y);
    op.program.emit("scatter", joined(op.x, {updates, rows.indices, y}), step,
                    step.scratch_bytes());
  };
  if (y.dtype == DType::f32) emit(float{});
  if (y.dtype == DType::f64) emit(double{});
  if (y.dtype == DType::i64) emit(int64_t{});
  return {y};
}

}  // namespace lazygrad::cpu
