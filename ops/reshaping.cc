#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr Op kReshape = {
    .name = "reshape",
    .doc =
        "reshape(x, shape): The same elements in row-major order; one size may be -1. Also "
        "flatten(x, first_axis), squeeze(x, axes) and unsqueeze(x, axes).",
    .attributes = {kShape},
    .shape = [](Inference& in) -> Types {
      const Shape& shape = in.node.get<Shape>("shape");
      in.same(in.shape(0).count(), shape.count(), "element counts");
      return {{in.dtype(0), shape}};
    },
    .moves_data = true,
    .view = [](const NodeData& node,
               const Layout& operand) { return operand.reshaped(node.shape().sizes()); },
    .reverse = [](const Call& c) -> Nodes { return {reshape(c.g[0], c.x[0].shape())}; },
    .batch = [](const Call& c) { return reshape(c.x[0], join({c.batch}, c.node.shape())); },
};

constexpr Op kTranspose = {
    .name = "transpose",
    .doc =
        "transpose(x, order): Axis i of the result is axis order[i] of x. Also "
        "swap_axes(x, a, b) and move_axis(x, from, to).",
    .attributes = {{{"order", Kind::integers}}},
    .shape = [](Inference& in) -> Types {
      const Ints& order = in.node.get<Ints>("order");
      const int rank = in.shape(0).rank();
      if (std::ssize(order) != rank)
        return in.fail("the order needs ", rank, " axes, not ", order.size());
      if (!in.has_axes(order, rank)) return {};
      std::vector<Dim> dims;
      for (const int64_t axis : order) dims.push_back(in.shape(0).dims()[axis]);
      return {{in.dtype(0), dims}};
    },
    .moves_data = true,
    .view = [](const NodeData& node, const Layout& operand) -> std::optional<Layout> {
      return operand.permute(node.get<Ints>("order"));
    },
    .reverse = [](const Call& c) -> Nodes {
      return {c.again(c.g, {{"order", inverse_order(c.get<Ints>("order"))}})};
    },
    .batch =
        [](const Call& c) {
          return c.again(c.x, {{"order", joined({0}, after_batch(c.get<Ints>("order")))}});
        },
};

constexpr Op kBroadcastTo = {
    .name = "broadcast_to",
    .doc = "broadcast_to(x, shape): x repeated along new leading axes and axes of size 1.",
    .attributes = {kShape},
    .shape = [](Inference& in) -> Types {
      const Shape &from = in.shape(0), &to = in.node.get<Shape>("shape");
      if (from.rank() > to.rank()) return in.fail("cannot broadcast to ", to);
      for (int axis = -from.rank(); axis < 0; ++axis) {
        if (from[axis] != 1) in.same(from[axis], to[axis], "sizes");
      }
      return {{in.dtype(0), to}};
    },
    .moves_data = true,
    .view = [](const NodeData& node, const Layout& operand) -> std::optional<Layout> {
      return operand.broadcast(node.shape().sizes());
    },
    .reverse = [](const Call& c) { return c.g; },
    .batch =
        [](const Call& c) {
          const Shape& shape = c.node.shape();
          return broadcast_to(batched_to_rank(c.x[0], shape.rank()), join({c.batch}, shape));
        },
};

bool already_has(const Operand& x, const Shape& shape) {
  return may_stand_for_result(x) && x.shape() == shape;
}

}  // namespace

OpList reshaping_ops() { return {&kReshape, &kTranspose, &kBroadcastTo}; }

Node reshape(const Operand& x, const Shape& shape) {
  const auto free = std::find(shape.dims().begin(), shape.dims().end(), Dim(-1));
  Shape resolved = shape;
  if (free != shape.dims().end()) {
    const auto axis = static_cast<int>(free - shape.dims().begin());
    const Dim rest = shape.with(axis, 1).count();
    if (rest == 0 || std::count(free, shape.dims().end(), Dim(-1)) > 1) {
      return refuse("reshape", {x}, str("the -1 in ", shape, " could be any size"));
    }
    resolved = shape.with(axis, x.shape().count() / rest);
  }
  return already_has(x, resolved) ? *x.node() : make_node(kReshape, {x}, {resolved});
}

Node flatten(const Operand& x, int first_axis) {
  const auto axis = static_cast<int>(wrap_axis(first_axis, x.rank()));
  if (auto fault = axes_fault({axis}, std::max(x.rank(), 1)); !fault.empty()) {
    return refuse("flatten", {x}, fault);
  }
  return reshape(x, join(x.shape().part(0, axis), {x.shape().part(axis, x.rank()).count()}));
}

Node squeeze(const Operand& x, const Axes& axes) {
  Ints dropped = axes.resolve(x.rank());
  if (auto fault = axes_fault(dropped, x.rank()); !fault.empty())
    return refuse("squeeze", {x}, fault);
  if (axes.is_all())
    std::erase_if(dropped, [&](int64_t axis) { return x.shape().dims()[axis] != 1; });
  for (const int64_t axis : dropped) {
    const Dim& size = x.shape().dims()[axis];
    if (size.is_known() && size != 1) {
      return refuse("squeeze", {x}, str("axis ", axis, " has size ", size, ", not 1"));
    }
  }
  return reshape(x, reduced_shape(x.shape(), dropped, false));
}

Node unsqueeze(const Operand& x, const Axes& axes) {
  const int rank = x.rank() + static_cast<int>(axes.resolve(0).size());
  const Ints added = axes.resolve(rank);
  if (auto fault = axes_fault(added, rank); !fault.empty()) return refuse("unsqueeze", {x}, fault);
  std::vector<Dim> dims = x.shape().dims();
  for (const int64_t axis : added) dims.insert(dims.begin() + axis, 1);
  return reshape(x, dims);
}

Node permute(const Operand& x, const Ints& order) {
  if (may_stand_for_result(x) && order == count_up(0, x.rank())) return *x.node();
  return make_node(kTranspose, {x}, {order});
}

Node transpose(const Operand& x, const std::vector<int>& order) {
  Ints wrapped;
  for (const int axis : order) wrapped.push_back(wrap_axis(axis, x.rank()));
  return permute(x, wrapped);
}

Node transpose(const Operand& x) {
  const Ints axes = count_up(0, x.rank());
  return permute(x, {axes.rbegin(), axes.rend()});
}

Node swap_axes(const Operand& x, int a, int b) {
  const int64_t first = wrap_axis(a, x.rank()), second = wrap_axis(b, x.rank());
  const std::string fault =
      axes_fault(first == second ? Ints{first} : Ints{first, second}, x.rank());
  if (!fault.empty()) return refuse("swap_axes", {x}, fault);
  Ints order = count_up(0, x.rank());
  std::swap(order[first], order[second]);
  return permute(x, order);
}

Node move_axis(const Operand& x, int from, int to) {
  const int64_t source = wrap_axis(from, x.rank()), target = wrap_axis(to, x.rank());
  const std::string fault =
      axes_fault(source == target ? Ints{source} : Ints{source, target}, x.rank());
  if (!fault.empty()) return refuse("move_axis", {x}, fault);
  Ints order = count_up(0, x.rank());
  order.erase(order.begin() + source);
  order.insert(order.begin() + target, source);
  return permute(x, order);
}

Node broadcast_to(const Operand& x, const Shape& shape) {
  return already_has(x, shape) ? *x.node() : make_node(kBroadcastTo, {x}, {shape});
}

}  // namespace lazygrad
