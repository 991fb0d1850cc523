#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr AttributeSpec kBegins = {"begins", Kind::shape};
constexpr int kMaxParts = 1 << 20;

// Whether the node's begins and strides put `part` inside `whole`, as far as is known yet.
bool fits(Inference& in, const Shape& part, const Shape& whole) {
  const Shape& begins = in.node.get<Shape>("begins");
  const Ints& strides = in.node.get<Ints>("strides");
  const int rank = whole.rank();
  if (part.rank() != rank || begins.rank() != rank || std::ssize(strides) != rank) {
    in.fail("needs a begin, a stride and a size for each axis");
  }
  for (int axis = 0; axis < rank && in.failure.empty(); ++axis) {
    if (strides[axis] == 0) in.fail("a stride cannot be 0");
    if (part[axis] == 0 || !part[axis].is_known()) continue;
    for (const Dim& index : {begins[axis], begins[axis] + (part[axis] - 1) * strides[axis]}) {
      const Dim spare = whole[axis] - index;
      if ((index.is_known() && index.size() < 0) || (spare.is_known() && spare.size() <= 0)) {
        in.fail("index ", index, " is out of range for axis ", axis, " of size ", whole[axis]);
      }
    }
  }
  return in.failure.empty();
}

Layout part_within(const NodeData& node, const Shape& part, Layout whole) {
  whole.sizes = part.sizes();
  for (int axis = 0; axis < whole.rank(); ++axis) {
    whole.offset += node.get<Shape>("begins")[axis].size() * whole.strides[axis];
    whole.strides[axis] *= node.get<Ints>("strides")[axis];
  }
  return whole;
}

Node batch_slice(const Call& c) {
  return c.again(c.x, {{"begins", join({0}, c.get<Shape>("begins"))},
                       {"strides", joined({1}, c.get<Ints>("strides"))},
                       {"shape", join({c.batch}, c.node.shape())}});
}

constexpr Op kSlice = {
    .name = "slice",
    .doc =
        "slice(x, axis, begin, end, stride = 1): x[begin:end:stride] along that axis. Also "
        "select(x, axis, index) and flip(x, axes).",
    .attributes = {kBegins, kStrides, kShape},
    .shape = [](Inference& in) -> Types {
      fits(in, in.node.get<Shape>("shape"), in.shape(0));
      return {{in.dtype(0), in.node.get<Shape>("shape")}};
    },
    .moves_data = true,
    .view = [](const NodeData& node, const Layout& operand) -> std::optional<Layout> {
      return part_within(node, node.shape(), operand);
    },
    .reverse = [](const Call& c) -> Nodes {
      return {unslice(c.g[0], c.get<Shape>("begins"), c.get<Ints>("strides"), c.x[0].shape())};
    },
    .batch = batch_slice,
};

constexpr Op kUnslice = {
    .name = "unslice",
    .doc = "(internal): x within zeros: the gradient of slice.",
    .attributes = {kBegins, kStrides, kShape},
    .shape = [](Inference& in) -> Types {
      fits(in, in.shape(0), in.node.get<Shape>("shape"));
      return {{in.dtype(0), in.node.get<Shape>("shape")}};
    },
    .moves_data = true,
    .placements =
        [](const NodeData& node, const Layout& result) {
          return std::vector{part_within(node, node.operands[0].shape(), result)};
        },
    .reverse = [](const Call& c) -> Nodes {
      return {slice_all(c.g[0], c.get<Shape>("begins"), c.get<Ints>("strides"), c.x[0].shape())};
    },
    .batch = batch_slice,
};

// `size` elements along one axis.
Node take_run(const Operand& x, int axis, const Dim& begin, const Dim& size, int64_t stride = 1) {
  Ints strides(x.rank(), 1);
  if (axis >= 0 && axis < x.rank()) strides[axis] = stride;
  return slice_all(x, Shape(Ints(x.rank(), 0)).with(axis, begin), strides,
                   x.shape().with(axis, size));
}

constexpr Op kConcat = {
    .name = "concat",
    .doc = "concat(parts, axis): The parts end to end. Also stack(parts, axis), along a new axis.",
    .operands = kAnyCount,
    .attributes = {kAxis},
    .shape = [](Inference& in) -> Types {
      if (!in.same_dtypes() || !in.has_axis(in.node.get("axis"), in.shape(0).rank())) return {};
      const int axis = in.node.axis();
      Dim size = 0;
      for (const Value& part : in.node.operands) {
        if (!in.same(in.shape(0).with(axis, part.shape()[axis]), part.shape())) return {};
        size = size + part.shape()[axis];
      }
      return {{in.dtype(0), in.shape(0).with(axis, size)}};
    },
    .moves_data = true,
    .placements =
        [](const NodeData& node, const Layout& result) {
          std::vector<Layout> places;
          int64_t offset = result.offset;
          for (const Value& part : node.operands) {
            places.push_back({part.shape().sizes(), result.strides, offset});
            offset += places.back().sizes[node.axis()] * result.strides[node.axis()];
          }
          return places;
        },
    .reverse =
        [](const Call& c) {
          std::vector<Dim> sizes;
          for (const Node& part : c.x) sizes.push_back(part.shape()[c.axis()]);
          return split(c.g[0], sizes, c.axis());
        },
    .batch = batch_along_axis,
};

constexpr Op kSplit = {
    .name = "split",
    .doc = "split(x, parts or sizes, axis): x cut into equal parts, or parts of those sizes.",
    .attributes = {kAxis, {"sizes", Kind::shape}},
    .moves_data = true,
    .expand = [](const Call& c) -> Nodes {
      const Node& whole = c.x[0];
      if (auto fault = axes_fault({c.get("axis")}, whole.rank()); !fault.empty())
        return c.fail(fault);
      const std::vector<Dim>& sizes = c.get<Shape>("sizes").dims();
      Dim total = 0;
      for (const Dim& size : sizes) total = total + size;
      const Node x = reshape(whole, whole.shape().with(c.axis(), total));
      if (!x.ok())
        return c.fail("parts ", c.get<Shape>("sizes"), " do not add up to ",
                      whole.shape()[c.axis()]);
      Nodes parts;
      Dim begin = 0;
      for (const Dim& size : sizes) {
        parts.push_back(take_run(x, c.axis(), begin, size));
        begin = begin + size;
      }
      return parts;
    },
    .reverse = [](const Call& c) -> Nodes { return {concat(c.g, c.axis())}; },
};

// Where update_slice writes its part.
struct Window {
  explicit Window(const Call& c)
      : size(c.x[1].shape()[c.axis()]),
        start(check_indices(c.x[2], c.x[0].shape()[c.axis()] - size + 1, "update_slice: start")),
        index(count_along(c.x[0], c.axis()) - start),
        is_within(logical_and(index >= 0, index < size)) {}

  Dim size;
  Node start, index, is_within;  // The last two are for each place on x's axis.
};

constexpr Op kUpdateSlice = {
    .name = "update_slice",
    .doc =
        "update_slice(x, part, axis, start): x with part written from index start, a run-time "
        "value. A part that does not fit fails the run.",
    .operands = 3,
    .attributes = {kAxis},
    .moves_data = true,
    .expand = [](const Call& c) -> Nodes {
      const Node& x = c.x[0];
      const int axis = c.axis();
      if (auto fault = axes_fault({c.get("axis")}, x.rank()); !fault.empty()) return c.fail(fault);
      if (c.x[1].rank() != x.rank()) return c.fail("the part needs the rank of x");
      if (c.x[2].rank() != 0) return c.fail("start must be a scalar");
      const auto [size, start, index, is_within] = Window(c);
      const Node part = broadcast_to(c.x[1], x.shape().with(axis, size));
      if (size == 0 && part.ok()) return {x};
      const Node spread = size == 1 ? part : gather(part, flatten(clip(index, 0, size - 1)), axis);
      return {where(is_within, spread, x)};
    },
    .reverse = [](const Call& c) -> Nodes {
      const Window window(c);
      return {where(window.is_within, 0, c.g[0]),
              gather(c.g[0], arange(c.graph, window.size) + window.start, c.axis())};
    },
};

constexpr Op kTile = {
    .name = "tile",
    .doc = "tile(x, repeats): x repeated that often along each of the last axes.",
    .attributes = {{{"repeats", Kind::shape}}},
    .moves_data = true,
    .expand = [](const Call& c) -> Nodes {
      const Shape &shape = c.x[0].shape(), &repeats = c.get<Shape>("repeats");
      std::vector<Dim> apart, spread, joined;
      for (int axis = -std::max(shape.rank(), repeats.rank()); axis < 0; ++axis) {
        const Dim size = axis < -shape.rank() ? Dim(1) : shape[axis];
        const Dim times = axis < -repeats.rank() ? Dim(1) : repeats[axis];
        apart.insert(apart.end(), {1, size});
        spread.insert(spread.end(), {times, size});
        joined.push_back(times * size);
      }
      return {reshape(broadcast_to(reshape(c.x[0], apart), spread), joined)};
    },
};

constexpr std::array<std::string_view, 4> kPadModes = {"constant", "reflect", "edge", "wrap"};

Node pad_by_index(const Node& x, int axis, const Dim& before, const Dim& after,
                  std::string_view mode) {
  const Dim size = x.shape()[axis];
  const Node index = arange(x.graph(), before + size + after) - before;
  if (mode == "edge" || size == 1) return gather(x, clip(index, 0, size - 1), axis);
  if (mode == "wrap") return gather(x, index % size, axis);
  const Node period = maximum(number_like(index, 2 * size - 2), 1);
  return gather(x, minimum(index % period, period - index % period), axis);
}

constexpr Op kPad = {
    .name = "pad",
    .doc =
        "pad(x, {{before, after}, ...}, {.value = 0, .mode}): x with its last axes widened. "
        "The mode is constant, reflect, edge or wrap.",
    .operands = 2,
    .attributes = {{{"before", Kind::shape}, {"after", Kind::shape}, {"mode", Kind::text}}},
    .moves_data = true,
    .expand = [](const Call& c) -> Nodes {
      const Shape &before = c.get<Shape>("before"), &after = c.get<Shape>("after");
      const std::string& mode = c.get<std::string>("mode");
      Node x = c.x[0];
      if (before.rank() > x.rank() || after.rank() != before.rank())
        return c.fail("has more widths than axes");
      if (std::find(kPadModes.begin(), kPadModes.end(), mode) == kPadModes.end()) {
        return c.fail("has no mode '", mode, "'");
      }
      Shape begins = Ints(x.rank(), 0), padded = x.shape();
      for (int axis = -before.rank(); axis < 0; ++axis) {
        if (!fault_of({before[axis], after[axis]}).empty()) return c.fail("a width is negative");
        if (before[axis] == 0 && after[axis] == 0) continue;
        if (mode != "constant") x = pad_by_index(x, axis, before[axis], after[axis], mode);
        begins = begins.with(axis, before[axis]);
        padded = padded.with(axis, before[axis] + padded[axis] + after[axis]);
      }
      if (mode != "constant") return {x};
      const Ints strides(x.rank(), 1);
      const Node within_zeros = unslice(x, begins, strides, padded);
      if (scalar_constant(c.x[1].value()) == 0.0) return {within_zeros};
      // The mask need not repeat along the axes that are not padded.
      const int first = x.rank() - before.rank();
      const Node inside =
          broadcast_to(Operand(true).as(c.graph, DType::boolean), x.shape().part(first, x.rank()));
      const Node is_inside =
          unslice(inside, before, Ints(before.rank(), 1), padded.part(first, x.rank()));
      return {where(is_inside, within_zeros, c.x[1])};
    },
};

Nodes keep_triangle(const Call& c, bool lower) {
  const Node& x = c.x[0];
  if (x.rank() < 2) return c.fail("needs at least two axes");
  const Node diagonal = count_along(x, -1) - count_along(x, -2);
  return {where(lower ? diagonal <= c.get("diagonal") : diagonal >= c.get("diagonal"), x, 0)};
}

constexpr Op kTril = {
    .name = "tril",
    .doc = "tril(x, diagonal = 0): x with zeros above that diagonal of its last two axes.",
    .attributes = {{{"diagonal", Kind::integer}}},
    .moves_data = true,
    .expand = [](const Call& c) { return keep_triangle(c, true); },
};

constexpr Op kTriu = {
    .name = "triu",
    .doc = "triu(x, diagonal = 0): x with zeros below that diagonal of its last two axes.",
    .attributes = {{{"diagonal", Kind::integer}}},
    .moves_data = true,
    .expand = [](const Call& c) { return keep_triangle(c, false); },
};

// A slice's bound as an index from the front, between `low` and size + low.
Dim resolve_bound(const Dim& bound, const Dim& size, int64_t low) {
  if (!bound.is_known()) return bound;
  if (bound.size() >= kMaxElements) return size + low;
  if (bound.size() <= -kMaxElements) return low;
  Dim index = bound.size() < 0 ? size + bound : bound;
  if (!size.is_known()) return index;
  return std::clamp(index.size(), low, size.size() + low);
}

bool is_whole(const Node& x, const Shape& begins, const Ints& strides, const Shape& shape) {
  return shape == x.shape() && begins == Ints(x.rank(), 0) && strides == Ints(x.rank(), 1);
}

}  // namespace

OpList slicing_ops() {
  return {&kSlice, &kUnslice, &kUpdateSlice, &kConcat, &kSplit, &kTile, &kPad, &kTril, &kTriu};
}

Node slice_all(const Operand& x, const Shape& begins, const Ints& strides, const Shape& shape) {
  if (may_stand_for_result(x) && is_whole(*x.node(), begins, strides, shape)) return *x.node();
  return make_node(kSlice, {x}, {begins, strides, shape});
}

Node unslice(const Node& x, const Shape& begins, const Ints& strides, const Shape& shape) {
  return is_whole(x, begins, strides, shape) ? x
                                             : make_node(kUnslice, {x}, {begins, strides, shape});
}

Node slice(const Operand& x, int axis, Dim begin, Dim end, int64_t stride) {
  axis = static_cast<int>(wrap_axis(axis, x.rank()));
  if (auto fault = axes_fault({axis}, x.rank()); !fault.empty()) return refuse("slice", {x}, fault);
  if (stride == 0) return refuse("slice", {x}, "a stride cannot be 0");
  stride = std::clamp(stride, -kMaxElements, kMaxElements);
  const int64_t sign = stride > 0 ? 1 : -1, low = stride > 0 ? 0 : -1;
  begin = resolve_bound(begin, x.shape()[axis], low);
  end = resolve_bound(end, x.shape()[axis], low);
  Dim size = (end - begin + (stride - sign)) / stride;
  if (size.is_known() && size.size() < 0) size = 0;
  return take_run(x, axis, begin, size, stride);
}

Node select(const Operand& x, int axis, Dim index) {
  axis = static_cast<int>(wrap_axis(axis, x.rank()));
  if (auto fault = axes_fault({axis}, x.rank()); !fault.empty())
    return refuse("select", {x}, fault);
  if (index.is_known() && index.size() < 0) index = index + x.shape()[axis];
  return squeeze(take_run(x, axis, index, 1), axis);
}

Node flip(const Operand& x, const Axes& axes) {
  const Ints flipped = axes.resolve(x.rank());
  if (auto fault = axes_fault(flipped, x.rank()); !fault.empty()) return refuse("flip", {x}, fault);
  std::vector<Dim> begins(x.rank(), 0);
  Ints strides(x.rank(), 1);
  for (const int64_t axis : flipped) {
    begins[axis] = x.shape().dims()[axis] - 1;
    strides[axis] = -1;
  }
  return slice_all(x, begins, strides, x.shape());
}

Node update_slice(const Operand& x, const Operand& part, int axis, const Operand& start) {
  return make_node(kUpdateSlice, {x, part, start.as(x.graph(), DType::i64)},
                   {wrap_axis(axis, x.rank())});
}

Node concat(const Nodes& parts, int axis, Source source) {
  return make_node(kConcat, to_operands(parts, source),
                   {wrap_axis(axis, parts.empty() ? 0 : parts[0].rank())});
}

Node stack(const Nodes& parts, int axis, Source source) {
  Nodes slices;
  for (const Node& part : parts) slices.push_back(unsqueeze({part, source}, axis));
  return concat(slices, axis, source);
}

Nodes split(const Operand& x, const Shape& sizes, int axis) {
  return spread_error(make_nodes(kSplit, {x}, {wrap_axis(axis, x.rank()), sizes}),
                      std::max(sizes.rank(), 1));
}

Nodes split(const Operand& x, int parts, int axis) {
  if (parts < 1 || parts > kMaxParts)
    return {refuse("split", {x}, str("cannot make ", parts, " parts"))};
  return split(x, std::vector<Dim>(parts, x.shape()[axis] / parts), axis);
}

Node tile(const Operand& x, const Shape& repeats) { return make_node(kTile, {x}, {repeats}); }

Node pad(const Operand& x, const std::vector<std::pair<Dim, Dim>>& widths,
         const PadOptions& options) {
  std::vector<Dim> before, after;
  for (const auto& [front, back] : widths) {
    before.push_back(front);
    after.push_back(back);
  }
  return make_node(
      kPad, {x, options.value},
      {Shape(before), Shape(after), std::string(kPadModes[static_cast<int>(options.mode)])});
}

Node tril(const Operand& x, int64_t diagonal) { return make_node(kTril, {x}, {diagonal}); }
Node triu(const Operand& x, int64_t diagonal) { return make_node(kTriu, {x}, {diagonal}); }

}  // namespace lazygrad
