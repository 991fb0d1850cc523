#include "lazygrad/graph/leaves.h"

#include "lazygrad/graph/build.h"

namespace lazygrad {
namespace {

Types declared_type(Inference& in) {
  return {{in.node.get<DType>("dtype"), in.node.get<Shape>("shape")}};
}

constexpr Op kCast = {
    .name = "cast",
    .doc = "cast(x, dtype): x in another dtype. Floats saturate into integers, with NaN as 0.",
    .attributes = {{{"dtype", Kind::dtype}}},
    .shape = [](Inference& in) -> Types { return {{in.node.get<DType>("dtype"), in.shape(0)}}; },
    .elementwise = true,
    .moves_data = true,
    .kernel =
        [](const NodeData& node, std::span<const Tensor> x, std::span<Tensor> y) {
          y[0] = x[0].to(node.dtype());
          return y[0].status();
        },
    .reverse = [](const Call& c) -> Nodes { return {cast(c.g[0], c.x[0].dtype())}; },
};

}  // namespace

constexpr Op kInput = {
    .name = "input",
    .doc = "graph.input(name, dtype, shape): A value that each run is fed.",
    .operands = 0,
    .attributes = {{{"name", Kind::text}, {"dtype", Kind::dtype}, {"shape", Kind::shape}}},
    .shape = declared_type,
};

constexpr Op kVariable = {
    .name = "variable",
    .doc = "graph.variable(name, initial): A value that a session keeps and entries update.",
    .operands = 0,
    .attributes = {{{"name", Kind::text}, {"dtype", Kind::dtype}, {"shape", Kind::shape}}},
    .shape = [](Inference& in) -> Types {
      const Shape& shape = in.node.get<Shape>("shape");
      return shape.is_known() ? declared_type(in) : in.fail("cannot have named sizes: ", shape);
    },
};

constexpr Op kConstant = {
    .name = "constant",
    .doc = "graph.constant(tensor): A value stored in the graph.",
    .operands = 0,
    .attributes = {{{"value", Kind::tensor}}},
    .shape = [](Inference& in) -> Types {
      const Tensor& value = in.node.get<Tensor>("value");
      if (!value.status().ok()) return in.fail(value.status().message());
      return {{value.dtype(), value.shape()}};
    },
};

constexpr Op kParameter = {
    .name = "parameter",
    .doc = "(internal): What a region, such as the body of a scan, receives.",
    .operands = 0,
    .attributes = {{{"dtype", Kind::dtype}, {"shape", Kind::shape}}},
    .shape = declared_type,
};

constexpr Op kSize = {
    .name = "size",
    .doc = "x.shape()[axis] as an operand: A named size as a number.",
    .operands = 0,
    .attributes = {{{"size", Kind::dim}}},
    .shape = [](Inference&) -> Types { return {{DType::i64, {}}}; },
    .kernel =
        [](const NodeData& node, std::span<const Tensor>, std::span<Tensor> y) {
          const Dim& size = node.get<Dim>("size");
          y[0].data<int64_t>()[0] = size.size();
          return size.is_known() ? absl::OkStatus() : invalid("no feed gives the size ", size);
        },
};

constexpr Op kMode = {
    .name = "mode",
    .doc = "is_training(graph): True when the running entry trains.",
    .operands = 0,
    .shape = [](Inference&) -> Types { return {{DType::boolean, {}}}; },
};

constexpr Op kRunCount = {
    .name = "run_count",
    .doc = "(internal): How often the entry has run. Random values are a function of it.",
    .operands = 0,
    .shape = [](Inference&) -> Types { return {{DType::i64, {}}}; },
};

OpList leaf_ops() {
  return {&kInput, &kVariable, &kConstant, &kParameter, &kSize, &kMode, &kRunCount, &kCast};
}

Node cast(const Operand& x, DType dtype) {
  if (may_stand_for_result(x) && x.dtype() == dtype) return *x.node();
  return make_node(kCast, {x}, {dtype});
}

Node constant_node(const Graph& graph, Tensor value, Source source) {
  return make_nodes(graph, kConstant, {}, {std::move(value)}, {}, source)[0];
}

Node parameter_node(const Graph& graph, const Type& type) {
  return make_nodes(graph, kParameter, {}, {type.dtype, type.shape})[0];
}

Node mode_node(const Graph& graph) { return make_nodes(graph, kMode, {})[0]; }

Node run_count_node(const Graph& graph) { return make_nodes(graph, kRunCount, {})[0]; }

const Tensor* constant_of(const Value& value) {
  // An operand that failed to build has no node.
  if (value.node == nullptr || value.node->op != &kConstant) return nullptr;
  return &std::get<Tensor>(value.node->attributes[0]);
}

}  // namespace lazygrad
