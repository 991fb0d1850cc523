// Writes ONNX nodes. Values are their names.
#pragma once

#include <set>

#include "lazygrad/graph/value_map.h"
#include "lazygrad/io/onnx/model.h"

namespace lazygrad::onnx {

using Names = std::vector<std::string>;
using NamedAttributes = std::vector<std::pair<std::string, Attribute>>;

class Builder {
 public:
  // What the graphs of one model share.
  struct Model {
    Graph graph;
    std::set<std::string> taken = {}, missing = {};
    std::map<std::string, std::pair<std::string, int>> size_sources = {};  // An input and its axis.
  };

  Builder(Model& model, GraphProto& out) : model(model), out_(out) {}

  // Writes the nodes that `roots` need, but for those already bound.
  Names write(const Values& roots);
  void bind(const Value& value, std::string name) { names_[value] = std::move(name); }

  std::string fresh_name(const std::string& stem) const;
  NodeProto& add_node(const std::string& op, const Names& inputs, const NamedAttributes& attributes,
                      size_t outputs);
  std::string add(const std::string& op, const Names& inputs,
                  const NamedAttributes& attributes = {});
  std::string constant(const Tensor& value, const std::string& name = "");
  std::string integers(const Ints& values) { return constant(Tensor::of({values.size()}, values)); }
  std::string size(const Dim& dim);  // A scalar.
  std::string sizes(const Shape& shape);
  // The parameters become its inputs, unless `outer` names them.
  void add_subgraph(NodeProto& owner, const std::string& attribute, const Region& region,
                    const Names& outer);
  void add_output(const std::string& value, const std::string& name, const Type& type);

  Model& model;

 private:
  GraphProto& out_;
  ValueMap<std::string> names_;
};

// A rule that leaves only the side of each choice on the mode that inference takes.
Nodes settle_mode(const NodePtr& node, const Nodes& operands);
void describe_value(const std::string& name, const Type& type, ValueInfoProto& out);
// The node's results, or nothing if ONNX has no way to say it.
Names translate(Builder& b, const NodeData& node, const Names& x);

}  // namespace lazygrad::onnx
