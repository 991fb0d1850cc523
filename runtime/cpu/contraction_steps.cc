// Runs a contraction as tiles. Each element of the result is summed by one thread in a fixed order.
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/memory.h"
#include "lazygrad/runtime/cpu/contraction_plan.h"
#include "lazygrad/runtime/cpu/steps.h"

namespace lazygrad::cpu {
namespace {

constexpr int64_t kRowBlockBytes = 160 << 10;  // Of a, reread from the second-level cache.

Layout without_run(Layout layout) {
  layout.sizes.back() = 1;
  return layout;
}

class Contraction {
 public:
  // With `overlap`, results are added to c, and each that many rows may overlap in it.
  Contraction(const ContractionPlan& plan, const Array& a, const Array& b, const Array& c, int64_t overlap)
      : kernels_(find_matmul_kernels(c.dtype)),
        a_(a), b_(b), c_(c),
        size_(size_of(c.dtype)),
        is_dots_(plan.form == ContractionPlan::Form::dots),
        adds_(overlap > 0),
        cycles_(static_cast<int64_t>(plan.cycles)),
        batches_{plan.batch.a.offsets(), plan.batch.b.offsets(), plan.batch.c.offsets()},
        a_rows_(plan.rows.a.offsets()),
        c_rows_(plan.rows.c.offsets()) {
    is_dots_ ? prepare_dots(plan) : prepare_panels(plan);
    const int64_t rows = std::ssize(a_rows_), depth = divide_up(plan.depth.count(), std::ssize(passes_) - 1);
    // Overlapping rows stay in one block, and blocks are all that threads can then share.
    const int64_t most = adds_ ? 72 : std::max<int64_t>(kRowBlockBytes / size_ / depth, 12);
    const int64_t blocks = divide_up(rows, std::min<int64_t>(most, 512));
    block_rows_ = round_up(divide_up(rows, blocks), adds_ ? overlap : kMaxTileRows);
    row_blocks_ = divide_up(rows, block_rows_);
  }

  int64_t scratch_bytes() const { return kPanelDepth * kMaxTileVectors * kernels_.lanes * size_; }

  absl::Status operator()(const Frame& frame) const {
    const int64_t shared = adds_ ? 1 : strips_;
    frame.share(std::ssize(batches_[0]) * row_blocks_ * shared, cycles_, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t block = begin / shared; block * shared < end; ++block) {
        const int64_t batch = block / row_blocks_, row = block % row_blocks_ * block_rows_;
        const Block at{frame.at(a_) + batches_[0][batch] * size_, frame.at(b_) + batches_[1][batch] * size_,
                       frame.at(c_) + batches_[2][batch] * size_, row, std::min(block_rows_, std::ssize(a_rows_) - row),
                       std::max<int64_t>(begin - block * shared, 0), adds_ ? strips_ : std::min(end - block * shared, shared)};
        for (size_t pass = 0; pass + 1 < passes_.size(); ++pass) {
          is_dots_ ? run_dots(at, pass) : run_panels(at, pass, frame.scratch(thread));
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  // Some rows and some strips of columns, of one matrix of the batch.
  struct Block {
    std::byte *a, *b, *c;
    int64_t first_row, rows, first_strip, end_strip;
  };
  // One strip within a run of the columns.
  struct Panel {
    int64_t first, columns, vectors;
    bool packs;
  };
  // Some rows as tiles of nearly equal height: `tall` of them have one row more than the rest.
  struct Tiling {
    Tiling(int64_t rows, int64_t most) : count(divide_up(rows, most)), height(rows / count), tall(rows % count) {}
    template <class Job, class KernelOf>
    void run(Job job, KernelOf kernel_of) const {
      if (job.tiles = tall; tall > 0) kernel_of(height + 1)(job);
      job.a_rows += tall * (height + 1);
      job.c_rows += tall * (height + 1);
      job.tiles = count - tall;
      kernel_of(height)(job);
    }
    int64_t count, height, tall;
  };

  void prepare_panels(const ContractionPlan& plan) {
    a_depth_ = plan.depth.a.offsets();
    b_depth_ = plan.depth.b.offsets();
    is_depth_even_ = plan.depth.b.rank() == 1;
    const int64_t depth = plan.depth.count(), passes = divide_up(depth, kPanelDepth);
    for (int64_t pass = 0; pass <= passes; ++pass) passes_.push_back(depth * pass / passes);
    b_columns_ = without_run(plan.columns.b).offsets();
    c_columns_ = without_run(plan.columns.c).offsets();
    column_stride_ = plan.columns.b.strides.back();
    for (tile_rows_ = kMaxTileRows; kernels_.panel[tile_rows_][plan.vectors] == nullptr;) --tile_rows_;
    for (int64_t first = 0, run = plan.columns.run(); first < run; first += panels_.back().columns) {
      int64_t vectors = std::min(plan.vectors, divide_up(run - first, kernels_.lanes));
      while (kernels_.panel[1][vectors] == nullptr) --vectors;
      const int64_t width = vectors * kernels_.lanes, columns = std::min(width, run - first);
      panels_.push_back({first, columns, vectors, plan.packs || columns < width});
      if (!panels_.back().packs || !packed_depth_[vectors].empty()) continue;
      packed_depth_[vectors] = Layout{{std::min(depth, kPanelDepth)}, {width}}.offsets();
    }
    strips_ = std::ssize(b_columns_) * std::ssize(panels_);
  }

  void run_panels(const Block& at, size_t pass, std::byte* scratch) const {
    const Tiling tiling(at.rows, tile_rows_);
    const int64_t k = passes_[pass], depth = passes_[pass + 1] - k;
    int64_t run = at.first_strip / std::ssize(panels_);
    const Panel* panel = &panels_[at.first_strip % std::ssize(panels_)];
    for (int64_t strip = at.first_strip; strip < at.end_strip; ++strip) {
      PanelJob job{.a = at.a,
                   .b = at.b + (b_columns_[run] + panel->first * column_stride_) * size_,
                   .c = at.c + (c_columns_[run] + panel->first) * size_,
                   .a_rows = &a_rows_[at.first_row],
                   .c_rows = &c_rows_[at.first_row],
                   .a_depth = &a_depth_[k],
                   .b_depth = &b_depth_[k],
                   .depth = depth,
                   .columns = panel->columns,
                   .accumulate = adds_ || pass > 0};
      if (panel->packs) {
        kernels_.pack({job.b, scratch, job.b_depth, depth, job.columns, column_stride_, panel->vectors * kernels_.lanes, is_depth_even_});
        job.b = scratch;
        job.b_depth = packed_depth_[panel->vectors].data();
      }
      tiling.run(job, [&](int64_t rows) { return kernels_.panel[rows][panel->vectors]; });
      if (panel++ == &panels_.back()) {
        panel = panels_.data();
        ++run;
      }
    }
  }

  void prepare_dots(const ContractionPlan& plan) {
    const Ints a = without_run(plan.depth.a).offsets(), b = without_run(plan.depth.b).offsets();
    const int64_t run = plan.depth.run(), longest = round_up(divide_up(run, divide_up(run, kDotDepth)), kBlock);
    for (size_t i = 0; i < a.size(); ++i) {
      for (int64_t k = 0; k < run; k += longest) segments_.push_back({a[i] + k, b[i] + k, std::min(longest, run - k)});
    }
    for (int64_t first = 0; first < std::ssize(segments_); first += kDotDepth / longest) passes_.push_back(first);
    passes_.push_back(std::ssize(segments_));
    b_columns_ = plan.columns.b.offsets();
    c_columns_ = plan.columns.c.offsets();
    strips_ = divide_up(std::ssize(b_columns_), kDotColumns);
  }

  void run_dots(const Block& at, size_t pass) const {
    const Tiling tiling(at.rows, kernels_.dot_rows);
    for (int64_t column = at.first_strip * kDotColumns; column < at.end_strip * kDotColumns; column += kDotColumns) {
      const DotJob job{.a = at.a,
                       .b = at.b,
                       .c = at.c,
                       .a_rows = &a_rows_[at.first_row],
                       .c_rows = &c_rows_[at.first_row],
                       .b_columns = &b_columns_[column],
                       .c_columns = &c_columns_[column],
                       .segments = &segments_[passes_[pass]],
                       .segment_count = passes_[pass + 1] - passes_[pass],
                       .columns = std::min<int64_t>(kDotColumns, std::ssize(b_columns_) - column),
                       .accumulate = adds_ || pass > 0};
      tiling.run(job, [&](int64_t rows) { return kernels_.dot[rows]; });
    }
  }

  const MatmulKernels& kernels_;
  Address a_, b_, c_;
  int64_t size_;
  bool is_dots_, adds_;
  int64_t cycles_;
  std::array<Ints, 3> batches_;
  Ints a_rows_, c_rows_, b_columns_, c_columns_;
  Ints passes_;  // Where each pass over the depth starts, and the last ends.
  int64_t block_rows_ = 0, row_blocks_ = 0, strips_ = 0;

  Ints a_depth_, b_depth_;
  std::array<Ints, kMaxTileVectors + 1> packed_depth_;
  std::vector<Panel> panels_;
  int64_t column_stride_ = 1, tile_rows_ = 0;
  bool is_depth_even_ = false;

  std::vector<Segment> segments_;
};

void emit_contraction(const Lowered& op, const ContractionPlan& plan, const Array& c, int64_t overlap = 0) {
  const Array& a = op.x[plan.swapped ? 1 : 0];
  Array b = op.x[plan.swapped ? 0 : 1];
  if (!plan.b_order.empty()) b = in_order(op.program, b, plan.b_order);
  Contraction step(plan, a, b, c, overlap);
  const int64_t scratch_bytes = step.scratch_bytes();
  op.program.emit(plan.form == ContractionPlan::Form::dots ? "dots" : "panels", {a, b, c}, std::move(step), scratch_bytes);
}

}  // namespace

Arrays lower_contract(const Lowered& op) {
  const DType dtype = op.node.dtype();
  const auto plan_for = [&](const std::optional<Layout>& c) {
    return plan_contraction(labels_of(op.node), op.x[0].layout, op.x[1].layout, find_matmul_kernels(dtype), c);
  };
  const ContractionPlan free = plan_for(std::nullopt);
  if (const std::optional<Array>& destination = op.destinations[0]) {
    if (const ContractionPlan direct = plan_for(destination->layout); direct.cycles <= free.cycles * 1.05) {
      emit_contraction(op, direct, *destination);
      return {*destination};
    }
  }
  const Array c = op.program.temporary(dtype, op.node.shape().sizes(), free.c_order);
  emit_contraction(op, free, c);
  return {c};
}

// The axes within a window must be rows, and those that count the windows, columns.
bool can_absorb(const NodeData& contract, const NodeData& fold) {
  const auto [a, b, result] = labels_of(contract);
  const Ints& axes = fold.get<Ints>("axes");
  const Ints taps = part_of(result, result.size() - axes.size());
  if (taps.empty()) return false;
  const bool in_first = index_of(a, taps[0]) >= 0;
  const Ints &rows = in_first ? a : b, &columns = in_first ? b : a;
  for (size_t i = 0; i < taps.size(); ++i) {
    if (index_of(columns, taps[i]) >= 0 || index_of(rows, result[axes[i]]) >= 0) return false;
  }
  return true;
}

Array lower_folded_contract(const Lowered& op, const NodeData& fold) {
  const Ints sizes = fold.shape().sizes();
  const Array y = op.program.temporary(fold.dtype(), sizes, batch_innermost(std::ssize(sizes)));
  const Array c = y.with(fold.op->placements(fold, y.layout)[0]);
  const Ints& window = fold.get<Ints>("sizes");
  emit_zeros(op.program, y);
  emit_contraction(op,
                   plan_contraction(labels_of(op.node), op.x[0].layout, op.x[1].layout, find_matmul_kernels(y.dtype),
                                    c.layout, static_cast<int>(window.size())),
                   c, product(window));
  return y;
}

Ints batch_innermost(int64_t rank) { return joined(count_up(1, rank), {0}); }

}  // namespace lazygrad::cpu
