#include "absl/strings/str_join.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/io/onnx/builder.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad::onnx {
namespace {

constexpr int kIrVersion = 8;

// ONNX leaves it to the runtime whether these keep a NaN.
Nodes keep_nan(const NodePtr& node, const Nodes& x) {
  const bool is_extreme = node->is("reduce_max") || node->is("reduce_min");
  if (!(is_extreme || node->is("exp") || node->is("maximum") || node->is("minimum")) ||
      !is_float(node->dtype()))
    return {};
  const Graph graph = x[0].graph();
  Node y = with_operands(graph, node, x)[0];
  for (const Node& operand : x) {
    const Node is_number = equal(operand, operand);  // OpenVINO 2026 miscompiles a fused IsNaN.
    y = is_extreme ? y + reduce_sum(where(is_number, 0, operand), node->get<Ints>("axes"),
                                    {.keep_dims = node->get("keep_dims") != 0})
                   : where(is_number, y, operand);
  }
  return {y};
}

GraphProto& start_model(std::string_view name, ModelProto& model) {
  model.set_ir_version(kIrVersion);
  model.set_producer_name("lazygrad");
  model.add_opset_import()->set_version(kExportedOpset);
  model.mutable_graph()->set_name(std::string(name));
  return *model.mutable_graph();
}

absl::Status require_whole(const Builder::Model& model) {
  if (model.missing.empty()) return absl::OkStatus();
  return absl::UnimplementedError("these cannot be exported to ONNX: " +
                                  absl::StrJoin(model.missing, ", "));
}

}  // namespace

absl::Status export_model(const Graph& graph, std::string_view entry, ModelProto& model) {
  LG_ASSIGN_OR_RETURN(const auto stored, graph.state().find_entry(entry));
  if (!stored->updates.empty() || stored->mode == Mode::training)
    return invalid("entry '", entry, "' trains, and only inference can be exported");
  Nodes outputs;
  for (const Value& root : stored->roots())
    outputs.push_back(with_mode(Node(graph, root), Mode::inference));
  outputs = rewrite(graph, to_values(outputs), settle_mode, {.into_regions = true});
  LG_RETURN_IF_ERROR(first_error(outputs));

  GraphProto& body = start_model(entry, model);
  Builder::Model shared{graph};
  Builder builder(shared, body);
  for (const NodePtr& node : topological_order(to_values(outputs))) {
    if (node->op != &kInput && node->op != &kVariable) continue;
    const std::string& name = node->get<std::string>("name");
    shared.taken.insert(name);
    builder.bind({node}, name);
    if (node->op == &kVariable) {
      LG_RETURN_IF_ERROR(graph.state().require_untrained("Session::snapshot"));
      LG_ASSIGN_OR_RETURN(const Tensor value, known_value({graph, {node}}, kMaxElements));
      builder.constant(value, name);
      continue;
    }
    describe_value(name, node->results[0], *body.add_input());
    for (int axis = 0; axis < node->shape().rank(); ++axis)
      shared.size_sources.try_emplace(node->shape()[axis].name(), name, axis);
  }
  for (const auto& [name, value] : stored->outputs) {
    if (!shared.taken.insert(name).second)
      return invalid("the output '", name,
                     "' has the name of an input or a variable, which ONNX forbids");
  }
  const Names results = builder.write(to_values(outputs));
  LG_RETURN_IF_ERROR(require_whole(shared));
  for (size_t i = 0; i < results.size(); ++i)
    builder.add_output(results[i], stored->outputs[i].first, type_of(outputs[i].value()));
  for (const auto& [key, value] : graph.state().contents().metadata) {
    StringStringEntryProto& item = *model.add_metadata_props();
    item.set_key(key);
    item.set_value(value);
  }
  return absl::OkStatus();
}

absl::Status export_function(const Graph& graph, const Region& function,
                             const Names& parameter_names, ModelProto& model) {
  GraphProto& body = start_model("function", model);
  Builder::Model shared{graph};
  Builder builder(shared, body);
  for (size_t i = 0; i < parameter_names.size(); ++i) {
    builder.bind(function.parameters[i], parameter_names[i]);
    describe_value(parameter_names[i], type_of(function.parameters[i]), *body.add_input());
  }
  const Names results = builder.write(to_values(rewrite(graph, function.results, keep_nan)));
  for (size_t i = 0; i < results.size(); ++i)
    builder.add_output(results[i], str("result", i), type_of(function.results[i]));
  return require_whole(shared);
}

bool has_translation(const NodeData& node) {
  Builder::Model model{Graph()};
  GraphProto unused;
  Builder builder(model, unused);
  return !translate(builder, node, Names(node.operands.size())).empty();
}

}  // namespace lazygrad::onnx
