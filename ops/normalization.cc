#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr AttributeSpec kEpsilon = {"epsilon", Kind::real};

Types same_floats_along_axes(Inference& in) {
  in.is_float(0);
  in.has_axes(in.node.get<Ints>("axes"), in.shape(0).rank());
  return {type_of(in.node.operands[0])};
}

Node mean_kept(const Node& x, const Ints& axes) { return reduce_mean(x, axes, kKeepDims); }
Node centred(const Node& x, const Ints& axes) { return x - mean_kept(x, axes); }
Node spread_of(const Node& x, const Ints& axes) {
  return mean_kept(square(centred(x, axes)), axes);
}
Node inverse_stddev(const Call& c) {
  return rsqrt(spread_of(c.x[0], c.get<Ints>("axes")) + c.get<double>("epsilon"));
}

constexpr Op kNormalize = {
    .name = "normalize",
    .doc = "(internal): (x - mean) / sqrt(variance + epsilon), the core of the norms.",
    .attributes = {kAxes, kEpsilon},
    .shape = same_floats_along_axes,
    .expand = [](const Call& c) -> Nodes {
      return {centred(c.x[0], c.get<Ints>("axes")) * inverse_stddev(c)};
    },
    .reverse = [](const Call& c) -> Nodes {
      const Ints& axes = c.get<Ints>("axes");
      return {(centred(c.g[0], axes) - c.y[0] * mean_kept(c.g[0] * c.y[0], axes)) *
              inverse_stddev(c)};
    },
};

Node normalize(const Call& c, const Node& x, const Ints& axes) {
  return make_node(kNormalize, {x}, {axes, c.get<double>("epsilon")});
}

Node affine(const Node& x, const Node& weight, const Node& bias) {
  return reshape(scalar_constant(bias.value()) == 0.0 ? x * weight : x * weight + bias, x.shape());
}

Ints weighted_axes(const Call& c) {
  return count_up(c.x[0].rank() - std::max(c.x[1].rank(), 1), c.x[0].rank());
}

constexpr Op kLayerNorm = {
    .name = "layer_norm",
    .doc =
        "layer_norm(x, {.weight, .bias, .epsilon = 1e-5}): Normalizes over the weight's axes, "
        "or the last one.",
    .operands = 3,
    .attributes = {kEpsilon},
    .expand = [](const Call& c) -> Nodes {
      return {affine(normalize(c, c.x[0], weighted_axes(c)), c.x[1], c.x[2])};
    },
};

constexpr Op kRmsNorm = {
    .name = "rms_norm",
    .doc = "rms_norm(x, {.weight, .bias, .epsilon = 1e-5}): Divides by the root mean square.",
    .operands = 3,
    .attributes = {kEpsilon},
    .expand = [](const Call& c) -> Nodes {
      if (c.x[0].rank() < std::max(c.x[1].rank(), 1)) return c.fail("x has too few axes");
      const Node scale =
          rsqrt(mean_kept(square(c.x[0]), weighted_axes(c)) + c.get<double>("epsilon"));
      return {affine(c.x[0] * scale, c.x[1], c.x[2])};
    },
};

// A value per channel, or a scalar, lined up with axis 1 of x.
Node per_channel(const Node& values, const Node& x) {
  if (values.rank() == 0) return values;
  return reshape(values, ones_but(x.rank(), 1, x.shape()[1]));
}

constexpr Op kGroupNorm = {
    .name = "group_norm",
    .doc =
        "group_norm(x, groups, {.weight, .bias, .epsilon = 1e-5}): Normalizes each sample's "
        "groups of channels.",
    .operands = 3,
    .attributes = {kEpsilon, {"groups", Kind::integer}},
    .expand = [](const Call& c) -> Nodes {
      const Node& x = c.x[0];
      const Shape& shape = x.shape();
      const int64_t groups = c.get("groups");
      if (x.rank() < 2) return c.fail("needs [batch, channels, ...]");
      const Node grouped =
          reshape(x, join({shape[0], groups, shape[1] / groups}, shape.part(2, x.rank())));
      if (groups < 1 || !grouped.ok())
        return c.fail(shape[1], " channels do not divide into ", groups, " groups");
      const Node y = reshape(normalize(c, grouped, count_up(2, x.rank() + 1)), shape);
      return {affine(y, per_channel(c.x[1], x), per_channel(c.x[2], x))};
    },
};

constexpr Op kBatchNorm = {
    .name = "batch_norm",
    .doc =
        "batch_norm(x, running_mean, running_variance, {.weight, .bias, .epsilon = 1e-5, "
        ".momentum = 0.1}): Normalizes each channel. Training entries update the statistics.",
    .operands = 6,  // x, weight, bias, the two statistics, and the mode.
    .attributes = {kEpsilon, {"momentum", Kind::real}},
    .expand = [](const Call& c) -> Nodes {
      const Node &x = c.x[0], &training = c.x[5];
      if (x.rank() < 2) return c.fail("needs [batch, channels, ...]");
      const Ints axes = joined({0}, count_up(2, x.rank()));
      const Node given = number_like(x, reduced_count(x.shape(), axes));
      const Node count = check(given, logical_or(not_equal(given, 1), logical_not(training)),
                               "batch_norm: training needs more than one value per channel");
      const Node mean = reduce_sum(x, axes, kKeepDims) / count;
      const Node squares = reduce_sum(square(x - mean), axes, kKeepDims);
      const Node old_mean = per_channel(c.x[3], x), old_variance = per_channel(c.x[4], x);
      const Node scale =
          rsqrt(where(training, squares / count, old_variance) + c.get<double>("epsilon"));
      const Node y = affine(x - where(training, mean, old_mean), scale * per_channel(c.x[1], x),
                            per_channel(c.x[2], x));
      const auto blended = [&](const Node& old, const Node& fresh, const Node& like) -> Node {
        if (like.rank() == 0 && x.shape()[1] != 1) return like;  // One number for all channels.
        const double share = c.get<double>("momentum");
        return reshape(stop_gradient(where(count > 0, old * (1 - share) + fresh * share, old)),
                       like.shape());
      };
      return {y, blended(old_mean, mean, c.x[3]),
              blended(old_variance, squares / (count - 1), c.x[4])};
    },
};

constexpr Op kStandardize = {
    .name = "standardize",
    .doc =
        "standardize(x, axes = 0, floor = 1e-5): (x - mean) / max(stddev, floor), for data sets.",
    .attributes = {kAxes, {"floor", Kind::real}},
    .shape = same_floats_along_axes,
    .expand = [](const Call& c) -> Nodes {
      const Ints& axes = c.get<Ints>("axes");
      // Centring twice leaves exact zeros of a constant column, whose mean may round.
      const Node x = centred(centred(c.x[0], axes), axes);
      return {x / maximum(stddev(x, axes, {.keep_dims = true}), c.get<double>("floor"))};
    },
};

}  // namespace

OpList normalization_ops() {
  return {&kLayerNorm, &kRmsNorm, &kGroupNorm, &kBatchNorm, &kStandardize, &kNormalize};
}

Node layer_norm(const Operand& x, const NormOptions& options) {
  return make_node(kLayerNorm, {x, options.weight, options.bias}, {options.epsilon});
}
Node rms_norm(const Operand& x, const NormOptions& options) {
  return make_node(kRmsNorm, {x, options.weight, options.bias}, {options.epsilon});
}
Node group_norm(const Operand& x, int groups, const NormOptions& options) {
  return make_node(kGroupNorm, {x, options.weight, options.bias},
                   {options.epsilon, int64_t{groups}});
}

Node batch_norm(const Operand& x, const Operand& running_mean, const Operand& running_variance,
                const BatchNormOptions& options) {
  const Node training = mode_node(x.graph());
  const Nodes results = make_nodes(
      kBatchNorm, {x, options.weight, options.bias, running_mean, running_variance, training},
      {options.epsilon, options.momentum});
  Node y = results[0];
  for (int i = 1; i <= 2 && y.ok(); ++i) {
    const Node statistic = (i == 1 ? running_mean : running_variance).as(x);
    if (statistic.value().node->op == &kVariable)
      y = with_update(y, training, statistic, results[i]);
  }
  return y;
}

Node standardize(const Operand& x, const Axes& axes, double floor) {
  return make_node(kStandardize, {x}, {axes.resolve(x.rank()), floor});
}

}  // namespace lazygrad
