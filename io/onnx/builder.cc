#include "lazygrad/io/onnx/builder.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"

namespace lazygrad::onnx {
namespace {

void write_attribute(const std::string& name, const Attribute& value, AttributeProto& out) {
  out.set_name(name);
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    out.set_type(AttributeProto::INT);
    out.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    out.set_type(AttributeProto::FLOAT);
    out.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    out.set_type(AttributeProto::STRING);
    out.set_s(*text);
  } else {
    out.set_type(AttributeProto::INTS);
    for (const int64_t item : std::get<Ints>(value)) out.add_ints(item);
  }
}

}  // namespace

Nodes settle_mode(const NodePtr& node, const Nodes& operands) {
  if (node->op->identity || node->is("check") || node->is("dropout")) {
    const Tensor* is_training = node->is("dropout") ? constant_of(operands[2].value()) : nullptr;
    if (is_training == nullptr || !is_training->item<bool>()) return {operands[0]};
  }
  const Tensor* condition = node->is("where") ? constant_of(operands[0].value()) : nullptr;
  if (condition == nullptr || condition->size() != 1) return {};
  const Node& chosen = operands[condition->item<bool>() ? 1 : 2];
  return chosen.shape() == node->shape() ? Nodes{chosen} : Nodes();
}

void describe_value(const std::string& name, const Type& type, ValueInfoProto& out) {
  out.set_name(name);
  TypeProto::Tensor& tensor = *out.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(code_of(type.dtype));
  TensorShapeProto& shape = *tensor.mutable_shape();
  for (const Dim& dim : type.shape.dims())
    dim.is_known() ? shape.add_dim()->set_dim_value(dim.size())
                   : shape.add_dim()->set_dim_param(str(dim));
}

std::string Builder::fresh_name(const std::string& stem) const {
  for (size_t number = model.taken.size();; ++number) {
    if (std::string name = stem + "_" + std::to_string(number); model.taken.insert(name).second)
      return name;
  }
}

NodeProto& Builder::add_node(const std::string& op, const Names& inputs,
                             const NamedAttributes& attributes, size_t outputs) {
  NodeProto& node = *out_.add_node();
  node.set_op_type(op);
  for (const std::string& input : inputs) node.add_input(input);
  for (size_t i = 0; i < outputs; ++i) node.add_output(fresh_name(op));
  for (const auto& [name, value] : attributes) write_attribute(name, value, *node.add_attribute());
  return node;
}

std::string Builder::add(const std::string& op, const Names& inputs,
                         const NamedAttributes& attributes) {
  return add_node(op, inputs, attributes, 1).output(0);
}

// Variables are initializers, and constants are nodes, which is how import tells them apart.
std::string Builder::constant(const Tensor& value, const std::string& name) {
  if (!name.empty()) {
    TensorProto& initializer = *out_.add_initializer();
    initializer.set_name(name);
    write_tensor(value, initializer);
    return name;
  }
  NodeProto& node = add_node("Constant", {}, {}, 1);
  AttributeProto& attribute = *node.add_attribute();
  attribute.set_name("value");
  attribute.set_type(AttributeProto::TENSOR);
  write_tensor(value, *attribute.mutable_t());
  return node.output(0);
}

std::string Builder::size(const Dim& dim) {
  std::string sum;
  for (const auto& [factors, coefficient] : dim.terms()) {
    std::string product =
        coefficient == 1 && !factors.empty() ? "" : constant(Tensor::scalar(coefficient));
    for (const auto& [text, quotient] : factors) {
      if (quotient.empty() && !model.size_sources.contains(text))
        model.missing.insert("the size '" + text + "', which no input gives");
      const auto [input, axis] = model.size_sources[text];
      const std::string factor = quotient.empty()
                                     ? add("Gather", {add("Shape", {input}), size(axis)})
                                     : add("Div", {size(quotient[0]), size(quotient[1])});
      product = product.empty() ? factor : add("Mul", {product, factor});
    }
    sum = sum.empty() ? product : add("Add", {sum, product});
  }
  return sum;
}

std::string Builder::sizes(const Shape& shape) {
  if (shape.is_known()) return integers(shape.sizes());
  Names parts;
  for (const Dim& dim : shape.dims())
    parts.push_back(dim.is_known() ? integers({dim.size()})
                                   : add("Unsqueeze", {size(dim), integers({0})}));
  return add("Concat", parts, {{"axis", 0}});
}

void Builder::add_output(const std::string& value, const std::string& name, const Type& type) {
  add_node("Identity", {value}, {}, 0).add_output(name);
  describe_value(name, type, *out_.add_output());
}

void Builder::add_subgraph(NodeProto& owner, const std::string& attribute, const Region& region,
                           const Names& outer) {
  AttributeProto& slot = *owner.add_attribute();
  slot.set_name(attribute);
  slot.set_type(AttributeProto::GRAPH);
  slot.mutable_g()->set_name(fresh_name(attribute));
  Builder inner(model, *slot.mutable_g());
  for (size_t i = 0; i < region.parameters.size(); ++i) {
    const std::string name = outer[i].empty() ? fresh_name("parameter") : outer[i];
    if (outer[i].empty())
      describe_value(name, type_of(region.parameters[i]), *slot.mutable_g()->add_input());
    inner.bind(region.parameters[i], name);
  }
  const Names results = inner.write(region.results);
  for (size_t i = 0; i < results.size(); ++i)
    inner.add_output(results[i], fresh_name("result"), type_of(region.results[i]));
}

Names Builder::write(const Values& roots) {
  const auto names_of = [&](const Values& values) {
    Names names;
    for (const Value& value : values) names.push_back(names_[value]);
    return names;
  };
  // Expansions go back to operands that are written already, so the walk stops at those.
  std::vector<NodePtr> order;
  NodeSet seen;
  for (std::vector<std::pair<NodePtr, bool>> stack; const Value& root : roots) {
    for (stack.emplace_back(root.node, false); !stack.empty();) {
      const auto [node, is_ready] = stack.back();
      stack.pop_back();
      if (is_ready) order.push_back(node);
      if (is_ready || names_.contains(Value{node}) || !seen.insert(node.get()).second) continue;
      stack.emplace_back(node, true);
      for (const Value& operand : node->operands) stack.emplace_back(operand.node, false);
    }
  }
  for (const NodePtr& node : order) {
    Names results = translate(*this, *node, names_of(node->operands));
    if (results.empty() && node->op->expand != nullptr) {
      const int64_t first_id = next_node_id(model.graph);
      const Nodes expansion = expand(model.graph, *node, to_nodes(model.graph, node->operands));
      if (first_error(expansion).ok())
        results = write(to_values(
            rewrite(model.graph, to_values(expansion), settle_mode, {.first_id = first_id})));
    }
    if (results.empty()) model.missing.emplace(node->op->name);
    results.resize(node->results.size());
    for (int i = 0; i < std::ssize(results); ++i) names_[{node, i}] = results[i];
  }
  return names_of(roots);
}

}  // namespace lazygrad::onnx
