#include "lazygrad/graph/build.h"

#include "absl/cleanup/cleanup.h"
#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"

namespace lazygrad {
namespace {

constexpr size_t kShapesInMessage = 6;

// Meanwhile an error is its bare reason, which the composite reports under its own name.
thread_local bool is_inferring_composite = false;

absl::Status build_error(Source source, std::string_view op, const Values& operands,
                         const std::string& reason) {
  if (is_inferring_composite) return invalid(reason);
  std::string shapes;
  for (size_t i = 0; i < std::min(operands.size(), kShapesInMessage); ++i) {
    shapes += str(i == 0 ? "" : " x ", operands[i].shape());
  }
  return invalid(source, source.file != nullptr ? ": " : "", op, ": ", shapes,
                 shapes.empty() ? "" : ": ", reason);
}

Source newest_source(const Values& operands) {
  const NodeData* newest = nullptr;
  for (const Value& operand : operands) {
    const NodeData* node = operand.node.get();
    if (node->source.file != nullptr && (newest == nullptr || node->id > newest->id)) newest = node;
  }
  return newest != nullptr ? newest->source : Source{};
}

Source first_source(const Operands& operands) {
  for (const Operand& operand : operands) {
    if (operand.source().file != nullptr) return operand.source();
  }
  return {};
}

void infer_from_expansion(const Graph& graph, const Nodes& operands, Inference& in) {
  const int64_t first_id = next_node_id(graph);
  const absl::Cleanup restore = [was = std::exchange(is_inferring_composite, true)] {
    is_inferring_composite = was;
  };
  const Nodes expansion = expand(graph, in.node, operands);
  if (const absl::Status error = first_error(expansion); !error.ok()) {
    in.fail(error.message());
    return;
  }
  for (const Node& result : expansion) in.node.results.push_back(type_of(result.value()));
  for (const NodePtr& part : topological_order(to_values(expansion), first_id)) {
    in.node.assumed_equal = joined(std::move(in.node.assumed_equal), part->assumed_equal);
  }
}

// Fills in the node's results, or says why it cannot be made.
std::string infer(const Graph& graph, const Nodes& operands, NodeData& node) {
  const Op& op = *node.op;
  if (op.operands == kAnyCount ? operands.empty() : std::ssize(operands) != op.operands) {
    return str("cannot take ", operands.size(), " operands");
  }
  if (std::ssize(node.regions) != op.regions) return str("needs ", op.regions, " regions");
  if (node.nesting > kMaxNesting) return str("regions nest deeper than the limit, ", kMaxNesting);
  Inference in(node);
  if (op.shape != nullptr) {
    node.results = op.shape(in);
  } else {
    infer_from_expansion(graph, operands, in);
  }
  for (const Type& result : node.results) {
    if (in.failure.empty()) in.failure = fault_of(result.shape);
  }
  if (node.results.empty()) in.fail("has no results");
  return in.failure;
}

}  // namespace

Nodes make_nodes(const Graph& graph, const Op& op, const Nodes& operands, Attributes attributes,
                 Regions regions, Source source) {
  auto node = std::make_shared<NodeData>();
  node->op = &op;
  node->attributes = std::move(attributes);
  node->regions = std::move(regions);
  node->operands.reserve(operands.size());
  for (const Node& operand : operands) {
    if (!operand.is_set())
      return {Node(build_error(source, op.name, {}, "an operand was never set"))};
    if (!operand.ok()) return {operand};
    if (operand.graph() != graph) {
      return {Node(build_error(source, op.name, {}, "the operands belong to different graphs"))};
    }
    node->operands.push_back(operand.value());
    node->nesting = std::max(node->nesting, operand.value().node->nesting);
  }
  for (const Region& region : node->regions) {
    for (const Value& result : region.results) {
      node->nesting = std::max(node->nesting, result.node->nesting + 1);
    }
  }
  node->source = source.file != nullptr ? source : newest_source(node->operands);
  if (const std::string failure = infer(graph, operands, *node); !failure.empty()) {
    return {Node(build_error(node->source, op.name, node->operands, failure))};
  }
  node->id = graph.state().next_id++;
  return to_nodes(graph, results_of(node));
}

Nodes make_nodes(const Op& op, const Operands& operands, Attributes attributes) {
  const auto peer = std::find_if(operands.begin(), operands.end(),
                                 [](const Operand& x) { return x.node() != nullptr; });
  if (peer == operands.end()) return {refuse(op.name, operands, "needs a node among its operands")};
  const Source source = first_source(operands);
  Nodes nodes;
  nodes.reserve(operands.size());
  for (const Operand& operand : operands) {
    nodes.push_back(operand.as(*peer));
    if (operand.node() == nullptr && !nodes.back().ok()) {
      return {refuse(op.name, operands, std::string(nodes.back().status().message()))};
    }
  }
  return make_nodes(peer->graph(), op, nodes, std::move(attributes), {}, source);
}

Node make_node(const Op& op, const Operands& operands, Attributes attributes) {
  return make_nodes(op, operands, std::move(attributes))[0];
}

Nodes remake(const Graph& graph, const NodeData& node, const Nodes& operands, Attributes attributes,
             Regions regions) {
  Nodes results =
      make_nodes(graph, *node.op, operands, std::move(attributes), std::move(regions), node.source);
  if (!results[0].ok()) return results;
  results[0].value().node->is_backward = node.is_backward;
  results[0].value().node->pin = node.pin;
  return results;
}

Node Call::again(const Nodes& operands,
                 std::initializer_list<std::pair<std::string_view, Attribute>> changes) const {
  Attributes attributes = node.attributes;
  for (const auto& [name, value] : changes) {
    attributes[&node.attribute(name) - node.attributes.data()] = value;
  }
  return remake(graph, node, operands, std::move(attributes), node.regions)[0];
}

Nodes expand(const Graph& graph, const NodeData& node, Nodes operands) {
  return apply_widened(node.op->expand, {node, graph, std::move(operands)});
}

Nodes apply_widened(Nodes (*rule)(const Call& c), Call call) {
  const auto has = [&](DType dtype) {
    return std::any_of(call.x.begin(), call.x.end(),
                       [=](const Node& x) { return x.dtype() == dtype; });
  };
  // Operands that mix float types are left as they are, for the rule to refuse.
  if (has(DType::f16) == has(DType::bf16) || has(DType::f32) || call.node.op->moves_data)
    return rule(call);
  const DType half = has(DType::f16) ? DType::f16 : DType::bf16;
  const auto recast = [](Nodes nodes, DType from, DType to) {
    for (Node& x : nodes) {
      if (x.ok() && x.dtype() == from) x = cast(x, to);
    }
    return nodes;
  };
  for (Nodes* nodes : {&call.x, &call.y, &call.g}) *nodes = recast(*nodes, half, DType::f32);
  return recast(rule(call), DType::f32, half);
}

bool may_stand_for_result(const Operand& x) {
  return x.node() != nullptr && (x.source().file == nullptr || !is_float(x.dtype()));
}

Node refuse(std::string_view op, const Operands& operands, const std::string& reason) {
  Values values;
  for (const Operand& operand : operands) {
    if (operand.node() == nullptr) continue;
    if (!operand.node()->ok()) return *operand.node();
    values.push_back(operand.node()->value());
  }
  const Source source = first_source(operands);
  return Node(
      build_error(source.file != nullptr ? source : newest_source(values), op, values, reason));
}

void attribute_to(const NodeData& origin, const Nodes& roots, int64_t first_id, bool is_backward) {
  Values made;
  for (const Node& root : roots) {
    if (root.ok()) made.push_back(root.value());
  }
  for (const NodePtr& node : topological_order(made, first_id)) {
    node->source = origin.source;
    node->is_backward = is_backward;
    if (origin.pin != kNoPin) node->pin = origin.pin;
  }
}

int64_t next_node_id(const Graph& graph) { return graph.state().next_id; }

absl::Status first_error(const Nodes& nodes) {
  for (const Node& node : nodes) LG_RETURN_IF_ERROR(node.status());
  return absl::OkStatus();
}

Nodes spread_error(Nodes nodes, size_t count) {
  const absl::Status error = first_error(nodes);
  return error.ok() ? std::move(nodes) : Nodes(count, Node(error));
}

Nodes to_nodes(const Graph& graph, const Values& values) {
  Nodes nodes;
  nodes.reserve(values.size());
  for (const Value& value : values) nodes.emplace_back(graph, value);
  return nodes;
}

Values to_values(const Nodes& nodes) {
  Values values;
  values.reserve(nodes.size());
  for (const Node& node : nodes) values.push_back(node.value());
  return values;
}

Values results_of(const NodePtr& node) {
  Values values;
  for (int i = 0; i < std::ssize(node->results); ++i) values.push_back({node, i});
  return values;
}

Operands to_operands(const Nodes& nodes, Source source) {
  Operands operands;
  for (const Node& node : nodes) operands.emplace_back(node, source);
  return operands;
}

}  // namespace lazygrad
