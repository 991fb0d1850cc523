// Making, reshaping, slicing and indexing.
#include <cmath>

#include "lazygrad/io/onnx/converter.h"

namespace lazygrad::onnx {
namespace {

Nodes convert_shape(Converter& c) {
  Nodes sizes = {c.graph.constant(Tensor::zeros({0}, DType::i64))};
  const Shape measured = measured_sizes(c);
  for (const Dim& size : measured.dims())
    sizes.push_back(unsqueeze(Operand(size).as(c.graph, DType::i64), 0));
  return {concat(sizes.size() > 1 ? part_of(sizes, 1) : sizes, 0)};
}

Nodes convert_constant(Converter& c) {
  if (c.has("value_int")) return {c.graph.constant(Tensor::scalar(c.integer("value_int")))};
  if (c.has("value_float")) return {c.graph.constant({}, {c.real("value_float", 0)})};
  if (c.has("value_ints"))
    return {
        c.graph.constant(Tensor::of({c.integers("value_ints").size()}, c.integers("value_ints")))};
  if (!c.has("value_floats")) return {constant_node(c.graph, c.tensor("value"))};
  const auto& values = c.attribute("value_floats", AttributeProto::FLOATS).floats();
  return {c.graph.constant({values.size()}, {values.begin(), values.end()})};
}

Nodes convert_range(Converter& c) {
  const Node start = reshape(c.x(0), {}), delta = reshape(c.x(2), {});
  const double step = c.constant(2).item<double>();
  if (step == 0) return c.fail("delta is 0");
  Dim count = 0;
  if (is_float(start.dtype())) {
    count = Tensor::scalar(
                std::ceil((c.constant(1).item<double>() - c.constant(0).item<double>()) / step))
                .item<int64_t>();
  } else {
    const auto stride = static_cast<int64_t>(step);
    count = (Shape(c.sizes(1))[0] - Shape(c.sizes(0))[0] + stride - (stride > 0 ? 1 : -1)) / stride;
  }
  return {cast(arange(c.graph, count.is_known() && count.size() < 0 ? 0 : count), start.dtype()) *
              delta +
          start};
}

Nodes convert_eye_like(Converter& c) {
  const Node x = c.x();
  return {cast(equal(count_along(x, 1) - count_along(x, 0), c.integer("k")),
               c.dtype("dtype", x.dtype()))};
}

Nodes convert_one_hot(Converter& c) {
  const Dim depth = Shape(c.sizes(1))[0];
  const int axis = c.axis(-1, c.x().rank() + 1);
  const Node indices = unsqueeze(cast(c.x(), DType::i64), -1);
  const Node is_hot = equal(where(indices < 0, indices + depth, indices), arange(c.graph, depth));
  return {move_axis(where(is_hot, select(c.x(2), 0, 1), select(c.x(2), 0, 0)), -1, axis)};
}

Nodes convert_reshape(Converter& c) {
  std::vector<Dim> sizes = c.sizes(1);
  const bool copies_zeros = !c.flag("allowzero");
  for (int axis = 0; axis < std::ssize(sizes) && copies_zeros; ++axis) {
    if (sizes[axis] == 0) sizes[axis] = c.x().shape()[axis];
  }
  return {reshape(c.x(), sizes)};
}

Nodes convert_flatten(Converter& c) {
  const Shape shape = c.x().shape();
  const int axis = c.integer("axis", 1) == shape.rank() ? shape.rank() : c.axis(1, shape.rank());
  return {reshape(c.x(), {shape.part(0, axis).count(), shape.part(axis, shape.rank()).count()})};
}

Nodes convert_expand(Converter& c) {
  NodeData unused;
  return {broadcast_to(c.x(), Inference(unused).broadcast(c.x().shape(), c.sizes(1)))};
}

Nodes convert_slice(Converter& c) {
  const Shape starts = c.has(1) ? c.sizes(1) : Shape(c.integers("starts")),
              ends = c.has(2) ? c.sizes(2) : Shape(c.integers("ends"));
  const Ints axes = c.has(3) || c.has("axes") ? c.integers("axes", 3) : count_up(0, starts.rank());
  const Ints steps = c.has(4) ? c.integers("steps", 4) : Ints(axes.size(), 1);
  if (starts.rank() != std::ssize(axes) || ends.rank() != starts.rank() ||
      steps.size() != axes.size())
    return c.fail("its lists differ in length");
  // Exporters write the largest number of either width for "to the end".
  const auto bound = [](const Dim& x) {
    return x.is_known() && (x.size() >= INT32_MAX || x.size() <= -INT32_MAX)
               ? Dim(x.size() > 0 ? kToEnd : -kToEnd)
               : x;
  };
  Node x = c.x();
  for (int i = 0; i < starts.rank(); ++i)
    x = slice(x, narrow_axis(axes[i]), bound(starts[i]), bound(ends[i]), steps[i]);
  return {x};
}

Nodes convert_split(Converter& c) {
  const int axis = c.axis(0, c.x().rank());
  if (c.has(1) || c.has("split"))
    return split(c.x(), c.has(1) ? c.sizes(1) : Shape(c.integers("split")), axis);
  c.ignore("num_outputs");
  const int parts = std::max(c.message.output_size(), 1);
  const Dim size = c.x().shape()[axis], each = (size + parts - 1) / parts;
  return split(c.x(), Shape(std::vector(parts, each)).with(-1, size - each * (parts - 1)), axis);
}

Nodes convert_pad(Converter& c) {
  Node x = c.x();
  const Shape pads = c.has(1) ? c.sizes(1) : Shape(c.integers("pads"));
  const Ints axes = c.has(3) ? c.integers("axes", 3) : count_up(0, x.rank());
  const std::map<std::string, PadMode> modes = {{"constant", PadMode::constant},
                                                {"reflect", PadMode::reflect},
                                                {"edge", PadMode::edge},
                                                {"wrap", PadMode::wrap}};
  const std::string mode = c.text("mode", "constant");
  const auto count = static_cast<int>(axes.size());
  if (!modes.contains(mode) || pads.rank() != 2 * count ||
      !axes_fault(Axes(axes).resolve(x.rank()), x.rank()).empty()) {
    return c.fail("its mode, pads or axes are wrong");
  }
  std::vector<std::pair<Dim, Dim>> widths(x.rank(), {0, 0});
  const auto cut = [](const Dim& width) {
    return width.is_known() && width.size() < 0 ? 0 - width : Dim(0);
  };
  for (int i = 0; i < count; ++i) {
    const auto axis = static_cast<int>(wrap_axis(axes[i], x.rank()));
    x = slice(x, axis, cut(pads[i]), x.shape()[axis] - cut(pads[count + i]));
    widths[axis] = {pads[i] + cut(pads[i]), pads[count + i] + cut(pads[count + i])};
  }
  return {pad(x, widths,
              {c.has(2) ? Operand(reshape(c.x(2), {})) : c.real("value", 0), modes.at(mode)})};
}

Nodes convert_trilu(Converter& c) {
  const Node x = c.x(), diagonal = count_along(x, -1) - count_along(x, -2);
  const Operand k = c.has(1) ? Operand(reshape(c.x(1), {})) : 0;
  return {where(c.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0)};
}

Nodes convert_depth_to_space(Converter& c) {
  const Shape s = c.x().shape();
  const Dim block = c.integer("blocksize"), channels = s[1] / (block * block);
  const Node blocks = c.text("mode", "DCR") == "DCR"
                          ? transpose(reshape(c.x(), {s[0], block, block, channels, s[2], s[3]}),
                                      {0, 3, 4, 1, 5, 2})
                          : transpose(reshape(c.x(), {s[0], channels, block, block, s[2], s[3]}),
                                      {0, 1, 4, 2, 5, 3});
  return {reshape(blocks, {s[0], channels, s[2] * block, s[3] * block})};
}

Nodes convert_space_to_depth(Converter& c) {
  const Shape s = c.x().shape();
  const Dim block = c.integer("blocksize");
  const Node blocks = transpose(
      reshape(c.x(), {s[0], s[1], s[2] / block, block, s[3] / block, block}), {0, 3, 5, 1, 2, 4});
  return {reshape(blocks, {s[0], s[1] * block * block, s[2] / block, s[3] / block})};
}

Nodes convert_reverse_sequence(Converter& c) {
  const int time = c.flag("time_axis") ? 1 : 0;
  c.ignore("batch_axis");
  const Node x = c.x(), step = count_along(x, time),
             lengths = reshape(c.x(1), ones_but(x.rank(), 1 - time, -1));
  return {take_along_axis(x, where(step < lengths, lengths - 1 - step, step), time)};
}

// Where each index points within x, row-major, for indices that pick along one axis.
Node element_places(const Node& x, const Node& given, int axis) {
  const Node indices = cast(given, DType::i64);
  Node place = check_indices(where(indices < 0, indices + x.shape()[axis], indices),
                             x.shape()[axis], "an index");
  place = place * x.shape().part(axis + 1, x.rank()).count();
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis)
      place += count_along(indices, other) * x.shape().part(other + 1, x.rank()).count();
  }
  return place;
}

// The same for indices whose last axis holds a place on the `depth` axes after the shared ones.
Node slice_places(const Node& x, const Node& indices, int shared, int depth) {
  const Node first = select(indices, -1, 0);
  Node place = first * 0;
  for (int axis = 0; axis < shared + depth; ++axis) {
    const Dim size = x.shape()[axis];
    const Node index =
        axis < shared ? count_along(first, axis) : select(indices, -1, axis - shared);
    place = place * size + check_indices(where(index < 0, index + size, index), size, "an index");
  }
  return place;
}

Node as_rows(const Node& x, int axes) {
  return reshape(x, join({x.shape().part(0, axes).count()}, x.shape().part(axes, x.rank())));
}

Nodes convert_gather_nd(Converter& c) {
  const int shared = narrow_axis(c.integer("batch_dims")),
            depth = narrow_axis(c.x(1).shape()[-1].size());
  if (shared < 0 || depth < 1 || shared + depth > c.x().rank())
    return c.fail("its indices do not fit its data");
  return {gather(as_rows(c.x(), shared + depth), slice_places(c.x(), c.x(1), shared, depth))};
}

// Without a reduction, the places are distinct.
Nodes scatter_rows(Converter& c, int axes, const Node& places) {
  const std::string how = c.text("reduction", "none");
  if (how != "none" && how != "add") return c.fail("reduction = '", how, "' is not supported");
  const Node rows = as_rows(c.x(), axes);
  if (how == "add") return {reshape(index_add(rows, places, c.x(2)), c.x().shape())};
  const Node hits =
      index_add(broadcast_to(Operand(0).as(places), {rows.shape()[0]}), places, ones_like(places));
  const Node count = reshape(check(hits, hits <= 1, "a scatter writes one place twice"),
                             ones_but(rows.rank(), 0, -1));
  return {reshape(index_add(where(count > 0, 0, rows), places, c.x(2)), c.x().shape())};
}

Nodes convert_scatter_elements(Converter& c) {
  return scatter_rows(c, c.x().rank(), element_places(c.x(), c.x(1), c.axis(0, c.x().rank())));
}

Nodes convert_scatter_nd(Converter& c) {
  const int depth = narrow_axis(c.x(1).shape()[-1].size());
  if (depth < 1 || depth > c.x().rank()) return c.fail("its indices do not fit its data");
  return scatter_rows(c, depth, slice_places(c.x(), c.x(1), 0, depth));
}

}  // namespace

Shape measured_sizes(Converter& c) {
  const Shape shape = c.x().shape();
  if (c.message.op_type() == "Size") return {shape.count()};
  const auto bound = [&](int64_t axis) {
    return narrow_axis(axis < 0 ? axis + shape.rank() : axis);
  };
  return shape.part(bound(c.integer("start")), bound(c.integer("end", shape.rank())));
}

Converters shape_converters() {
  return {
      {"Shape", convert_shape},
      {"Size", [](Converter& c) -> Nodes { return {reshape(convert_shape(c)[0], {})}; }},
      {"Constant", convert_constant},
      {"ConstantOfShape",
       [](Converter& c) -> Nodes {
         return {broadcast_to(
             c.graph.constant(c.has("value") ? c.tensor("value").reshaped({}) : Tensor::zeros({})),
             c.sizes(0))};
       }},
      {"Range", convert_range},
      {"EyeLike", convert_eye_like},
      {"OneHot", convert_one_hot},
      {"Reshape", convert_reshape},
      {"Flatten", convert_flatten},
      {"Squeeze",
       [](Converter& c) -> Nodes {
         return {
             squeeze(c.x(), c.has(1) || c.has("axes") ? Axes(c.integers("axes", 1)) : all_axes)};
       }},
      {"Unsqueeze",
       [](Converter& c) -> Nodes { return {unsqueeze(c.x(), c.integers("axes", 1))}; }},
      {"Transpose",
       [](Converter& c) -> Nodes {
         return {c.has("perm") ? permute(c.x(), c.integers("perm")) : transpose(c.x())};
       }},
      {"Expand", convert_expand},
      {"Tile", [](Converter& c) -> Nodes { return {tile(c.x(), c.sizes(1))}; }},
      {"Concat", [](Converter& c) -> Nodes { return {concat(c.all(), c.axis(0, c.x().rank()))}; }},
      {"Slice", convert_slice},
      {"Split", convert_split},
      {"Pad", convert_pad},
      {"Trilu", convert_trilu},
      {"DepthToSpace", convert_depth_to_space},
      {"SpaceToDepth", convert_space_to_depth},
      {"ReverseSequence", convert_reverse_sequence},
      {"Gather",
       [](Converter& c) -> Nodes { return {gather(c.x(), c.x(1), c.axis(0, c.x().rank()))}; }},
      {"GatherElements",
       [](Converter& c) -> Nodes {
         return {gather(flatten(c.x()), element_places(c.x(), c.x(1), c.axis(0, c.x().rank())))};
       }},
      {"GatherND", convert_gather_nd},
      {"Scatter", convert_scatter_elements},
      {"ScatterElements", convert_scatter_elements},
      {"ScatterND", convert_scatter_nd},
  };
}

}  // namespace lazygrad::onnx
