// Products, convolution, pooling, resizing and normalization.
#include <cmath>

#include "lazygrad/io/onnx/converter.h"

namespace lazygrad::onnx {
namespace {

using Widths = std::vector<std::pair<Dim, Dim>>;

Nodes convert_gemm(Converter& c) {
  const Node a = c.flag("transA") ? transpose(c.x(0)) : c.x(0),
             weight = c.flag("transB") ? c.x(1) : transpose(c.x(1));
  const double alpha = c.real("alpha", 1), beta = c.real("beta", 1);
  if (alpha == 1 && beta == 1) return {linear(a, weight, c.optional(2))};
  return {c.has(2) ? linear(a, weight) * alpha + c.x(2) * beta : linear(a, weight) * alpha};
}

// What convolution and pooling share.
struct Sliding {
  Sliding(Converter& c, const Ints& kernel)
      : count(std::max(c.x().rank() - 2, 0)),
        spec{count_up(2, 2 + count), c.integers("kernel_shape", kernel),
             c.integers("strides", Ints(count, 1)), c.integers("dilations", Ints(count, 1))},
        automatic(c.text("auto_pad", "NOTSET")) {
    const Ints pads = c.integers("pads", Ints(size_t{2} * count, 0));
    const auto is_wrong = [&](const Ints& list) {
      return std::ssize(list) != count ||
             std::ranges::any_of(list, [](int64_t x) { return x < 1; });
    };
    is_valid = count > 0 && std::ssize(pads) == 2 * count && !is_wrong(spec.sizes) &&
               !is_wrong(spec.strides) && !is_wrong(spec.dilations);
    for (int i = 0; i < count && is_valid; ++i) widths.emplace_back(pads[i], pads[count + i]);
  }

  Dim span(int i) const { return (Dim(spec.sizes[i]) - 1) * spec.dilations[i] + 1; }
  bool is_same() const { return automatic.starts_with("SAME"); }
  std::pair<Dim, Dim> halves(const Dim& total) const {
    return automatic == "SAME_UPPER" ? std::pair(total / 2, total - total / 2)
                                     : std::pair(total - total / 2, total / 2);
  }

  void pad_to_same(const Shape& shape) {
    for (int i = 0; i < count && is_same(); ++i) {
      const Dim total =
          (shape[2 + i] - 1) / spec.strides[i] * spec.strides[i] + span(i) - shape[2 + i];
      widths[i] = halves(total.is_known() && total.size() < 0 ? 0 : total);
    }
  }

  // The padding, if it is the same number on both sides of each axis.
  std::optional<Ints> even_padding() const {
    Ints padding;
    for (const auto& [before, after] : widths) {
      if (before != after || !before.is_known()) return std::nullopt;
      padding.push_back(before.size());
    }
    return padding;
  }

  int count;
  Windows spec;
  std::string automatic;
  Widths widths;
  bool is_valid;
};

Ints kernel_of(const Node& weight) { return weight.shape().part(2, weight.rank()).sizes(); }
int groups_of(Converter& c) {
  return static_cast<int>(std::clamp<int64_t>(c.integer("group", 1), 0, INT32_MAX));
}

Nodes convert_conv(Converter& c) {
  Sliding sliding(c, kernel_of(c.x(1)));
  if (!sliding.is_valid || sliding.count > 2)
    return c.fail("it needs one or two spatial axes, and attributes for each");
  sliding.pad_to_same(c.x().shape());
  const std::optional<Ints> padding = sliding.even_padding();
  return {(sliding.count == 1 ? conv1d : conv2d)(
      padding ? c.x() : pad(c.x(), sliding.widths), c.x(1),
      {sliding.spec.strides, padding.value_or(Ints{0}), sliding.spec.dilations, groups_of(c), 0,
       c.optional(2)})};
}

Nodes convert_conv_transpose(Converter& c) {
  Sliding sliding(c, kernel_of(c.x(1)));
  const Ints extra = c.integers("output_padding", Ints(sliding.count, 0)),
             wanted = c.integers("output_shape");
  if (!sliding.is_valid || sliding.count > 2 || std::ssize(extra) != sliding.count ||
      (!wanted.empty() && wanted.size() != extra.size())) {
    return c.fail("it needs one or two spatial axes, and attributes for each");
  }
  Node y = (sliding.count == 1 ? conv_transpose1d : conv_transpose2d)(
      c.x(), c.x(1), {sliding.spec.strides, 0, sliding.spec.dilations, groups_of(c), extra});
  for (int i = 0; i < sliding.count; ++i) {
    const Dim size = y.shape()[2 + i];
    if (!wanted.empty() || sliding.is_same()) {
      const Dim spare =
          size - (wanted.empty() ? c.x().shape()[2 + i] * sliding.spec.strides[i] : wanted[i]);
      if (spare.is_known() && spare.size() < 0) {
        Widths after(sliding.count - i, {0, 0});
        after[0].second = 0 - spare;
        y = pad(y, after);
        continue;
      }
      sliding.widths[i] = sliding.halves(spare);
    }
    y = slice(y, 2 + i, sliding.widths[i].first, size - sliding.widths[i].second);
  }
  return {c.has(2) ? y + reshape(c.x(2), join({-1}, Ints(sliding.count, 1))) : y};
}

Nodes convert_pool(Converter& c, bool is_max) {
  Sliding sliding(c, {});
  if (!sliding.is_valid) return c.fail("it needs a size, a stride and pads for each spatial axis");
  const Node x = is_float(c.x().dtype()) ? c.x() : cast(c.x(), DType::f32);
  sliding.pad_to_same(x.shape());
  c.ignore("storage_order");  // It is for the indices.
  // Rounding up adds a window if that starts before the padding on the far side.
  Widths rounding(sliding.count, {0, 0});
  for (int i = 0; i < sliding.count && c.flag("ceil_mode"); ++i) {
    const Dim front = x.shape()[2 + i] + sliding.widths[i].first,
              room = front + sliding.widths[i].second - sliding.span(i);
    const Dim last =
        (room + sliding.spec.strides[i] - 1) / sliding.spec.strides[i] * sliding.spec.strides[i];
    if (!(front - last).is_known()) return c.fail("ceil_mode needs fixed sizes");
    if ((front - last).size() > 0) rounding[i].second = last - room;
  }
  const auto patches = [&](const Node& values, double padding, double beyond) {
    return windows(pad(pad(values, sliding.widths, {padding}), rounding, {beyond}), sliding.spec);
  };
  const Ints taps = count_up(x.rank(), x.rank() + sliding.count);
  if (!is_max) {
    const Node ones = broadcast_to(number_like(x, 1), join({1, 1}, x.shape().part(2, x.rank())));
    return {reduce_sum(patches(x, 0, 0), taps) /
            reduce_sum(patches(ones, c.flag("count_include_pad") ? 1 : 0, 0), taps)};
  }
  if (sliding.count > 2)
    return {cast(reduce_max(patches(x, -kInfinity, -kInfinity), taps), c.x().dtype())};
  for (int i = 0; i < sliding.count; ++i)
    sliding.widths[i].second = sliding.widths[i].second + rounding[i].second;
  const Node padded =
      sliding.even_padding() == Ints(sliding.count, 0) ? x : pad(x, sliding.widths, {-kInfinity});
  const PoolOptions options{.stride = PerAxis(sliding.spec.strides),
                            .dilation = sliding.spec.dilations};
  return {cast((sliding.count == 1 ? max_pool1d : max_pool2d)(padded, sliding.spec.sizes, options),
               c.x().dtype())};
}

// Where each index of the resized axis falls on the original one.
Node source_places(Converter& c, const Dim& from, const Dim& to, const Node& scale) {
  const std::string how =
      c.opset < 11 ? "asymmetric" : c.text("coordinate_transformation_mode", "half_pixel");
  const Node index = cast(arange(c.graph, to), DType::f64), centred = (index + 0.5) / scale - 0.5;
  if (how == "half_pixel") return centred;
  if (how == "pytorch_half_pixel") return where(number_like(index, to) > 1, centred, 0);
  if (how == "asymmetric") return index / scale;
  if (how == "align_corners") return index * (from - 1) / maximum(number_like(index, to - 1), 1);
  return c.fail("coordinate_transformation_mode = '", how, "' is not supported")[0];
}

Node resize_axis(Converter& c, const Node& x, int axis, const Dim& to, const Node& scale) {
  const Dim from = x.shape()[axis];
  const Node place = source_places(c, from, to, scale);
  const auto at = [&](const Node& index) {
    return gather(x, clip(cast(index, DType::i64), 0, from - 1), axis);
  };
  const std::string mode = c.text("mode", "nearest"),
                    rounding =
                        c.opset < 11 ? "floor" : c.text("nearest_mode", "round_prefer_floor");
  const std::map<std::string, Node> nearest = {{"round_prefer_floor", ceil(place - 0.5)},
                                               {"round_prefer_ceil", floor(place + 0.5)},
                                               {"floor", floor(place)},
                                               {"ceil", ceil(place)}};
  if (mode == "nearest" && nearest.contains(rounding)) return at(nearest.at(rounding));
  if (mode != "linear") return c.fail("mode = '", mode, "' is not supported")[0];
  const Node share =
      reshape(cast(place - floor(place), x.dtype()), join({to}, Ints(x.rank() - axis - 1, 1)));
  return at(floor(place)) * (1 - share) + at(floor(place) + 1) * share;
}

Nodes convert_resize(Converter& c) {
  // These matter only for what is refused, or for axes that change.
  for (const char* name : {"cubic_coeff_a", "exclude_outside", "extrapolation_value", "mode",
                           "nearest_mode", "coordinate_transformation_mode"})
    c.ignore(name);
  if (c.flag("antialias") || c.text("keep_aspect_ratio_policy", "stretch") != "stretch" ||
      c.text("coordinate_transformation_mode", "").starts_with("tf_")) {
    return c.fail("antialiasing, cropping and keeping the aspect ratio are not supported");
  }
  Node x = c.x();
  const Ints axes = c.integers("axes", count_up(0, x.rank()));
  const std::vector<Dim> sizes = c.has(3) ? c.sizes(3) : std::vector<Dim>();
  const std::vector<double> scales =
      sizes.empty() ? c.constant(c.opset < 11 ? 1 : 2).to_vector<double>() : std::vector<double>();
  if (sizes.size() + scales.size() != axes.size() ||
      !axes_fault(Axes(axes).resolve(x.rank()), x.rank()).empty())
    return c.fail("it needs a size or a scale for each axis");
  for (size_t i = 0; i < axes.size() && x.ok(); ++i) {
    const auto axis = static_cast<int>(wrap_axis(axes[i], x.rank()));
    const Dim from = x.shape()[axis];
    if (sizes.empty() ? scales[i] == 1 : sizes[i] == from) continue;
    if (!sizes.empty()) {
      x = resize_axis(c, x, axis, sizes[i], Operand(sizes[i]).as(c.graph, DType::f64) / from);
      continue;
    }
    const auto whole = [](double value) { return Tensor::scalar(value).item<int64_t>(); };
    if (!from.is_known() && scales[i] != std::floor(scales[i]))
      return c.fail("a named size needs a whole scale");
    const Dim to = from.is_known() ? whole(static_cast<double>(from.size()) * scales[i])
                                   : from * whole(scales[i]);
    x = resize_axis(c, x, axis, to, Operand(scales[i]).as(c.graph, DType::f64));
  }
  return {x};
}

Nodes convert_batch_norm(Converter& c) {
  if (c.flag("training_mode") || !c.flag("spatial", true))
    return c.fail("training_mode, and spatial = 0, are not supported");
  for (const Node& statistic : {c.x(3), c.x(4)}) {
    if (statistic.ok() && statistic.value().node->op == &kVariable)
      c.graph.set_trainable(statistic, false);
  }
  return {batch_norm(c.x(), c.x(3), c.x(4),
                     {c.x(1), c.x(2), c.real("epsilon", 1e-5), 1 - c.real("momentum", 0.9)})};
}

// The weight broadcasts to the normalized axes, where ours has exactly those.
NormOptions norm_options(Converter& c, int axis) {
  c.ignore("stash_type");
  const Shape shape = c.x().shape();
  return {broadcast_to(c.x(1), shape.part(axis, shape.rank())), c.has(2) ? Operand(c.x(2)) : 0,
          c.real("epsilon", 1e-5)};
}

Nodes convert_layer_norm(Converter& c) {
  const int axis = c.axis(-1, c.x().rank());
  const NormOptions options = norm_options(c, axis);
  const Moments found = moments(cast(c.x(), at_least_f32(c.x().dtype())),
                                count_up(axis, c.x().rank()), {.keep_dims = true});
  return {layer_norm(c.x(), options), found.mean, rsqrt(found.variance + options.epsilon)};
}

Nodes convert_group_norm(Converter& c, int64_t groups) {
  c.ignore("stash_type");
  if (groups < 1 || groups > INT32_MAX) return c.fail("it needs a fixed number of groups");
  const auto per_channel = [&](const Node& values) {  // Opset 18 has one for each group.
    return flatten(
        broadcast_to(reshape(values, {groups, -1}), {groups, c.x().shape()[1] / groups}));
  };
  return {group_norm(c.x(), static_cast<int>(groups),
                     {per_channel(c.x(1)), per_channel(c.x(2)), c.real("epsilon", 1e-5)})};
}

Nodes convert_lrn(Converter& c) {
  const int64_t size = c.integer("size", 1);
  const Node squares = pad(move_axis(square(c.x()), 1, -1), {{(size - 1) / 2, size / 2}});
  const Node means = move_axis(avg_pool1d(squares, Ints{size}, {.stride = 1}), -1, 1);
  return {c.x() / pow(means * c.real("alpha", 1e-4) + c.real("bias", 1), c.real("beta", 0.75))};
}

Nodes convert_attention(Converter& c) {
  if (c.x().rank() != 4 || c.has(4) || c.real("softcap", 0) != 0 ||
      c.flag("qk_matmul_output_mode")) {
    return c.fail("only four-axis inputs, with no cache and no soft cap, are supported");
  }
  const Node q = c.has("scale")
                     ? c.x() * (sqrt(number_like(c.x(), c.x().shape()[-1])) * c.real("scale", 1))
                     : c.x();
  return {attention(q, c.x(1), c.x(2), {c.flag("is_causal"), c.optional(3)})};
}

Ints spatial_axes(Converter& c) { return count_up(2, c.x().rank()); }

}  // namespace

Converters layer_converters() {
  return {
      {"Gemm", convert_gemm},
      {"Einsum", [](Converter& c) -> Nodes { return {einsum(c.text("equation", ""), c.all())}; }},
      {"Attention", convert_attention},
      {"Conv", convert_conv},
      {"ConvTranspose", convert_conv_transpose},
      {"MaxPool", [](Converter& c) { return convert_pool(c, true); }},
      {"AveragePool", [](Converter& c) { return convert_pool(c, false); }},
      {"GlobalMaxPool",
       [](Converter& c) -> Nodes { return {reduce_max(c.x(), spatial_axes(c), kKeepDims)}; }},
      {"GlobalAveragePool",
       [](Converter& c) -> Nodes { return {reduce_mean(c.x(), spatial_axes(c), kKeepDims)}; }},
      {"Resize", convert_resize},
      {"Upsample", convert_resize},
      {"BatchNormalization", convert_batch_norm},
      {"LayerNormalization", convert_layer_norm},
      {"RMSNormalization",
       [](Converter& c) -> Nodes {
         return {rms_norm(c.x(), norm_options(c, c.axis(-1, c.x().rank())))};
       }},
      {"GroupNormalization",
       [](Converter& c) { return convert_group_norm(c, c.integer("num_groups")); }},
      {"InstanceNormalization",
       [](Converter& c) { return convert_group_norm(c, c.x().shape()[1].size()); }},
      {"MeanVarianceNormalization",
       [](Converter& c) -> Nodes {
         return {standardize(c.x(), c.integers("axes", Ints{0, 2, 3}), 1e-9)};
       }},
      {"LRN", convert_lrn},
  };
}

}  // namespace lazygrad::onnx
