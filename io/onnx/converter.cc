#include "lazygrad/io/onnx/converter.h"

namespace lazygrad::onnx {

Converter::Converter(Scope& scope, const NodeProto& message, std::vector<Imported*> inputs)
    : message(message),
      graph(scope.graph),
      opset(scope.opset),
      scope_(scope),
      inputs_(std::move(inputs)) {}

Node Converter::x(size_t input) {
  return has(input) ? scope_.node_of(*inputs_[input]) : fail("input ", input, " is missing")[0];
}

Nodes Converter::all() {
  Nodes nodes;
  for (size_t i = 0; i < std::max<size_t>(count(), 1); ++i) nodes.push_back(x(i));
  return nodes;
}

Tensor Converter::constant(size_t input) {
  if (has(input) && inputs_[input]->weight.status().ok()) return inputs_[input]->weight;
  const absl::StatusOr<Tensor> value = known_value(x(input));
  if (!value.ok())
    fail("input ", input, " must be a small constant, since shapes cannot depend on data");
  return value.value_or(Tensor::zeros({1}, DType::i64));
}

std::vector<Dim> Converter::sizes(size_t input) {
  if (has(input) && !inputs_[input]->sizes.empty()) return inputs_[input]->sizes;
  return Shape(constant(input).to_vector<int64_t>()).dims();
}

bool Converter::has(const char* attribute) const {
  return std::any_of(message.attribute().begin(), message.attribute().end(),
                     [&](const AttributeProto& a) { return a.name() == attribute; });
}

const AttributeProto& Converter::attribute(const char* name, AttributeProto::AttributeType type) {
  ignore(name);
  for (const AttributeProto& attribute : message.attribute()) {
    if (attribute.name() == name && attribute.type() == type) return attribute;
  }
  fail("attribute '", name, "' is missing or has the wrong type");
  return AttributeProto::default_instance();
}

int64_t Converter::integer(const char* name, int64_t otherwise) {
  return has(name) ? attribute(name, AttributeProto::INT).i() : otherwise;
}

int Converter::axis(int64_t otherwise, int rank) {
  const int64_t axis = wrap_axis(integer("axis", otherwise), rank);
  if (axis >= 0 && axis < rank) return static_cast<int>(axis);
  fail("axis ", axis, " is out of range for rank ", rank);
  return 0;
}

double Converter::real(const char* name, double otherwise) {
  return has(name) ? attribute(name, AttributeProto::FLOAT).f() : otherwise;
}

std::string Converter::text(const char* name, const std::string& otherwise) {
  return has(name) ? attribute(name, AttributeProto::STRING).s() : otherwise;
}

Ints Converter::integers(const char* name, const Ints& otherwise) {
  if (!has(name)) return otherwise;
  const auto& values = attribute(name, AttributeProto::INTS).ints();
  return {values.begin(), values.end()};
}

Ints Converter::integers(const char* name, size_t input) {
  return has(input) ? constant(input).to_vector<int64_t>() : integers(name);
}

DType Converter::dtype(const char* name, DType otherwise) {
  const absl::StatusOr<DType> found = dtype_from_code(integer(name, code_of(otherwise)));
  failure_.Update(found.status());
  return found.value_or(otherwise);
}

Tensor Converter::tensor(const char* name) {
  const absl::StatusOr<Tensor> found =
      scope_.tensors.read(attribute(name, AttributeProto::TENSOR).t());
  failure_.Update(found.status());
  return found.value_or(Tensor::zeros({}));
}

Nodes Converter::subgraph(const char* name, const Nodes& arguments) {
  const absl::StatusOr<Nodes> results =
      Scope(graph, opset, scope_.tensors, &scope_)
          .run(attribute(name, AttributeProto::GRAPH).g(), arguments);
  failure_.Update(results.status());
  return results.value_or(Nodes{Node(results.status())});
}

absl::Status Converter::finish() const {
  LG_RETURN_IF_ERROR(failure_);
  for (const AttributeProto& attribute : message.attribute()) {
    if (!read_.contains(attribute.name()))
      return absl::UnimplementedError(
          str("the attribute '", attribute.name(), "' is not supported"));
  }
  return absl::OkStatus();
}

}  // namespace lazygrad::onnx
