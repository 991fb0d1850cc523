#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad {
namespace {

Types same_type(Inference& in) { return {type_of(in.node.operands[0])}; }

constexpr Op kStopGradient = {
    .name = "stop_gradient",
    .doc = "stop_gradient(x): x, with a gradient of zero.",
    .shape = same_type,
    .identity = true,
    .moves_data = true,
    .batch = batch_all_operands,
};

constexpr Op kDerivative = {
    .name = "derivative",
    .doc = "(internal): Marks a finished derivative. One of a variable makes an entry train.",
    .attributes = {{{"of_variable", Kind::integer}}},
    .shape = same_type,
    .identity = true,
    .moves_data = true,
    .reverse = [](const Call& c) { return c.g; },
    .batch = batch_all_operands,
};

constexpr Op kWithUpdate = {
    .name = "with_update",
    .doc = "(internal): x, and an update of a variable in any training entry that needs x.",
    .operands = 4,
    .shape =
        [](Inference& in) {
          if (type_of(in.node.operands[1]) != Type{DType::boolean} || in.dtype(2) != in.dtype(3)) {
            in.fail("needs a bool scalar, a variable and its new value");
          }
          in.same(in.shape(2), in.shape(3));
          return same_type(in);
        },
    .identity = true,
    .moves_data = true,
    // An entry that needs only the gradient still makes the update.
    .reverse = [](const Call& c) -> Nodes { return {with_update(c.g[0], c.x[1], c.x[2], c.x[3])}; },
    .batch =
        [](const Call& c) {
          return c.batched[1] || c.batched[3] ? c.fail(kNoUpdatesInside)[0] : c.again(c.x);
        },
};

constexpr Op kCheck = {
    .name = "check",
    .doc =
        "check(x, condition, message): x. The run fails unless condition holds for each element.",
    .operands = 2,
    .attributes = {{{"message", Kind::text}}},
    .shape =
        [](Inference& in) {
          if (in.dtype(1) != DType::boolean)
            return in.fail("the condition is ", in.dtype(1), ", not bool");
          in.same(in.shape(0), in.shape(1));
          return same_type(in);
        },
    .fallible = true,
    .moves_data = true,
    .kernel =
        [](const NodeData& node, In x, Out y) {
          const auto holds = x[1].data<int64_t>();
          const int64_t at = std::find(holds.begin(), holds.end(), 0) - holds.begin();
          y[0] = x[0];
          if (at == std::ssize(holds)) return absl::OkStatus();
          const Tensor value = x[0].viewed({{}, {}, at}).to(node.dtype());
          const std::string place =
              node.shape().rank() == 0 ? "" : " at " + position_of(at, node.shape());
          return invalid(node.get<std::string>("message"), ": the value", place, " is ", value);
        },
    // The cotangent, but only once the check has passed.
    .reverse = [](const Call& c) -> Nodes {
      return {where(c.x[1], c.g[0], stop_gradient(c.y[0]))};
    },
    .batch = batch_all_operands,
};

}  // namespace

constexpr Op kCustomGradient = {
    .name = "custom_gradient",
    .doc =
        "custom_gradient(y, xs, backward): y, whose gradient goes to xs as backward says, and "
        "not through y.",
    .operands = kAnyCount,
    .attributes = {{{"count", Kind::integer}}},
    .regions = 1,
    .shape =
        [](Inference& in) {
          const Values& operands = in.node.operands;
          const Region& backward = in.node.regions[0];
          const int64_t count = in.node.get("count");
          if (count < 0 || count >= std::ssize(operands) || std::ssize(backward.results) != count) {
            return in.fail("backward must return one gradient for each of xs");
          }
          in.same_types(backward.results, part_of(operands, 1, count + 1), "a gradient");
          in.binds(backward, types_of(joined({operands[0]}, part_of(operands, count + 1))));
          return same_type(in);
        },
    .identity = true,
    .moves_data = true,
    .reverse =
        [](const Call& c) {
          const Nodes arguments = joined(c.g, part_of(c.x, c.get("count") + 1));
          return joined({Node()}, inline_region(c.graph, c.node.regions[0], arguments));
        },
};

OpList marker_ops() {
  return {&kStopGradient, &kCheck, &kCustomGradient, &kDerivative, &kWithUpdate};
}

Node stop_gradient(const Operand& x) { return make_node(kStopGradient, {x}); }

Node derivative(const Node& x, bool of_variable) {
  return make_node(kDerivative, {x}, {int64_t{of_variable}});
}

Node with_update(const Node& x, const Node& enabled, const Node& variable, const Node& value) {
  return make_node(kWithUpdate, {x, enabled, variable, value});
}

Node check(const Operand& x, const Operand& condition, std::string message) {
  const Node holds = broadcast_to({condition.as(x.graph(), DType::boolean), x.source()}, x.shape());
  return make_node(kCheck, {x, holds}, {std::move(message)});
}

Node is_training(const Graph& graph) { return mode_node(graph); }

Node with_mode(const Operand& x, Mode mode) {
  if (x.node() == nullptr || !x.node()->ok()) return refuse("with_mode", {x}, "needs a node");
  const Graph graph = x.graph();
  const Rule fix_mode = [&](const NodePtr& node, const Nodes& operands) -> Nodes {
    if (node->op == &kMode) return {Operand(mode == Mode::training).as(graph, DType::boolean)};
    return node->op == &kWithUpdate && mode == Mode::inference ? Nodes{operands[0]} : Nodes{};
  };
  return rewrite(graph, {x.node()->value()}, fix_mode, {.into_regions = true})[0];
}

}  // namespace lazygrad
