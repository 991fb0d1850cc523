// The steps of the ops that do not fuse, contract or index.
#include <cmath>
#include <cstring>
#include <numeric>

#include "lazygrad/graph/build.h"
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

// Under vmap, with a run count for each row. Other draws are part of a loop.
Arrays lower_random(const Lowered& op) {
  const Array runs = op.dense_operand(0), y = op.dense_result();
  const std::array key = {op.node.get("seed"), op.node.get("stream")};
  const int64_t count = op.node.get<Shape>("shape").count().size(),
                bytes = count * size_of(y.dtype);
  const Instruction draw{.run = find_random_kernel(y.dtype),
                         .columns = count,
                         .out = {2},
                         .in = {{{0}, {0, sizeof(int64_t)}, {1}, {1}}}};
  op.program.emit(
      "random", {runs, y},
      [=, rows = runs.layout.count(), runs = Address(runs), y = Address(y)](const Frame& frame) {
        frame.share(rows, rows * bytes / 3, [&, key = key](int64_t begin, int64_t end, int) {
          for (int64_t row = begin; row < end; ++row) {
            std::byte* const bases[] = {
                reinterpret_cast<std::byte*>(const_cast<int64_t*>(key.data())),
                frame.at(runs) + row * sizeof(int64_t), frame.at(y) + row * bytes};
            draw.run(draw, bases);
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
  if (node.is("cumsum")) return lower_running<T, std::plus<>>;
  if (node.is("cumprod")) return lower_running<T, std::multiplies<>>;
  return nullptr;
}

}  // namespace

Array Lowered::dense_result(size_t i) const {
  if (destinations[i] && destinations[i]->layout.is_dense()) return *destinations[i];
  return program.temporary(node.results[i].dtype, node.results[i].shape.sizes());
}

absl::Status Explainer::operator()(const Frame& frame) const {
  std::vector<Tensor> tensors;
  for (const Array& x : operands_)
    tensors.push_back(Tensor::over(x.layout.sizes, x.dtype, frame.at(x), x.layout.strides));
  return evaluate(*node_, tensors).status();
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
  if (node.is("index_add") && (is_float(dtype) || dtype == DType::i64)) return lower_index_add;
  if (dtype == DType::f64) return find_typed<double>(node);
  if (dtype == DType::i64) return find_typed<int64_t>(node);
  return is_float(dtype) ? find_typed<float>(node) : nullptr;  // Half types are widened by then.
}

}  // namespace lazygrad::cpu
