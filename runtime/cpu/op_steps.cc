// The steps of the ops that neither fuse nor contract.
#include <cmath>
#include <cstring>
#include <numeric>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/element.h"
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/memory.h"
#include "lazygrad/ops/dropout_bits.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/runtime/cpu/steps.h"

namespace lazygrad::cpu {
namespace {

// Threads take ranges of whole chunks, which keeps them off each other's cache lines.
constexpr int64_t kChunk = 960;

template <class F>
absl::Status share_elements(const Frame& frame, int64_t count, int64_t cycles_each, const F& f) {
  frame.share(divide_up(count, kChunk), count * cycles_each, [&](int64_t begin, int64_t end, int) {
    f(begin * kChunk, std::min(end * kChunk, count));
  });
  return absl::OkStatus();
}

// Once a step finds that it must fail, the reference kernel says why.
class Explainer {
 public:
  explicit Explainer(const Lowered& op) : node_(op.program.node), operands_(op.x) {}

  absl::Status operator()(const Frame& frame) const {
    std::vector<Tensor> tensors;
    for (const Array& x : operands_)
      tensors.push_back(Tensor::over(x.layout.sizes, x.dtype, frame.at(x), x.layout.strides));
    return evaluate(*node_, tensors).status();
  }

 private:
  NodePtr node_;
  Arrays operands_;
};

Arrays lower_check(const Lowered& op) {
  const Array holds = in_order(op.program, op.x[1], memory_order(op.x[1].layout));
  op.program.emit("check", joined(op.x, {holds}),
                  [holds = Address(holds), count = holds.layout.count(),
                   explain = Explainer(op)](const Frame& frame) {
                    return std::memchr(frame.at(holds), 0, count) == nullptr ? absl::OkStatus()
                                                                             : explain(frame);
                  });
  return {op.x[0]};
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

  // Calls f(offset in x, offset in the gathered array) for the gathered rows from begin to end.
  template <class F>
  void for_each(const Frame& frame, int64_t begin, int64_t end, F f) const {
    const auto [size, inner, picks] = std::tuple(sizes.size, sizes.inner, sizes.picks);
    const int64_t* const all = frame.at<int64_t>(indices);
    const int64_t sharing = sizes.outer_per_batch;
    for (int64_t outer = begin / picks, row = begin; row < end; ++outer) {
      const int64_t* const values = sharing == 1 ? all : all + (outer / sharing - outer) * picks;
      for (const int64_t stop = std::min(end, (outer + 1) * picks); row < stop; ++row) {
        f((outer * size + values[row] + (values[row] < 0 ? size : 0)) * inner, row * inner);
      }
    }
  }

  GatherSizes sizes;
  Array indices;
  Explainer explain;
};

Arrays lower_gather(const Lowered& op) {
  const Array x = op.dense_operand(0), y = op.dense_result();
  const Rows rows(op);
  const Step step = visit_width(x.dtype, [&]<class T>(T) -> Step {
    return [rows, x = Address(x), y = Address(y)](const Frame& frame) {
      LG_RETURN_IF_ERROR(rows.check(frame));
      const int64_t inner = rows.sizes.inner, count = rows.sizes.outer * rows.sizes.picks;
      frame.share(count, count * (4 + inner / 4),
                  [&, in = frame.at<T>(x), out = frame.at<T>(y)](int64_t begin, int64_t end, int) {
                    if (inner == 1)
                      return rows.for_each(frame, begin, end, [=](int64_t from, int64_t to) {
                        std::memcpy(out + to, in + from, sizeof(T));
                      });
                    rows.for_each(frame, begin, end, [=](int64_t from, int64_t to) {
                      std::memcpy(out + to, in + from, inner * sizeof(T));
                    });
                  });
      return absl::OkStatus();
    };
  });
  op.program.emit("gather", joined(op.x, {x, rows.indices, y}), step);
  return {y};
}

template <class T>
Arrays lower_index_add(const Lowered& op) {
  const Array updates = op.dense_operand(2), y = op.dense_result();
  const Rows rows(op);
  emit_copy(op.program, op.x[0], y);
  const InstructionKernel add = find_kernel("add", y.dtype);
  op.program.emit(
      "scatter", joined(op.x, {updates, rows.indices, y}),
      [rows, add, updates = Address(updates), y = Address(y)](const Frame& frame) {
        LG_RETURN_IF_ERROR(rows.check(frame));
        const auto [outer, inner, picks] =
            std::tuple(rows.sizes.outer, rows.sizes.inner, rows.sizes.picks);
        constexpr int64_t block = kBlock * sizeof(T);
        const Instruction blocks{
            .columns = inner / kBlock, .out = {0}, .in = {{{0, 0, 0, block}, {1, 0, 0, block}}}};
        // Only different outer places may go to different threads: indices can repeat.
        frame.share(
            outer, outer * picks * (4 + inner / 4),
            [&, in = frame.at<T>(updates), out = frame.at<T>(y)](int64_t begin, int64_t end, int) {
              if (inner == 1)
                return rows.for_each(frame, begin * picks, end * picks,
                                     [=](int64_t to, int64_t from) { out[to] += in[from]; });
              rows.for_each(frame, begin * picks, end * picks, [&](int64_t to, int64_t from) {
                std::byte* const bases[] = {reinterpret_cast<std::byte*>(out + to),
                                            reinterpret_cast<std::byte*>(in + from)};
                if (blocks.columns > 0) add(blocks, bases);
                for (int64_t j = blocks.columns * kBlock; j < inner; ++j)
                  out[to + j] += in[from + j];
              });
            });
        return absl::OkStatus();
      });
  return {y};
}

// Floats run in f64, or a long sum would stall.
template <class T, class Op>
Arrays lower_running(const Lowered& op) {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  static constexpr int64_t kTogether = 64;
  const Array x = op.dense_operand(0), y = op.dense_result();
  const Around axis(op.node.shape(), op.node.axis());
  op.program.emit("running", {x, y}, [axis, x = Address(x), y = Address(y)](const Frame& frame) {
    const auto [outer, size, inner] = axis;
    const int64_t strips = divide_up(inner, kTogether);
    frame.share(outer * strips, 2 * outer * size * inner,
                [&, size = size, inner = inner](int64_t begin, int64_t end, int) {
                  for (int64_t strip = begin; strip < end; ++strip) {
                    const int64_t column = strip % strips * kTogether,
                                  first = strip / strips * size * inner + column;
                    const int64_t width = std::min(kTogether, inner - column);
                    const T* const in = frame.at<T>(x) + first;
                    T* const out = frame.at<T>(y) + first;
                    Total totals[kTogether];
                    for (int64_t j = 0; j < width; ++j) totals[j] = out[j] = in[j];
                    if (Total total = totals[0]; inner == 1) {
                      for (int64_t i = 1; i < size; ++i)
                        out[i] = static_cast<T>(total = Op()(total, in[i]));
                      continue;
                    }
                    for (int64_t at = inner; at < size * inner; at += inner) {
                      for (int64_t j = 0; j < width; ++j)
                        out[at + j] = static_cast<T>(totals[j] = Op()(totals[j], in[at + j]));
                    }
                  }
                });
    return absl::OkStatus();
  });
  return {y};
}

Arrays lower_arange(const Lowered& op) {
  const Array y = op.dense_result();
  op.program.emit("arange", {y}, [count = y.layout.count(), y = Address(y)](const Frame& frame) {
    int64_t* const out = frame.at<int64_t>(y);
    return share_elements(frame, count, 1, [=](int64_t begin, int64_t end) {
      std::iota(out + begin, out + end, begin);
    });
  });
  return {y};
}

Arrays lower_random(const Lowered& op) {
  const Array runs = op.dense_operand(0), y = op.dense_result();
  const RandomStream stream{static_cast<uint64_t>(op.node.get("seed")),
                            static_cast<uint32_t>(op.node.get("stream"))};
  const int64_t count = op.node.get<Shape>("shape").count().size(),
                bytes = count * size_of(y.dtype);
  op.program.emit("random", {runs, y},
                  [=, draw = find_random_kernel(y.dtype), batch = runs.layout.count(),
                   runs = Address(runs), y = Address(y)](const Frame& frame) {
                    const int64_t chunks = divide_up(count, kChunk);
                    frame.share(
                        batch * chunks, batch * bytes / 3, [&](int64_t begin, int64_t end, int) {
                          for (int64_t i = begin; i < end; ++i) {
                            const int64_t row = i / chunks, first = i % chunks * kChunk;
                            draw({stream.seed, stream.stream, frame.at<uint64_t>(runs)[row]}, first,
                                 std::min(first + kChunk, count), frame.at(y) + row * bytes);
                          }
                        });
                    return absl::OkStatus();
                  });
  return {y};
}

Arrays lower_dropout_bits(const Lowered& op) {
  const Array y = op.dense_result();
  op.program.emit("random", joined(op.x, {y}),
                  [x = op.x, y, element_bytes = op.node.get("element_bytes")](const Frame& frame) {
                    const DropoutBits bits{*frame.at<double>(x[0]), *frame.at<uint64_t>(x[1]),
                                           *frame.at<uint64_t>(x[2]), y.layout.sizes[0],
                                           element_bytes};
                    return share_elements(frame, bits.count, 16, [&](int64_t begin, int64_t end) {
                      bits.fill(begin, end, frame.at<bool>(y));
                    });
                  });
  return {y};
}

Arrays lower_adam(const Lowered& op) {
  Arrays arrays;
  for (size_t i = 0; i < op.x.size(); ++i) arrays.push_back(op.dense_operand(i));
  for (size_t i = 0; i < op.destinations.size(); ++i) arrays.push_back(op.dense_result(i));
  const AdamStep options{op.node.get<double>("beta1"), op.node.get<double>("beta2"),
                         op.node.get<double>("epsilon")};
  op.program.emit("adam", arrays,
                  [options, at = std::vector<Address>(arrays.begin(), arrays.end()),
                   count = arrays[0].layout.count(),
                   kernel = find_adam_kernel(arrays[0].dtype)](const Frame& frame) {
                    const auto step = static_cast<double>(*frame.at<int64_t>(at[4]));
                    const AdamJob job{
                        .in = {frame.at(at[0]), frame.at(at[1]), frame.at(at[2]), frame.at(at[3])},
                        .out = {frame.at(at[6]), frame.at(at[7]), frame.at(at[8])},
                        .beta1 = options.beta1,
                        .beta2 = options.beta2,
                        .epsilon = options.epsilon,
                        .rate = *frame.at<double>(at[5]) / (1 - std::pow(options.beta1, step)),
                        .correction = 1 / std::sqrt(1 - std::pow(options.beta2, step))};
                    return share_elements(frame, count, 1, [&](int64_t begin, int64_t end) {
                      kernel(job, begin, end);
                    });
                  });
  return part_of(arrays, op.x.size());
}

// concat and unslice. An operand that was written straight into its place needs no copy.
Arrays lower_placements(const Lowered& op) {
  const Array y = op.destinations[0]
                      ? *op.destinations[0]
                      : op.program.temporary(op.node.dtype(), op.node.shape().sizes(),
                                             memory_order(op.x[0].layout));
  if (op.node.is("unslice")) emit_zeros(op.program, y);
  const std::vector<Layout> places = op.node.op->placements(op.node, y.layout);
  for (size_t i = 0; i < places.size(); ++i) {
    if (op.x[i] != y.with(places[i])) emit_copy(op.program, op.x[i], y.with(places[i]));
  }
  return {y};
}

// Windows that overlap are added one position of the window at a time.
Arrays lower_fold(const Lowered& op) {
  const Array& x = op.x[0];
  const int rank = op.node.shape().rank();
  Ints order = memory_order(x.layout);
  std::erase_if(order, [=](int64_t axis) { return axis >= rank; });
  const Array y = op.program.temporary(x.dtype, op.node.shape().sizes(), order);
  const Layout place = op.node.op->placements(op.node, y.layout)[0];
  bool overlaps = false;
  for (int i = 0; i < place.rank() - rank; ++i) {
    const int64_t span = (place.sizes[rank + i] - 1) * op.node.get<Ints>("dilations")[i] + 1;
    overlaps = overlaps || (span > op.node.get<Ints>("strides")[i] &&
                            place.sizes[op.node.get<Ints>("axes")[i]] > 1);
  }
  if (overlaps || place.count() != y.layout.count()) emit_zeros(op.program, y);
  if (!overlaps) {
    emit_copy(op.program, x, y.with(place));
    return {y};
  }
  const auto front = [=](const Layout& all, int64_t offset) {
    return Layout{part_of(all.sizes, 0, rank), part_of(all.strides, 0, rank), offset};
  };
  const auto taps = [=](const Layout& all) {
    return Layout{part_of(all.sizes, rank), part_of(all.strides, rank), all.offset}.offsets();
  };
  const Ints from = taps(x.layout), to = taps(place);
  for (size_t i = 0; i < from.size(); ++i) {
    const Array part = y.with(front(place, to[i]));
    emit_map(op.program, "add", part, x.with(front(x.layout, from[i])), part);
  }
  return {y};
}

template <class T>
Lower find_typed(const NodeData& node) {
  if (node.is("index_add")) return lower_index_add<T>;
  if (node.is("cumsum")) return lower_running<T, std::plus<>>;
  if (node.is("cumprod")) return lower_running<T, std::multiplies<>>;
  return nullptr;
}

}  // namespace

Array Lowered::dense_result(size_t i) const {
  if (destinations[i] && destinations[i]->layout.is_dense()) return *destinations[i];
  return program.temporary(node.results[i].dtype, node.results[i].shape.sizes());
}

Lower find_lowering(const NodeData& node) {
  const DType dtype = node.dtype();
  if (node.is("fused")) return lower_fused;
  if (node.is("contract") || node.is("contract_add"))
    return is_float(dtype) ? lower_contract : nullptr;
  if (node.is("adam_step")) return is_half(dtype) ? nullptr : lower_adam;
  if (node.is("check")) return lower_check;
  if (node.is("gather")) return lower_gather;
  if (node.is("arange")) return lower_arange;
  if (node.is("random_unit")) return lower_random;
  if (node.is("dropout_bits")) return lower_dropout_bits;
  if (node.is("concat") || node.is("unslice")) return lower_placements;
  if (node.is("fold_windows")) return lower_fold;
  if (dtype == DType::f64) return find_typed<double>(node);
  if (dtype == DType::i64) return find_typed<int64_t>(node);
  return is_float(dtype) ? find_typed<float>(node) : nullptr;  // Half types are widened by then.
}

}  // namespace lazygrad::cpu
