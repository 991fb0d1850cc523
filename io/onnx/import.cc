#include <cmath>

#include "absl/strings/str_join.h"
#include "lazygrad/io/onnx/converter.h"

namespace lazygrad::onnx {
namespace {

const Converters& converters() {
  static const Converters all = [] {
    Converters merged;
    for (const auto family : {elementwise_converters, reduction_converters, shape_converters,
                              layer_converters, recurrent_converters}) {
      merged.merge(family());
    }
    return merged;
  }();
  return all;
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

void find_missing_ops(const GraphProto& body, std::set<std::string>& missing) {
  for (const NodeProto& node : body.node()) {
    if (!is_standard(node.domain())) {
      missing.insert(node.domain() + "." + node.op_type());
    } else if (!converters().contains(node.op_type())) {
      missing.insert(node.op_type());
    }
    for (const AttributeProto& attribute : node.attribute())
      find_missing_ops(attribute.g(), missing);
  }
}

// Exporters also store masks as initializers. Those hold huge values, and must not be trained.
bool is_mask(const Tensor& weight) {
  const Tensor values = weight.to(DType::f32);
  const float limit = weight.dtype() == DType::f16 ? 1e4F : 1e8F;
  return std::ranges::any_of(values.data<float>(), [=](float x) { return !(std::abs(x) < limit); });
}

absl::StatusOr<Node> add_input(const Graph& graph, const ValueInfoProto& input) {
  if (!input.type().has_tensor_type())
    return absl::UnimplementedError("sequences, maps and optionals are not supported");
  const TypeProto::Tensor& type = input.type().tensor_type();
  LG_ASSIGN_OR_RETURN(const DType dtype, dtype_from_code(type.elem_type()));
  if (!type.has_shape()) return absl::UnimplementedError("its rank is not given");
  std::vector<Dim> dims;
  for (const TensorShapeProto::Dimension& dim : type.shape().dim()) {
    const std::string name =
        !dim.dim_param().empty() ? dim.dim_param() : str(input.name(), "_axis", dims.size());
    dims.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? Dim(dim.dim_value()) : Dim(name));
  }
  const Node node = graph.input(input.name(), dtype, dims);
  LG_RETURN_IF_ERROR(node.status());
  return node;
}

std::vector<const ValueInfoProto*> true_inputs(const GraphProto& body) {
  std::set<std::string_view> initialized;
  for (const TensorProto& tensor : body.initializer()) initialized.insert(tensor.name());
  std::vector<const ValueInfoProto*> inputs;
  for (const ValueInfoProto& input : body.input()) {
    if (!initialized.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

}  // namespace

Imported* Scope::find(const std::string& name) {
  const auto found = values_.find(name);
  if (found != values_.end()) return &found->second;
  return outer_ != nullptr ? outer_->find(name) : nullptr;
}

Node Scope::node_of(Imported& value) const {
  if (value.node.is_set()) return value.node;
  const Tensor& weight = value.weight;
  value.node = constant_node(graph, weight);
  const bool is_weight = is_float(weight.dtype()) && weight.shape().rank() > 0 &&
                         weight.size() > 0 && !is_mask(weight);
  if (is_weight && !graph.find(value.name).ok())
    value.node = graph.variable(value.name, value.node);
  return value.node;
}

absl::Status Scope::add_node(const NodeProto& message) {
  std::vector<Imported*> inputs;
  for (const std::string& name : message.input()) {
    inputs.push_back(name.empty() ? nullptr : find(name));
    if (!name.empty() && inputs.back() == nullptr)
      return invalid("its input '", name, "' is not defined before it");
  }
  const Convert& convert = converters().at(message.op_type());
  Converter c(*this, message, inputs);
  Nodes results;
  try {
    results = convert(c);
  } catch (const absl::BadStatusOrAccess& error) {  // An input that should be one number is not.
    return error.status();
  }
  LG_RETURN_IF_ERROR(c.finish());
  for (int i = 0; i < message.output_size(); ++i) {
    if (!c.wants(i)) continue;
    LG_RETURN_IF_ERROR(first_error(results));
    if (i >= std::ssize(results))
      return absl::UnimplementedError(str("its output ", i, " is not supported"));
    Imported value{results[i]};
    if (i == 0 && !is_float(value.node.dtype()))
      value.sizes = follow_sizes(*this, message, inputs, convert);
    if (value.node.shape().count() != value.sizes.size()) value.sizes.clear();
    if (value.node.shape() == Shape{0} || (!value.sizes.empty() && Shape(value.sizes).is_known())) {
      value = {graph.constant(
          Tensor::of(value.node.shape(), Shape(value.sizes).sizes()).to(value.node.dtype()))};
    }
    // So that a new head can be built on any layer.
    if (outer_ == nullptr && is_float(value.node.dtype())) value.node.named(message.output(i));
    values_[message.output(i)] = std::move(value);
  }
  return absl::OkStatus();
}

absl::StatusOr<Nodes> Scope::run(const GraphProto& body, const Nodes& arguments) {
  if (body.sparse_initializer_size() > 0)
    return absl::UnimplementedError("sparse initializers are not supported");
  for (const TensorProto& tensor : body.initializer()) {
    LG_ASSIGN_OR_RETURN(Tensor weight,
                        in_context(str("initializer '", tensor.name(), "'"), tensors.read(tensor)));
    values_[tensor.name()] = {Node(), std::move(weight), tensor.name()};
  }
  const std::vector<const ValueInfoProto*> inputs = true_inputs(body);
  if (inputs.size() != arguments.size())
    return invalid("a subgraph takes ", inputs.size(), " inputs, not ", arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) values_[inputs[i]->name()] = {arguments[i]};
  for (const NodeProto& node : body.node()) {
    if (const absl::Status status = add_node(node); !status.ok()) {
      return in_context(
          str(node.op_type(), " '",
              node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name(), "'"),
          status);
    }
  }
  Nodes results;
  for (const ValueInfoProto& output : body.output()) {
    Imported* const value = find(output.name());
    if (value == nullptr) return invalid("the output '", output.name(), "' is not defined");
    results.push_back(node_of(*value));
  }
  return results;
}

absl::StatusOr<Graph> import_model(const ModelProto& model, const std::filesystem::path& folder) {
  std::set<std::string> missing;
  find_missing_ops(model.graph(), missing);
  if (!missing.empty())
    return absl::UnimplementedError("these ONNX ops are not supported: " +
                                    absl::StrJoin(missing, ", "));
  int64_t opset = 0;
  for (const OperatorSetIdProto& imported : model.opset_import()) {
    if (is_standard(imported.domain())) opset = imported.version();
  }
  if (opset < 1 || model.graph().output_size() == 0)
    return absl::DataLossError("it is not an ONNX model, or is cut short");
  if (opset > kNewestOpset)
    return absl::UnimplementedError(
        str("its opset is ", opset, ", and this lazygrad reads up to ", kNewestOpset));
  const Graph graph;
  Nodes inputs;
  for (const ValueInfoProto* input : true_inputs(model.graph())) {
    LG_ASSIGN_OR_RETURN(inputs.emplace_back(),
                        in_context(str("input '", input->name(), "'"), add_input(graph, *input)));
  }
  TensorReader tensors(folder);
  LG_ASSIGN_OR_RETURN(const Nodes results,
                      Scope(graph, static_cast<int>(opset), tensors).run(model.graph(), inputs));
  Entry predict{.mode = Mode::inference};
  for (const Node& result : results)
    predict.outputs.emplace_back(
        model.graph().output(static_cast<int>(predict.outputs.size())).name(), result);
  graph.add_entry("predict", predict);
  for (const StringStringEntryProto& item : model.metadata_props())
    graph.set_metadata(item.key(), item.value());
  LG_RETURN_IF_ERROR(graph.status());
  return graph;
}

}  // namespace lazygrad::onnx
