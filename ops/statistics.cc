#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr AttributeSpec kCorrection = {"correction", Kind::integer};

Node sum_kept(const Call& c, const Node& x) {
  return reduce_sum(x, c.get<Ints>("axes"), kKeepDims);
}
Node mean_kept(const Call& c, const Node& x) {
  return reduce_mean(x, c.get<Ints>("axes"), kKeepDims);
}
Dim count_of(const Call& c) { return reduced_count(c.x[0].shape(), c.get<Ints>("axes")); }

// The largest element, to take out of a sum, or `otherwise` where it is of no use for that.
Node finite_peak(const Call& c, const Node& x, double otherwise) {
  if (count_of(c) == 0) return number_like(x, otherwise);
  const Node peak = stop_gradient(reduce_max(x, c.get<Ints>("axes"), kKeepDims));
  return where(is_finite(peak), peak, otherwise);
}

// A value near the mean. That of a large x is the mean of a sixteenth of it, which saves a pass,
// and is never so far off that taking the squares about it costs more than four bits.
Node centre_of(const Call& c) {
  constexpr int64_t kShare = 16, kLeastSampled = 1 << 13;
  Node x = c.x[0];
  std::optional<int> cut;  // Not the batch, if there is a choice: it may be innermost in memory.
  for (const int64_t axis : c.get<Ints>("axes")) {
    if (x.shape()[static_cast<int>(axis)].size() >= kShare && cut.value_or(0) == 0) cut = axis;
  }
  if (cut && x.shape().is_known() && count_of(c).size() >= kLeastSampled)
    x = slice(x, *cut, 0, (x.shape()[*cut] + (kShare - 1)) / kShare);
  const Node mean = mean_kept(c, x);
  return where(is_finite(mean), mean, 0);
}

constexpr Op kMoments = {
    .name = "moments",
    .doc =
        "moments(x, axes, {.keep_dims, .shift}): The mean, and the variance with the n divisor. "
        "The shift, by default near the mean, is taken off before squaring and gets no gradient.",
    .operands = kAnyCount,  // x, and perhaps the shift.
    .attributes = {kAxes, kKeep},
    .expand = [](const Call& c) -> Nodes {
      const Node& x = c.x[0];
      const Shape kept = reduced_shape(x.shape(), c.get<Ints>("axes"), true);
      Node shift = c.x.size() > 1 ? c.x[1] : centre_of(c);
      // A shift in the shape of the results lines up with them, not with the last axes of x.
      if (shift.shape() == reduced_shape(x.shape(), c.get<Ints>("axes"), false)) {
        shift = reshape(shift, kept);
      }
      shift = stop_gradient(broadcast_to(shift, kept));
      const Node offset = mean_kept(c, x - shift);
      const Node spread = mean_kept(c, square(x - shift)) - square(offset);
      return {as_result(c, offset + shift), as_result(c, where(spread < 0, 0, spread))};
    },
    .reverse = [](const Call& c) -> Nodes {
      const Node count = number_like(c.x[0], count_of(c));
      return {(c.x[0] - with_kept_dims(c, c.y[0])) * (with_kept_dims(c, c.g[1]) * 2 / count) +
              with_kept_dims(c, c.g[0]) / count};
    },
};

constexpr Op kVariance = {
    .name = "variance",
    .doc =
        "variance(x, axes = all_axes, {.keep_dims, .correction = 0}): With the divisor "
        "n - correction.",
    .attributes = {kAxes, kKeep, kCorrection},
    .shape = reduced_floats,
    .expand = [](const Call& c) -> Nodes {
      const Node divisor = relu(number_like(c.x[0], count_of(c) - c.get("correction")));
      return {as_result(c, sum_kept(c, square(c.x[0] - mean_kept(c, c.x[0]))) / divisor)};
    },
};

constexpr Op kStddev = {
    .name = "stddev",
    .doc =
        "stddev(x, axes = all_axes, {.keep_dims, .correction = 0}): The root of the variance. "
        "Its gradient is 0 where it is 0.",
    .attributes = {kAxes, kKeep, kCorrection},
    .shape = reduced_floats,
    .expand = [](const Call& c) -> Nodes {
      const Node spread = make_node(kVariance, {c.x[0]}, c.node.attributes),
                 is_zero = equal(spread, 0);
      return {where(is_zero, 0, sqrt(where(is_zero, 1, spread)))};
    },
};

constexpr Op kNorm1 = {
    .name = "norm1",
    .doc = "norm1(x, axes = all_axes, {.keep_dims}): The sum of absolute values.",
    .attributes = {kAxes, kKeep},
    .shape = reduced_floats,
    .expand = [](const Call& c) -> Nodes { return {as_result(c, sum_kept(c, abs(c.x[0])))}; },
};

constexpr Op kNorm2 = {
    .name = "norm2",
    .doc =
        "norm2(x, axes = all_axes, {.keep_dims}): The Euclidean norm, without overflow or "
        "underflow. Its gradient is 0 where it is 0.",
    .attributes = {kAxes, kKeep},
    .shape = reduced_floats,
    .expand = [](const Call& c) -> Nodes {
      const Node& x = c.x[0];
      const Node peak = finite_peak(c, abs(x), 1), scale = where(peak > 0, peak, 1);
      return {as_result(c, sqrt(sum_kept(c, square(x / scale))) * scale)};
    },
    .reverse = [](const Call& c) -> Nodes {
      const Node norm = with_kept_dims(c, c.y[0]);
      return {c.x[0] / where(equal(norm, 0), 1, norm) * with_kept_dims(c, c.g[0])};
    },
    .batch = batch_along_axes,
};

constexpr Op kNormMax = {
    .name = "norm_max",
    .doc = "norm_max(x, axes = all_axes, {.keep_dims}): The largest absolute value.",
    .attributes = {kAxes, kKeep},
    .expand = [](const Call& c) -> Nodes {
      return {as_result(c, reduce_max(abs(c.x[0]), c.get<Ints>("axes"), kKeepDims))};
    },
};

constexpr Op kLogsumexp = {
    .name = "logsumexp",
    .doc = "logsumexp(x, axes = all_axes, {.keep_dims}): log(sum(exp(x))), without overflow.",
    .attributes = {kAxes, kKeep},
    .shape = reduced_floats,
    .expand = [](const Call& c) -> Nodes {
      const Node peak = finite_peak(c, c.x[0], 0);
      return {as_result(c, log(sum_kept(c, exp(c.x[0] - peak))) + peak)};
    },
};

}  // namespace

OpList statistics_ops() {
  return {&kMoments, &kVariance, &kStddev, &kNorm1, &kNorm2, &kNormMax, &kLogsumexp};
}

Moments moments(const Operand& x, const Axes& axes, const MomentsOptions& options) {
  Operands operands = {x};
  if (options.shift) operands.emplace_back(*options.shift);
  const Nodes results =
      make_nodes(kMoments, operands, {axes.resolve(x.rank()), int64_t{options.keep_dims}});
  return {results.front(), results.back()};
}
Node variance(const Operand& x, const Axes& axes, VarianceOptions options) {
  return reduce(kVariance, x, axes, options.keep_dims, {int64_t{options.correction}});
}
Node stddev(const Operand& x, const Axes& axes, VarianceOptions options) {
  return reduce(kStddev, x, axes, options.keep_dims, {int64_t{options.correction}});
}
Node norm1(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kNorm1, x, axes, options.keep_dims);
}
Node norm2(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kNorm2, x, axes, options.keep_dims);
}
Node norm_max(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kNormMax, x, axes, options.keep_dims);
}
Node logsumexp(const Operand& x, const Axes& axes, ReduceOptions options) {
  return reduce(kLogsumexp, x, axes, options.keep_dims);
}

}  // namespace lazygrad
