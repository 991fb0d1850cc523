#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr AttributeSpec kWindowSize = {"size", Kind::integers};

Ints last_axes(int rank, size_t count) {
  return count_up(rank - static_cast<int64_t>(count), rank);
}

constexpr Op kFirstMax = {
    .name = "first_max",
    .doc = "(internal): reduce_max, whose gradient goes whole to the first of any ties.",
    .attributes = {kAxes, kKeep},
    .shape = reduced_floats,
    .expand = [](const Call& c) -> Nodes {
      return {as_result(c, reduce_max(c.x[0], c.get<Ints>("axes"), kKeepDims))};
    },
    .reverse = [](const Call& c) -> Nodes {
      const Node& x = c.x[0];
      const Ints& axes = c.get<Ints>("axes");
      std::vector<Dim> window(x.rank(), 1);
      for (const int64_t axis : axes) window[axis] = x.shape().dims()[axis];
      const Dim count = reduced_count(x.shape(), axes);
      const Node place = cast(reshape(arange(c.graph, count), window), x.dtype());
      const Node best = with_kept_dims(c, c.y[0]);
      const Node first = reduce_min(where(x < best, count, place), axes, kKeepDims);
      return {where(equal(place, first), with_kept_dims(c, c.g[0]), 0)};
    },
    .batch = batch_along_axes,
};

Node first_max(const Node& x, const Ints& axes) { return reduce(kFirstMax, x, axes, false); }

Node pool_windows(const Call& c, const Node& x, double padding_value) {
  const Ints &size = c.get<Ints>("size"), &padding = c.get<Ints>("padding");
  if (!is_float(x.dtype())) return c.fail("needs floats, not ", x.dtype())[0];
  if (padding.size() != size.size() || std::ssize(size) > x.rank()) {
    return c.fail("needs a size and a padding for each pooled axis")[0];
  }
  for (size_t i = 0; i < size.size(); ++i) {
    if (padding[i] > size[i] / 2) return c.fail("the padding is over half the window")[0];
  }
  return windows(
      pad_both_sides(x, padding, padding_value),
      {last_axes(x.rank(), size.size()), size, c.get<Ints>("stride"), c.get<Ints>("dilation")});
}

Nodes expand_max_pool(const Call& c) {
  const Node patches = pool_windows(c, c.x[0], -kInfinity);
  return {first_max(patches, last_axes(patches.rank(), c.get<Ints>("size").size()))};
}

Nodes expand_avg_pool(const Call& c) {
  const Node& x = c.x[0];
  const auto spatial = static_cast<int>(c.get<Ints>("size").size());
  const auto total = [&](const Node& values) {
    const Node patches = pool_windows(c, values, 0);
    return reduce_sum(patches, last_axes(patches.rank(), spatial));
  };
  if (c.get("count_padding") != 0) return {total(x) / product(c.get<Ints>("size"))};
  return {total(x) /
          total(broadcast_to(number_like(x, 1), x.shape().part(x.rank() - spatial, x.rank())))};
}

constexpr Op pool_op(std::string_view name, std::string_view doc, RuleFunction expand) {
  return {.name = name,
          .doc = doc,
          .attributes = {{kWindowSize,
                          {"stride", Kind::integers},
                          {"padding", Kind::integers},
                          {"dilation", Kind::integers},
                          {"count_padding", Kind::integer}}},
          .expand = expand};
}

constexpr Op kMaxPool1d = pool_op(
    "max_pool1d",
    "max_pool1d(x, size, {.stride = size, .padding, .dilation}): The largest in each window. The "
    "first of any ties gets the gradient.",
    expand_max_pool);
constexpr Op kMaxPool2d =
    pool_op("max_pool2d", "max_pool2d(x, size, options): The same on two axes.", expand_max_pool);
constexpr Op kAvgPool1d = pool_op("avg_pool1d",
                                  "avg_pool1d(x, size, {.stride = size, .padding, .count_padding = "
                                  "true}): The mean of each window.",
                                  expand_avg_pool);
constexpr Op kAvgPool2d =
    pool_op("avg_pool2d", "avg_pool2d(x, size, options): The same on two axes.", expand_avg_pool);

// Window i of `count` runs from floor(i * size / count) to ceil((i + 1) * size / count).
Node pool_adaptively(const Node& x, int axis, int64_t count, bool is_max) {
  const Shape& shape = x.shape();
  const Dim size = shape[axis], length = size / count;
  const auto reduced = [&](const Node& cut) {
    return is_max ? first_max(cut, {axis + 1}) : reduce_sum(cut, axis + 1);
  };
  if (length * count == size) {
    const Node y = reduced(reshape(
        x, join(join(shape.part(0, axis), {count, length}), shape.part(axis + 1, x.rank()))));
    return is_max ? y : y / length;
  }
  const Node window = unsqueeze(arange(x.graph(), count), 1);
  const Node begin = floor_divide(window * size, count);
  const Node end = floor_divide((window + 1) * size + (count - 1), count);
  const Node index = begin + arange(x.graph(), length + 2),
             cut = gather(x, minimum(index, end - 1), axis);
  if (is_max) return reduced(cut);
  const auto lined_up = [&](const Node& v) {
    return reshape(v, join(v.shape(), Ints(x.rank() - axis - 1, 1)));
  };
  return reduced(where(lined_up(index < end), cut, 0)) /
         lined_up(cast(flatten(end - begin), x.dtype()));
}

template <bool is_max>
Nodes expand_adaptive(const Call& c) {
  const Ints& size = c.get<Ints>("size");
  Node x = c.x[0];
  const int rank = x.rank();
  if (std::ssize(size) > rank || !is_float(x.dtype()))
    return c.fail("needs floats, with an axis for each size");
  // The last axis goes first, so that ties go to the first in row-major order.
  for (int back = 1; back <= std::ssize(size) && x.ok(); ++back) {
    if (size.end()[-back] < 1) return c.fail("a size must be positive");
    x = pool_adaptively(x, rank - back, size.end()[-back], is_max);
  }
  return {x};
}

constexpr Op adaptive_op(std::string_view name, std::string_view doc, RuleFunction expand) {
  return {.name = name, .doc = doc, .attributes = {kWindowSize}, .expand = expand};
}

constexpr Op kAdaptiveMaxPool1d = adaptive_op(
    "adaptive_max_pool1d", "adaptive_max_pool1d(x, size): Max pooling down to that size.",
    expand_adaptive<true>);
constexpr Op kAdaptiveMaxPool2d =
    adaptive_op("adaptive_max_pool2d", "adaptive_max_pool2d(x, size): The same on two axes.",
                expand_adaptive<true>);
constexpr Op kAdaptiveAvgPool1d = adaptive_op(
    "adaptive_avg_pool1d", "adaptive_avg_pool1d(x, size): Average pooling down to that size.",
    expand_adaptive<false>);
constexpr Op kAdaptiveAvgPool2d =
    adaptive_op("adaptive_avg_pool2d", "adaptive_avg_pool2d(x, size): The same on two axes.",
                expand_adaptive<false>);

Node pool(const Op& op, int spatial, const Operand& x, const PerAxis& size,
          const PoolOptions& options) {
  return make_node(op, {x},
                   {size.resolve(spatial), options.stride.value_or(size).resolve(spatial),
                    options.padding.resolve(spatial), options.dilation.resolve(spatial),
                    int64_t{options.count_padding}});
}

}  // namespace

OpList pooling_ops() {
  return {&kMaxPool1d,         &kMaxPool2d,         &kAvgPool1d,
          &kAvgPool2d,         &kAdaptiveMaxPool1d, &kAdaptiveMaxPool2d,
          &kAdaptiveAvgPool1d, &kAdaptiveAvgPool2d, &kFirstMax};
}

Node max_pool1d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool(kMaxPool1d, 1, x, size, options);
}
Node max_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool(kMaxPool2d, 2, x, size, options);
}
Node avg_pool1d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool(kAvgPool1d, 1, x, size, options);
}
Node avg_pool2d(const Operand& x, const PerAxis& size, const PoolOptions& options) {
  return pool(kAvgPool2d, 2, x, size, options);
}
Node adaptive_max_pool1d(const Operand& x, const PerAxis& size) {
  return make_node(kAdaptiveMaxPool1d, {x}, {size.resolve(1)});
}
Node adaptive_max_pool2d(const Operand& x, const PerAxis& size) {
  return make_node(kAdaptiveMaxPool2d, {x}, {size.resolve(2)});
}
Node adaptive_avg_pool1d(const Operand& x, const PerAxis& size) {
  return make_node(kAdaptiveAvgPool1d, {x}, {size.resolve(1)});
}
Node adaptive_avg_pool2d(const Operand& x, const PerAxis& size) {
  return make_node(kAdaptiveAvgPool2d, {x}, {size.resolve(2)});
}
}  // namespace lazygrad
