#include "lazygrad/runtime/cpu/contraction_tiles.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/memory.h"

namespace lazygrad::cpu {
namespace {

constexpr int64_t kRowBlockBytes = 160 << 10;  // Of a, reread from the second-level cache.

// Most work starts at the beginning, and a tiny product takes little longer than a division.
int64_t quotient(int64_t a, int64_t b) { return a < b ? 0 : a / b; }

Layout without_run(Layout layout) {
  layout.sizes.back() = 1;
  return layout;
}

// Some rows as tiles of nearly equal height: those before `middle` have one row more.
struct Tiling {
  Tiling() = default;
  Tiling(int64_t rows, int64_t most)
      : rows(rows),
        height(rows / divide_up(rows, most)),
        middle(rows % divide_up(rows, most) * (height + 1)) {}

  template <class Job, class KernelOf>
  void run(const Job& job, KernelOf kernel_of) const {
    if (middle > 0) kernel_of(height + 1)(job, 0, middle);
    kernel_of(height)(job, middle, rows);
  }

  int64_t rows = 0, height = 0, middle = 0;
};

// One of a product's arrays, and where its matrices, rows and columns start.
struct Matrices {
  Address address;
  Ints batches, rows, columns;
  int64_t step;  // Between the columns of a panel.
};

// Computes c = a * b + d. With `overlap`, d is c, and each that many rows may overlap in it.
class Contraction {
 public:
  Contraction(const ContractionPlan& plan, Matrices a, Matrices b, Matrices c,
              std::optional<Matrices> d, DType dtype, int64_t overlap)
      : kernels_(*plan.kernels),
        a_(std::move(a)),
        b_(std::move(b)),
        c_(std::move(c)),
        d_(std::move(d)),
        size_(size_of(dtype)),
        is_dots_(plan.form == ContractionPlan::Form::dots),
        overlaps_(overlap > 0),
        cycles_(static_cast<int64_t>(plan.cycles)) {
    is_dots_ ? prepare_dots(plan) : prepare_panels(plan);
    const int64_t rows = plan.rows.count(),
                  depth = divide_up(plan.depth.count(), std::ssize(passes_) - 1);
    // Overlapping rows stay in one block, and blocks are all that threads can then share.
    const int64_t most =
        overlaps_ ? 72 : std::clamp<int64_t>(kRowBlockBytes / size_ / depth, 12, 512);
    block_rows_ = std::min(
        rows, round_up(divide_up(rows, divide_up(rows, most)), overlaps_ ? overlap : kMaxTileRows));
    row_blocks_ = divide_up(rows, block_rows_);
    tilings_ = {Tiling(block_rows_, tile_rows_),
                Tiling(rows - (row_blocks_ - 1) * block_rows_, tile_rows_)};
    if (plan.packs_a) prepare_packed_rows(plan, depth);
  }

  int64_t scratch_bytes() const { return panel_bytes_ + block_bytes_; }

  absl::Status operator()(const Frame& frame) const {
    const int64_t shared = overlaps_ ? 1 : strips_;
    frame.share(std::ssize(c_.batches) * row_blocks_ * shared, cycles_,
                [&](int64_t begin, int64_t end, int thread) {
                  const auto start = [&](const Matrices& x) { return frame.at(x.address); };
                  std::byte *const a = start(a_), *const b = start(b_), *const c = start(c_),
                                   *const d = d_ ? start(*d_) : nullptr;
                  int64_t block = quotient(begin, shared), batch = quotient(block, row_blocks_),
                          row_block = block - batch * row_blocks_;
                  for (; block * shared < end; ++block) {
                    const bool is_last = row_block + 1 == row_blocks_;
                    Block at{a + a_.batches[batch] * size_,
                             b + b_.batches[batch] * size_,
                             c + c_.batches[batch] * size_,
                             d_ ? d + d_->batches[batch] * size_ : nullptr,
                             d_ ? &*d_ : &c_,
                             row_block * block_rows_,
                             tilings_[is_last ? 1 : 0],
                             std::max<int64_t>(begin - block * shared, 0),
                             overlaps_ ? strips_ : std::min(end - block * shared, shared)};
                    for (size_t pass = 0; pass + 1 < passes_.size(); ++pass) {
                      is_dots_ ? run_dots(at, pass) : run_panels(at, pass, frame.scratch(thread));
                      at.d = at.c;
                      at.addend = &c_;
                    }
                    batch += is_last ? 1 : 0;
                    row_block = is_last ? 0 : row_block + 1;
                  }
                });
    return absl::OkStatus();
  }

 private:
  // Some rows and some strips of columns, of one matrix of the batch.
  struct Block {
    std::byte *a, *b, *c, *d;
    const Matrices* addend;
    int64_t first_row;
    const Tiling& tiling;
    int64_t first_strip, end_strip;
  };
  // One strip within a run of the columns.
  struct Panel {
    int64_t first, columns, vectors;
    bool packs;
  };

  JobRows rows_of(const Block& at) const {
    return {at.a,
            at.d,
            at.c,
            &a_.rows[at.first_row],
            &at.addend->rows[at.first_row],
            &c_.rows[at.first_row]};
  }

  void prepare_panels(const ContractionPlan& plan) {
    a_depth_ = plan.depth.a.offsets();
    b_depth_ = plan.depth.b.offsets();
    is_a_even_ = plan.depth.a.rank() == 1;
    streams_b_ = plan.streams_b;
    is_depth_even_ = plan.depth.b.rank() == 1;
    const int64_t depth = plan.depth.count(), passes = divide_up(depth, plan.pass_depth),
                  lanes = kernels_.lanes;
    for (int64_t pass = 0; pass <= passes; ++pass) passes_.push_back(depth * pass / passes);
    for (tile_rows_ = kMaxTileRows; kernels_.panel[tile_rows_][plan.vectors] == nullptr;)
      --tile_rows_;
    for (int64_t first = 0, run = plan.columns.run(); first < run;
         first += panels_.back().columns) {
      int64_t vectors = std::min(plan.vectors, divide_up(run - first, lanes));
      // No panel is left narrower than a vector, unless the whole run is.
      const auto leaves_sliver = [&] {
        return run - first > vectors * lanes && run - first < (vectors + 1) * lanes;
      };
      while (kernels_.panel[1][vectors] == nullptr || (vectors > 1 && leaves_sliver())) --vectors;
      const int64_t columns = std::min(vectors * lanes, run - first);
      panels_.push_back({first, columns, vectors, plan.packs_b || columns < lanes});
      if (!panels_.back().packs || !packed_depth_[vectors].empty()) continue;
      packed_depth_[vectors] = Layout{{std::min(depth, kPanelDepth)}, {vectors * lanes}}.offsets();
      panel_bytes_ = std::max(
          panel_bytes_,
          round_up(std::ssize(packed_depth_[vectors]) * vectors * lanes * size_, kAlignment));
    }
    strips_ = std::ssize(c_.columns) * std::ssize(panels_);
  }

  // The copy keeps a's order, with an odd number of cache lines between its rows or its columns.
  void prepare_packed_rows(const ContractionPlan& plan, int64_t depth) {
    const int64_t line = kAlignment / size_, row = plan.rows.a.strides[0],
                  step = plan.depth.a.strides[0];
    const bool by_row = row != 1;
    const int64_t spacing = (divide_up(by_row ? depth : block_rows_, line) | 1) * line;
    packed_a_rows_ = Layout{{block_rows_}, {by_row ? spacing : 1}}.offsets();
    packed_a_depth_ = Layout{{depth}, {by_row ? 1 : spacing}}.offsets();
    block_bytes_ = spacing * (by_row ? block_rows_ : depth) * size_;
    pack_a_ = {.run = find_kernel("copy", size_ == 4 ? DType::f32 : DType::f64),
               .out = {0, 0, spacing * size_, size_},
               .in = {{{1, 0, (by_row ? row : step) * size_, (by_row ? step : row) * size_}}}};
    packs_by_row_ = by_row;
  }

  void run_panels(const Block& at, size_t pass, std::byte* scratch) const {
    const int64_t k = passes_[pass], depth = passes_[pass + 1] - k;
    PanelJob job{rows_of(at), nullptr, &a_depth_[k], nullptr, depth, 0, at.addend->step};
    if (pack_a_.run != nullptr) {
      Instruction copy = pack_a_;
      copy.rows = packs_by_row_ ? at.tiling.rows : depth;
      copy.columns = packs_by_row_ ? depth : at.tiling.rows;
      std::byte* const bases[] = {scratch + panel_bytes_,
                                  at.a + (job.a_rows[0] + job.a_depth[0]) * size_};
      copy.run(copy, bases);
      job.a = bases[0];
      job.a_rows = packed_a_rows_.data();
      job.a_depth = packed_a_depth_.data();
    }
    int64_t run = quotient(at.first_strip, std::ssize(panels_));
    const Panel* panel = &panels_[at.first_strip - run * std::ssize(panels_)];
    for (int64_t strip = at.first_strip; strip < at.end_strip; ++strip) {
      const auto start = [&](const Matrices& x) {
        return (x.columns[run] + panel->first * x.step) * size_;
      };
      job.b = at.b + start(b_);
      job.c = at.c + start(c_);
      job.d = at.d != nullptr ? at.d + start(*at.addend) : nullptr;
      job.b_depth = &b_depth_[k];
      job.columns = panel->columns;
      if (panel->packs) {
        kernels_.pack({job.b, scratch, job.b_depth, depth, job.columns, b_.step,
                       panel->vectors * kernels_.lanes, is_depth_even_});
        job.b = scratch;
        job.b_depth = packed_depth_[panel->vectors].data();
      }
      if (streams_b_)
        job.ahead = strip + 1 < at.end_strip ? b_.columns[run + 1] - b_.columns[run] : 0;
      if (depth > 1 && is_a_even_ && (is_depth_even_ || panel->packs)) {
        job.a_step = job.a_depth[1] - job.a_depth[0];
        job.b_step = job.b_depth[1] - job.b_depth[0];
      } else {
        job.a_step = 0;
      }
      at.tiling.run(job, [&](int64_t rows) { return kernels_.panel[rows][panel->vectors]; });
      if (panel++ == &panels_.back()) {
        panel = panels_.data();
        ++run;
      }
    }
  }

  void prepare_dots(const ContractionPlan& plan) {
    const Ints a = without_run(plan.depth.a).offsets(), b = without_run(plan.depth.b).offsets();
    const int64_t run = plan.depth.run(),
                  longest = round_up(divide_up(run, divide_up(run, kDotDepth)), kBlock);
    for (size_t i = 0; i < a.size(); ++i) {
      for (int64_t k = 0; k < run; k += longest)
        segments_.push_back({a[i] + k, b[i] + k, std::min(longest, run - k)});
    }
    for (int64_t first = 0; first < std::ssize(segments_); first += kDotDepth / longest)
      passes_.push_back(first);
    passes_.push_back(std::ssize(segments_));
    tile_rows_ = kernels_.dot_rows;
    strips_ = divide_up(std::ssize(c_.columns), kDotColumns);
    is_contiguous_ =
        c_.columns == count_up(0, std::ssize(c_.columns)) && (!d_ || d_->columns == c_.columns);
  }

  void run_dots(const Block& at, size_t pass) const {
    // Few enough columns at once for both heights of tile to find them in the cache.
    const int64_t end = std::min(at.end_strip * kDotColumns, std::ssize(c_.columns));
    const int64_t together = at.tiling.middle > 0 ? kDotColumns : end;
    for (int64_t column = at.first_strip * kDotColumns; column < end; column += together) {
      const DotJob job{rows_of(at),
                       at.b,
                       &b_.columns[column],
                       &at.addend->columns[column],
                       &c_.columns[column],
                       &segments_[passes_[pass]],
                       passes_[pass + 1] - passes_[pass],
                       std::min(together, end - column),
                       is_contiguous_};
      at.tiling.run(job, [&](int64_t rows) { return kernels_.dot[rows]; });
    }
  }

  const MatmulKernels& kernels_;
  Matrices a_, b_, c_;
  std::optional<Matrices> d_;
  int64_t size_;
  bool is_dots_, overlaps_;
  int64_t cycles_;
  Ints passes_;  // Where each pass over the depth starts, and the last ends.
  int64_t tile_rows_ = 0, block_rows_ = 0, row_blocks_ = 0, strips_ = 0;
  std::array<Tiling, 2> tilings_;  // Of a whole block, and of the last.

  Ints a_depth_, b_depth_, packed_a_rows_, packed_a_depth_;
  std::array<Ints, kMaxTileVectors + 1> packed_depth_;
  std::vector<Panel> panels_;
  Instruction pack_a_;
  int64_t panel_bytes_ = 0, block_bytes_ = 0;
  bool streams_b_ = false, is_a_even_ = false, is_depth_even_ = false, packs_by_row_ = false;

  std::vector<Segment> segments_;
  bool is_contiguous_ = false;
};

Matrices matrices_of(const ContractionPlan& plan, const Array& array, const Layout& batch,
                     const Layout& rows, const Layout& columns) {
  const bool is_dots = plan.form == ContractionPlan::Form::dots;
  return {array, batch.offsets(), rows.offsets(),
          (is_dots ? columns : without_run(columns)).offsets(), columns.strides.back()};
}

// An array in the result's shape, if the kernels can add it as it lies.
std::optional<Matrices> as_addend(const ContractionPlan& plan, const Array& d) {
  const auto along = [&](const AxisGroup& group) {
    Layout layout = d.layout.permute(group.result_axes);
    layout.offset = 0;
    return layout;
  };
  std::optional<Layout> columns = along(plan.columns).reshaped(plan.columns.c.sizes);
  if (columns && plan.columns.run() == 1) columns->strides.back() = 1;
  if (!columns || (columns->strides.back() != 0 && columns->strides.back() != 1))
    return std::nullopt;
  return matrices_of(plan, d, along(plan.batch), along(plan.rows), *columns);
}

}  // namespace

void emit_contraction(const Lowered& op, const ContractionPlan& plan, const Array& c,
                      int64_t overlap) {
  const Array& a = op.x[plan.swapped ? 1 : 0];
  Array b = op.x[plan.swapped ? 0 : 1];
  if (!plan.b_order.empty()) b = in_order(op.program, b, plan.b_order);
  const Matrices result = matrices_of(plan, c, plan.batch.c, plan.rows.c, plan.columns.c);
  std::optional<Matrices> addend;
  if (op.x.size() > 2)
    addend = as_addend(plan, op.x[2].with(op.x[2].layout.broadcast(c.layout.sizes)));
  if (op.x.size() > 2 && !addend) emit_copy(op.program, op.x[2], c);
  if (!addend && (op.x.size() > 2 || overlap > 0)) addend = result;
  const Layout none = Layout::dense({1});
  Contraction step(plan, matrices_of(plan, a, plan.batch.a, plan.rows.a, none),
                   matrices_of(plan, b, plan.batch.b, none, plan.columns.b), result,
                   std::move(addend), c.dtype, overlap);
  const int64_t scratch_bytes = step.scratch_bytes();
  op.program.emit(plan.form == ContractionPlan::Form::dots ? "dots" : "panels",
                  joined(op.x, {b, c}), std::move(step), scratch_bytes);
}

}  // namespace lazygrad::cpu
