// Sliding windows, as a view. Convolution and pooling are built on them.
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr AttributeSpec kSizes = {"sizes", Kind::integers},
                        kDilations = {"dilations", Kind::integers};
constexpr int64_t kMaxStep = int64_t{1} << 30;

Windows spec_of(const NodeData& node) {
  return {node.get<Ints>("axes"), node.get<Ints>("sizes"), node.get<Ints>("strides"),
          node.get<Ints>("dilations")};
}

Shape windowed_shape(Inference& in, Shape shape) {
  const auto [axes, sizes, strides, dilations] = spec_of(in.node);
  for (const Ints* list : {&sizes, &strides, &dilations}) {
    const auto is_bad = [](int64_t value) { return value < 1 || value > kMaxStep; };
    if (list->size() != axes.size() || std::any_of(list->begin(), list->end(), is_bad)) {
      in.fail("needs a positive size, stride and dilation for each of ", axes.size(), " axes");
    }
  }
  if (!in.has_axes(axes, shape.rank())) return {};
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const int64_t span = (sizes[i] - 1) * dilations[i] + 1;
    if (shape[axis].is_known() && shape[axis].size() < span) {
      in.fail("a window of ", span, " does not fit in a size of ", shape[axis]);
    }
    shape = shape.with(axis, (shape[axis] - span) / strides[i] + 1);
  }
  return join(shape, sizes);
}

Layout windowed_layout(const NodeData& node, const Shape& windowed, Layout layout) {
  const Windows spec = spec_of(node);
  for (size_t i = 0; i < spec.axes.size(); ++i) {
    layout.strides.push_back(layout.strides[spec.axes[i]] * spec.dilations[i]);
    layout.strides[spec.axes[i]] *= spec.strides[i];
  }
  layout.sizes = windowed.sizes();
  return layout;
}

constexpr Op kWindows = {
    .name = "windows",
    .doc = "(internal): Sliding windows along some axes, as new last axes.",
    .attributes = {kAxes, kSizes, kStrides, kDilations},
    .shape = [](Inference& in) -> Types {
      return {{in.dtype(0), windowed_shape(in, in.shape(0))}};
    },
    .moves_data = true,
    .view = [](const NodeData& node, const Layout& operand) -> std::optional<Layout> {
      return windowed_layout(node, node.shape(), operand);
    },
    .reverse = [](const Call& c) -> Nodes {
      return {fold_windows(c.g[0], spec_of(c.node), c.x[0].shape())};
    },
    .batch = batch_along_axes,
};

constexpr Op kFoldWindows = {
    .name = "fold_windows",
    .doc = "(internal): Adds windows back where they came from: the gradient of windows.",
    .attributes = {kAxes, kSizes, kStrides, kDilations, kShape},
    .shape = [](Inference& in) -> Types {
      in.is_float(0);
      in.same(windowed_shape(in, in.node.get<Shape>("shape")), in.shape(0));
      return {{in.dtype(0), in.node.get<Shape>("shape")}};
    },
    .placements =
        [](const NodeData& node, const Layout& result) {
          return std::vector{windowed_layout(node, node.operands[0].shape(), result)};
        },
    .reverse = [](const Call& c) -> Nodes { return {windows(c.g[0], spec_of(c.node))}; },
    .batch =
        [](const Call& c) {
          return c.again(c.x, {{"axes", after_batch(c.get<Ints>("axes"))},
                               {"shape", join({c.batch}, c.node.shape())}});
        },
};

}  // namespace

OpList window_ops() { return {&kWindows, &kFoldWindows}; }

Node windows(const Node& x, const Windows& spec) {
  return make_node(kWindows, {x}, {spec.axes, spec.sizes, spec.strides, spec.dilations});
}

Node fold_windows(const Node& x, const Windows& spec, const Shape& shape) {
  return make_node(kFoldWindows, {x}, {spec.axes, spec.sizes, spec.strides, spec.dilations, shape});
}

Node pad_both_sides(const Node& x, const Ints& padding, double value) {
  std::vector<std::pair<Dim, Dim>> widths;
  for (const int64_t width : padding) widths.emplace_back(width, width);
  return padding == Ints(padding.size(), 0) ? x : pad(x, widths, {.value = value});
}

}  // namespace lazygrad
