// What turning one ONNX node into lazygrad's works with.
#pragma once

#include <functional>
#include <set>

#include "lazygrad/io/onnx/model.h"
#include "lazygrad/ops/rules.h"

namespace lazygrad::onnx {

// An ONNX value.
struct Imported {
  Node node;  // Unset for a weight, until an op computes with it and it becomes a variable.
  Tensor weight = {};
  std::string name = {};
  std::vector<Dim> sizes = {};  // Its elements, if they are sizes and some have names.
};

class Scope;

// Each accessor records the first failure, and then gives something harmless.
class Converter {
 public:
  Converter(Scope& scope, const NodeProto& message, std::vector<Imported*> inputs);

  bool has(size_t input) const { return input < inputs_.size() && inputs_[input] != nullptr; }
  size_t count() const { return inputs_.size(); }
  bool wants(int output) const {
    return output < message.output_size() && !message.output(output).empty();
  }
  Node x(size_t input = 0);
  std::optional<Node> optional(size_t input) {
    return has(input) ? std::optional(x(input)) : std::nullopt;
  }
  Nodes all();

  // The value of an input, which must not depend on the model's data.
  Tensor constant(size_t input);
  std::vector<Dim> sizes(size_t input);

  bool has(const char* attribute) const;
  int64_t integer(const char* attribute, int64_t otherwise = 0);
  bool flag(const char* attribute, bool otherwise = false) {
    return integer(attribute, otherwise ? 1 : 0) != 0;
  }
  int axis(int64_t otherwise, int rank);  // The attribute "axis", checked and from the front.
  double real(const char* attribute, double otherwise);
  std::string text(const char* attribute, const std::string& otherwise);
  Ints integers(const char* attribute, const Ints& otherwise = {});
  // An attribute in older opsets, and an input in newer ones.
  Ints integers(const char* attribute, size_t input);
  DType dtype(const char* attribute, DType otherwise);
  Tensor tensor(const char* attribute);
  Nodes subgraph(const char* attribute, const Nodes& arguments);
  const AttributeProto& attribute(const char* name, AttributeProto::AttributeType type);
  void ignore(const char* attribute) { read_.insert(attribute); }

  template <class... Parts>
  Nodes fail(const Parts&... parts) {
    failure_.Update(absl::UnimplementedError(str(parts...)));
    return {Node(failure_)};
  }
  // The first failure. An attribute that was never read is one, since it may change the meaning.
  absl::Status finish() const;

  const NodeProto& message;
  const Graph graph;
  const int opset;

 private:
  Scope& scope_;
  std::vector<Imported*> inputs_;
  std::set<std::string, std::less<>> read_;
  absl::Status failure_;
};

using Convert = std::function<Nodes(Converter& c)>;
using Converters = std::map<std::string, Convert, std::less<>>;
Converters elementwise_converters();
Converters reduction_converters();
Converters shape_converters();
Converters layer_converters();
Converters recurrent_converters();

// The values of one graph, and of those around it.
class Scope {
 public:
  Scope(Graph graph, int opset, TensorReader& tensors, Scope* outer = nullptr)
      : graph(std::move(graph)), opset(opset), tensors(tensors), outer_(outer) {}

  // Arguments stand for the inputs that have no initializer.
  absl::StatusOr<Nodes> run(const GraphProto& body, const Nodes& arguments);
  Node node_of(Imported& value) const;

  const Graph graph;
  const int opset;
  TensorReader& tensors;

 private:
  Imported* find(const std::string& name);
  absl::Status add_node(const NodeProto& message);

  Scope* outer_;
  std::map<std::string, Imported> values_;
};

Shape measured_sizes(Converter& c);  // What Shape or Size gives.

// The elements of a node's first result, if it does arithmetic on named sizes. Otherwise nothing.
std::vector<Dim> follow_sizes(Scope& scope, const NodeProto& message,
                              const std::vector<Imported*>& inputs, const Convert& convert);

// One that is out of range stays so, for the op to refuse.
inline int narrow_axis(int64_t axis) {
  return static_cast<int>(std::clamp<int64_t>(axis, -kMaxRank - 1, kMaxRank));
}

}  // namespace lazygrad::onnx
