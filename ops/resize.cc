#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

Node resize_axis(const Call& c, const Node& x, int axis, const Dim& to) {
  const Shape& shape = x.shape();
  const Dim from = shape[axis], factor = to / from;
  const Node index = arange(c.graph, to);
  if (c.get("linear") == 0) {
    if (factor * from != to) return gather(x, floor_divide(index * from, to), axis);
    const Node apart = unsqueeze(x, axis + 1);  // Repeating needs no indices.
    return reshape(broadcast_to(apart, apart.shape().with(axis + 1, factor)), shape.with(axis, to));
  }
  const Node i = cast(index, DType::f64);
  const Node place = c.get("align_corners") != 0
                         ? i * (from - 1) / maximum(number_like(i, to - 1), 1)
                         : relu((i + 0.5) * from / to - 0.5);
  const Node low = cast(place, DType::i64), high = minimum(low + 1, from - 1);
  const Node share =
      reshape(cast(place - floor(place), x.dtype()), join({to}, Ints(x.rank() - axis - 1, 1)));
  return gather(x, low, axis) * (1 - share) + gather(x, high, axis) * share;
}

constexpr Op kResize = {
    .name = "resize",
    .doc =
        "resize(x, sizes, {.mode = nearest, .align_corners}): The last axes at those sizes, by "
        "nearest or linear interpolation.",
    .attributes = {{{"sizes", Kind::shape},
                    {"linear", Kind::integer},
                    {"align_corners", Kind::integer}}},
    .expand = [](const Call& c) -> Nodes {
      const Shape& sizes = c.get<Shape>("sizes");
      Node x = c.x[0];
      const int rank = x.rank();
      if (sizes.rank() > rank) return c.fail("has more sizes than axes");
      if (c.get("linear") != 0 && !is_float(x.dtype()))
        return c.fail("needs floats, not ", x.dtype());
      for (int back = 1; back <= sizes.rank() && x.ok(); ++back) {
        if (sizes[-back] != x.shape()[-back]) x = resize_axis(c, x, rank - back, sizes[-back]);
      }
      return {x};
    },
};

}  // namespace

OpList resize_ops() { return {&kResize}; }

Node resize(const Operand& x, const Shape& sizes, ResizeOptions options) {
  return make_node(
      kResize, {x},
      {sizes, int64_t{options.mode == Interpolation::linear}, int64_t{options.align_corners}});
}

}  // namespace lazygrad
