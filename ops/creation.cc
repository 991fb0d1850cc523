#include <numeric>

#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

constexpr Op kFull = {
    .name = "full",
    .doc =
        "full(graph, shape, value): That value everywhere. Also zeros, ones, full_like, "
        "zeros_like and ones_like.",
    .operands = 0,
    .attributes = {{{"dtype", Kind::dtype}, {"shape", Kind::shape}, {"value", Kind::real}}},
    .expand = [](const Call& c) -> Nodes {
      const Node value = Operand(c.get<double>("value")).as(c.graph, c.get<DType>("dtype"));
      return {broadcast_to(value, c.get<Shape>("shape"))};
    },
};

constexpr Op kArange = {
    .name = "arange",
    .doc = "arange(graph, count): 0, 1, ..., count - 1, as i64.",
    .operands = 0,
    .attributes = {{{"count", Kind::dim}}},
    .shape = [](Inference& in) -> Types { return {{DType::i64, {in.node.get<Dim>("count")}}}; },
    .kernel =
        [](const NodeData&, In, Out y) {
          const auto values = y[0].data<int64_t>();
          std::iota(values.begin(), values.end(), int64_t{0});
          return absl::OkStatus();
        },
};

constexpr Op kLinspace = {
    .name = "linspace",
    .doc = "linspace(graph, first, last, count): Evenly spaced values, both ends included.",
    .operands = 0,
    .attributes = {{{"dtype", Kind::dtype},
                    {"first", Kind::real},
                    {"last", Kind::real},
                    {"count", Kind::integer}}},
    .expand = [](const Call& c) -> Nodes {
      const double first = c.get<double>("first"), last = c.get<double>("last");
      const auto steps = static_cast<double>(std::max<int64_t>(c.get("count") - 1, 1));
      const Node i = cast(arange(c.graph, c.get("count")), DType::f64);
      const Node values = where(equal(i, steps), last, i * ((last - first) / steps) + first);
      return {cast(values, c.get<DType>("dtype"))};
    },
};

constexpr Op kEye = {
    .name = "eye",
    .doc = "eye(graph, size): The identity matrix.",
    .operands = 0,
    .attributes = {{{"dtype", Kind::dtype}, {"size", Kind::dim}}},
    .expand = [](const Call& c) -> Nodes {
      const Node i = arange(c.graph, c.get<Dim>("size"));
      return {cast(equal(unsqueeze(i, 1), i), c.get<DType>("dtype"))};
    },
};

constexpr Op kOneHot = {
    .name = "one_hot",
    .doc = "one_hot(indices, classes): A new last axis, with 1 at each index and 0 elsewhere.",
    .attributes = {{{"dtype", Kind::dtype}, {"classes", Kind::dim}}},
    .expand = [](const Call& c) -> Nodes {
      const Dim& classes = c.get<Dim>("classes");
      const Node indices = check_indices(c.x[0], classes, "one_hot: an index");
      return {cast(equal(unsqueeze(indices, -1), arange(c.graph, classes)), c.get<DType>("dtype"))};
    },
};

}  // namespace

OpList creation_ops() { return {&kFull, &kArange, &kLinspace, &kEye, &kOneHot}; }

Node full(const Graph& graph, Shape shape, double value, Source source) {
  return make_nodes(graph, kFull, {}, {graph.default_dtype(), std::move(shape), value}, {},
                    source)[0];
}
Node zeros(const Graph& graph, Shape shape, Source source) {
  return full(graph, std::move(shape), 0, source);
}
Node ones(const Graph& graph, Shape shape, Source source) {
  return full(graph, std::move(shape), 1, source);
}
Node full_like(const Operand& x, double value) {
  if (x.node() == nullptr || !x.node()->ok()) return refuse("full_like", {x}, "needs a node");
  return make_nodes(x.graph(), kFull, {}, {x.dtype(), x.shape(), value}, {}, x.source())[0];
}
Node zeros_like(const Operand& x) { return full_like(x, 0); }
Node ones_like(const Operand& x) { return full_like(x, 1); }

Node arange(const Graph& graph, Dim count, Source source) {
  return make_nodes(graph, kArange, {}, {std::move(count)}, {}, source)[0];
}
Node linspace(const Graph& graph, double first, double last, int64_t count, Source source) {
  return make_nodes(graph, kLinspace, {}, {graph.default_dtype(), first, last, count}, {},
                    source)[0];
}
Node eye(const Graph& graph, Dim size, Source source) {
  return make_nodes(graph, kEye, {}, {graph.default_dtype(), std::move(size)}, {}, source)[0];
}
Node one_hot(const Operand& indices, Dim classes) {
  return make_node(kOneHot, {indices}, {indices.graph().default_dtype(), std::move(classes)});
}

}  // namespace lazygrad
