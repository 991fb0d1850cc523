#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

// Both directions relate the same three arrays, whose axes get these labels.
struct Convolution {
  Convolution(const Call& c, int spatial)
      : groups(c.get("groups")),

        places(count_up(10, 10 + spatial)),
        taps(count_up(20, 20 + spatial)) {
    if (c.x.size() < 2 || c.x[0].rank() != spatial + 2 || c.x[1].rank() != spatial + 2) {
      fault = str("needs x and the weight with ", spatial + 2, " axes each");
      return;
    }
    kernel = c.x[1].shape().part(2, spatial + 2);
    for (const char* name : {"stride", "padding", "dilation", "output_padding"}) {
      const Ints& values = c.get<Ints>(name);
      if (std::ssize(values) != spatial || !fault_of(values).empty()) {
        fault = str(name, " needs ", spatial, " values, none negative");
      }
    }
    if (!is_float(c.x[0].dtype())) fault = str("needs floats, not ", c.x[0].dtype());
    if (!c.x[1].shape().is_known()) fault = "the weight cannot have named sizes";
    if (groups < 1 || c.x[1].shape()[0].size() % groups != 0) {
      fault = str(c.x[1].shape()[0], " channels do not divide into ", groups, " groups");
    }
    spec = {count_up(3, 3 + spatial), kernel.sizes(), c.get<Ints>("stride"),
            c.get<Ints>("dilation")};
  }

  enum : int64_t { kBatch, kGroup, kWide, kNarrow };  // The wide side is the one with windows.
  Ints windowed() const { return joined(joined({kBatch, kGroup, kWide}, places), taps); }
  Ints weight() const { return joined({kGroup, kNarrow, kWide}, taps); }
  Ints plain() const { return joined({kBatch, kGroup, kNarrow}, places); }

  Node grouped(const Node& x, int axis, const Dim& per_group) const {
    const Shape& shape = x.shape();
    return reshape(
        x, join(join(shape.part(0, axis), {groups, per_group}), shape.part(axis + 1, x.rank())));
  }
  Node grouped_weight(const Node& w) const { return grouped(w, 0, w.shape()[0] / groups); }

  int64_t groups;
  Shape kernel;
  Ints places, taps;
  Windows spec;
  std::string fault;
};

Nodes ungroup_and_add_bias(const Call& c, const Node& grouped) {
  const Shape& shape = grouped.shape();
  if (!grouped.ok()) return {grouped};
  const Node y = c.x.size() < 3
                     ? grouped
                     : grouped + reshape(c.x[2], join(shape.part(1, 3), Ints(shape.rank() - 3, 1)));
  return {reshape(y, join({shape[0], shape[1] * shape[2]}, shape.part(3, shape.rank())))};
}

Nodes channels_differ(const Call& c, const Dim& expected) {
  return c.fail("x has ", c.x[0].shape()[1], " channels, but the weight takes ", expected);
}

template <int spatial>
Nodes expand_convolution(const Call& c) {
  const Convolution conv(c, spatial);
  if (!conv.fault.empty()) return c.fail(conv.fault);
  const Dim per_group = c.x[1].shape()[1];
  const Node x = conv.grouped(c.x[0], 1, per_group);
  if (!x.ok()) return channels_differ(c, per_group * conv.groups);
  const Node patches = windows(pad_both_sides(x, c.get<Ints>("padding"), 0), conv.spec);
  return ungroup_and_add_bias(c, contract(conv.grouped_weight(c.x[1]), patches,
                                          {conv.weight(), conv.windowed(), conv.plain()}));
}

template <int spatial>
Nodes expand_transposed(const Call& c) {
  const Convolution conv(c, spatial);
  if (!conv.fault.empty()) return c.fail(conv.fault);
  const Node x = conv.grouped(c.x[0], 1, c.x[1].shape()[0] / conv.groups);
  if (!x.ok()) return channels_differ(c, c.x[1].shape()[0]);
  std::vector<Dim> full = {x.shape()[0], conv.groups, c.x[1].shape()[1]}, cropped = full;
  std::vector<std::pair<Dim, Dim>> extra;
  const Ints &padding = c.get<Ints>("padding"), &output_padding = c.get<Ints>("output_padding");
  for (int i = 0; i < spatial; ++i) {
    full.push_back((x.shape()[3 + i] - 1) * conv.spec.strides[i] +
                   (conv.kernel[i] - 1) * conv.spec.dilations[i] + 1);
    cropped.push_back(full.back() - 2 * padding[i] + output_padding[i]);
    extra.emplace_back(0, std::max<int64_t>(output_padding[i] - padding[i], 0));
  }
  const Node patches =
      contract(conv.grouped_weight(c.x[1]), x, {conv.weight(), conv.plain(), conv.windowed()});
  const Node y = pad(fold_windows(patches, conv.spec, full), extra);
  return ungroup_and_add_bias(
      c, slice_all(y, joined({0, 0, 0}, padding), Ints(spatial + 3, 1), cropped));
}

constexpr Op convolution_op(std::string_view name, std::string_view doc, RuleFunction expand) {
  return {.name = name,
          .doc = doc,
          .operands = kAnyCount,  // x, the weight, and perhaps the bias.
          .attributes = {{{"stride", Kind::integers},
                          {"padding", Kind::integers},
                          {"dilation", Kind::integers},
                          {"groups", Kind::integer},
                          {"output_padding", Kind::integers}}},
          .expand = expand};
}

constexpr Op kConv1d = convolution_op(
    "conv1d",
    "conv1d(x, weight, {.stride, .padding, .dilation, .groups, .bias}): x is [batch, in, length] "
    "and the weight [out, in / groups, kernel].",
    expand_convolution<1>);
constexpr Op kConv2d =
    convolution_op("conv2d", "conv2d(x, weight, options): The same on [batch, in, height, width].",
                   expand_convolution<2>);
constexpr Op kConvTranspose1d = convolution_op(
    "conv_transpose1d",
    "conv_transpose1d(x, weight, options): The weight is [in, out / groups, kernel]. Also takes "
    ".output_padding.",
    expand_transposed<1>);
constexpr Op kConvTranspose2d = convolution_op(
    "conv_transpose2d", "conv_transpose2d(x, weight, options): The same on two axes.",
    expand_transposed<2>);

Node convolve(const Op& op, int spatial, const Operand& x, const Operand& weight,
              const ConvolutionOptions& options) {
  Operands operands = {x, weight};
  if (options.bias) operands.emplace_back(*options.bias);
  return make_node(op, operands,
                   {options.stride.resolve(spatial), options.padding.resolve(spatial),
                    options.dilation.resolve(spatial), int64_t{options.groups},
                    options.output_padding.resolve(spatial)});
}

}  // namespace

OpList convolution_ops() { return {&kConv1d, &kConv2d, &kConvTranspose1d, &kConvTranspose2d}; }

Node conv1d(const Operand& x, const Operand& weight, const ConvolutionOptions& options) {
  return convolve(kConv1d, 1, x, weight, options);
}
Node conv2d(const Operand& x, const Operand& weight, const ConvolutionOptions& options) {
  return convolve(kConv2d, 2, x, weight, options);
}
Node conv_transpose1d(const Operand& x, const Operand& weight, const ConvolutionOptions& options) {
  return convolve(kConvTranspose1d, 1, x, weight, options);
}
Node conv_transpose2d(const Operand& x, const Operand& weight, const ConvolutionOptions& options) {
  return convolve(kConvTranspose2d, 2, x, weight, options);
}

}  // namespace lazygrad
