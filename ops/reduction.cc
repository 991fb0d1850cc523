#include <bit>

#include "lazygrad/ops/rules.h"
#include "lazygrad/ops/scalar.h"

namespace lazygrad {
namespace {

// Folds each result's elements with f, starting from the first, or `empty` if there is none.
template <auto f, int empty>
absl::Status reduce_kernel(const NodeData& node, In x, Out y) {
  const Ints& axes = node.get<Ints>("axes");
  Ints order = count_up(0, x[0].shape().rank());
  std::erase_if(order, [&](int64_t axis) { return index_of(axes, axis) >= 0; });
  order = joined(order, axes);
  const int64_t count = reduced_count(x[0].shape(), axes).size();
  return visit_widened(y[0], [&]<class T>(T) {
    const auto in = x[0].data<T>();
    const auto out = y[0].data<T>();
    std::fill(out.begin(), out.end(), T{empty});
    // As a tree, so that a long sum in f64 does not drift: one total for each bit of the terms so
    // far.
    std::array<T, 64> totals{};
    int64_t seen = 0, depth = 0;
    T* next = out.data();
    for_each_offset(x[0].layout().permute(order), [&](int64_t at) {
      totals[depth++] = in[at];
      int64_t merges = ++seen == count ? depth - 1 : std::countr_zero<uint64_t>(seen);
      for (; merges > 0; --merges, --depth)
        totals[depth - 2] = f(totals[depth - 2], totals[depth - 1]);
      if (seen < count) return;
      *next++ = totals[0];
      seen = depth = 0;
    });
    return absl::OkStatus();
  });
}

Types accumulated_type(Inference& in) {
  if (!is_float(in.dtype(0)) && in.dtype(0) != DType::i64) return in.fail("needs floats or i64");
  return reduced_type(in);
}

Types extreme_type(Inference& in) {
  Types types = reduced_type(in);
  if (in.failure.empty() && reduced_count(in.shape(0), in.node.get<Ints>("axes")) == 0) {
    return in.fail("has no value over an empty axis");
  }
  return types;
}

constexpr Op kReduceSum = {
    .name = "reduce_sum",
    .doc = "reduce_sum(x, axes = all_axes, {.keep_dims}): The sum; i64 for integers.",
    .attributes = {kAxes, kKeep},
    .shape = accumulated_type,
    .kernel = reduce_kernel<[](auto a, auto b) { return a + b; }, 0>,
    .reverse = [](const Call& c) -> Nodes {
      return {broadcast_to(with_kept_dims(c, c.g[0]), c.x[0].shape())};
    },
    .batch = batch_along_axes,
};

// The product of all the others along an axis, without dividing: there may be zeros.
Node product_of_others(const Node& x, int axis) {
  const auto before = [axis](const Node& values) {
    const Shape& shape = values.shape();
    const Node shifted =
        concat({broadcast_to(number_like(values, 1), shape.with(axis, 1)), values}, axis);
    return cumprod(slice(shifted, axis, 0, shape[axis]), axis);
  };
  return before(x) * flip(before(flip(x, axis)), axis);
}

constexpr Op kReduceProd = {
    .name = "reduce_prod",
    .doc = "reduce_prod(x, axes = all_axes, {.keep_dims}): The product; i64 for integers.",
    .attributes = {kAxes, kKeep},
    .shape = accumulated_type,
    .kernel = reduce_kernel<[](auto a, auto b) { return a * b; }, 1>,
    .reverse = [](const Call& c) -> Nodes {
      Node slope = with_kept_dims(c, c.g[0]), partial = c.x[0];
      for (const int64_t axis : c.get<Ints>("axes")) {
        slope = slope * product_of_others(partial, static_cast<int>(axis));
        partial = reduce_prod(partial, Ints{axis}, kKeepDims);
      }
      return {slope};
    },
    .batch = batch_along_axes,
};

Nodes share_among_ties(const Call& c) {
  const Node is_tied = equal(c.x[0], with_kept_dims(c, c.y[0]));
  const Node ties = where(is_tied, number_like(c.x[0], 1), 0);
  return {ties * (with_kept_dims(c, c.g[0]) / reduce_sum(ties, c.get<Ints>("axes"), kKeepDims))};
}

constexpr Op kReduceMax = {
    .name = "reduce_max",
    .doc = "reduce_max(x, axes = all_axes, {.keep_dims}): The largest. Ties share the gradient.",
    .attributes = {kAxes, kKeep},
    .shape = extreme_type,
    .kernel = reduce_kernel<[](auto a, auto b) { return scalar::maximum(a, b); }, 0>,
    .reverse = share_among_ties,
    .batch = batch_along_axes,
};

constexpr Op kReduceMin = {
    .name = "reduce_min",
    .doc = "reduce_min(x, axes = all_axes, {.keep_dims}): The smallest. Ties share the gradient.",
    .attributes = {kAxes, kKeep},
    .shape = extreme_type,
    .kernel = reduce_kernel<[](auto a, auto b) { return scalar::minimum(a, b); }, 0>,
    .reverse = share_among_ties,
    .batch = batch_along_axes,
};

constexpr Op kReduceMean = {
    .name = "reduce_mean",
    .doc = "reduce_mean(x, axes = all_axes, {.keep_dims}): The mean; NaN over an empty axis.",
    .attributes = {kAxes, kKeep},
    .shape = reduced_floats,
    .expand = [](const Call& c) -> Nodes {
      const Ints& axes = c.get<Ints>("axes");
      return {
          as_result(c, reduce_sum(c.x[0], axes, kKeepDims) / reduced_count(c.x[0].shape(), axes))};
    },
};

Nodes reduce_booleans(const Call& c, bool all) {
  const Ints& axes = c.get<Ints>("axes");
  const Node count = reduce_sum(cast(c.x[0], DType::boolean), axes, kKeepDims);
  return {as_result(c, all ? equal(count, reduced_count(c.x[0].shape(), axes)) : count > 0)};
}

constexpr Op kReduceAny = {
    .name = "reduce_any",
    .doc = "reduce_any(x, axes = all_axes, {.keep_dims}): Whether any element is not zero.",
    .attributes = {kAxes, kKeep},
    .expand = [](const Call& c) { return reduce_booleans(c, false); },
};

constexpr Op kReduceAll = {
    .name = "reduce_all",
    .doc = "reduce_all(x, axes = all_axes, {.keep_dims}): Whether no element is zero.",
    .attributes = {kAxes, kKeep},
    .expand = [](const Call& c) { return reduce_booleans(c, true); },
};

Nodes first_index_of(const Call& c, const Node& best) {
  const Ints& axes = c.get<Ints>("axes");
  if (!best.ok() || axes.size() != 1) return best.ok() ? c.fail("takes one axis") : Nodes{best};
  const Node& x = c.x[0];
  const int axis = static_cast<int>(axes[0]);
  // Floats count exactly this far, and reduce faster than integers.
  const Dim size = x.shape()[axis];
  const bool is_short = size.is_known() && size.size() < 1 << 24 && is_float(x.dtype());
  const Node index = cast(count_along(x, axis), is_short ? x.dtype() : DType::i64);
  const Node candidates = where(equal(x, best), index, where(equal(x, x), size, index));
  return {as_result(c, cast(reduce_min(candidates, axis, kKeepDims), DType::i64))};
}

constexpr Op kArgmax = {
    .name = "argmax",
    .doc =
        "argmax(x, axis = -1, {.keep_dims}): The index of the first largest, or of the first NaN.",
    .attributes = {kAxes, kKeep},
    .expand =
        [](const Call& c) {
          return first_index_of(c, reduce_max(c.x[0], c.get<Ints>("axes"), kKeepDims));
        },
};

constexpr Op kArgmin = {
    .name = "argmin",
    .doc =
        "argmin(x, axis = -1, {.keep_dims}): The index of the first smallest, or of the first NaN.",
    .attributes = {kAxes, kKeep},
    .expand =
        [](const Call& c) {
          return first_index_of(c, reduce_min(c.x[0], c.get<Ints>("axes"), kKeepDims));
        },
};

}  // namespace

OpList reduction_ops() {
  return {&kReduceSum, &kReduceProd, &kReduceMean, &kReduceMax, &kReduceMin,
          &kReduceAny, &kReduceAll,  &kArgmax,     &kArgmin};
}

Shape reduced_shape(const Shape& shape, const Ints& axes, bool keep_dims) {
  std::vector<Dim> dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_reduced = index_of(axes, axis) >= 0;
    if (!is_reduced || keep_dims) dims.push_back(is_reduced ? Dim(1) : shape[axis]);
  }
  return dims;
}

Dim reduced_count(const Shape& shape, const Ints& axes) {
  Dim count = 1;
  for (const int64_t axis : axes) count = count * shape[static_cast<int>(axis)];
  return count;
}

Types reduced_type(Inference& in) {
  const Ints& axes = in.node.get<Ints>("axes");
  in.has_axes(axes, in.shape(0).rank());
  return {{in.dtype(0), reduced_shape(in.shape(0), axes, in.node.get("keep_dims") != 0)}};
}

Types reduced_floats(Inference& in) { return in.is_float(0) ? reduced_type(in) : Types(); }

Node with_kept_dims(const Call& c, const Node& result) {
  return reshape(result, reduced_shape(c.x[0].shape(), c.get<Ints>("axes"), true));
}

Node as_result(const Call& c, const Node& kept) {
  return reshape(kept, reduced_shape(c.x[0].shape(), c.get<Ints>("axes"), c.get("keep_dims") != 0));
}

Node reduce(const Op& op, const Operand& x, const Axes& axes, bool keep_dims, Attributes rest) {
  return make_node(op, {x}, joined<Attribute>({axes.resolve(x.rank()), int64_t{keep_dims}}, rest));
}

Operand accumulated(const Operand& x) {
  return is_float(x.dtype()) ? x : Operand(cast(x, DType::i64), x.source());
}

Node reduce_sum(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kReduceSum, accumulated(x), axes, options.keep_dims);
}
Node reduce_prod(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kReduceProd, accumulated(x), axes, options.keep_dims);
}
Node reduce_mean(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kReduceMean, x, axes, options.keep_dims);
}
Node reduce_max(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kReduceMax, x, axes, options.keep_dims);
}
Node reduce_min(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kReduceMin, x, axes, options.keep_dims);
}
Node reduce_any(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kReduceAny, x, axes, options.keep_dims);
}
Node reduce_all(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kReduceAll, x, axes, options.keep_dims);
}
Node argmax(const Operand& x, int axis, ReduceOptions options) {
  return reduce(kArgmax, x, axis, options.keep_dims);
}
Node argmin(const Operand& x, int axis, ReduceOptions options) {
  return reduce(kArgmin, x, axis, options.keep_dims);
}

}  // namespace lazygrad
