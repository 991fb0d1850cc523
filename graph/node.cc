#include "lazygrad/graph/node.h"

#include <cmath>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/leaves.h"

namespace lazygrad {
namespace {

const absl::Status& unset_status() {
  static const absl::Status unset = absl::FailedPreconditionError("the node was never set");
  return unset;
}

const Shape& scalar_shape() {
  static const Shape scalar;
  return scalar;
}

}  // namespace

std::string_view Source::base_name() const {
  const std::string_view path = file != nullptr ? file : "";
  return path.substr(path.rfind('/') + 1);
}

std::ostream& operator<<(std::ostream& out, Source source) {
  return source.file == nullptr ? out
                                : out << source.base_name() << ':' << std::to_string(source.line);
}

DType Value::dtype() const { return node->results[index].dtype; }
const Shape& Value::shape() const { return node->results[index].shape; }

Node::Node() : status_(unset_status()) {}
Node::Node(absl::Status error) : status_(std::move(error)) {
  if (status_.ok()) status_ = unset_status();
}
Node::Node(const Graph& graph, Value value) : graph_(graph.state_), value_(std::move(value)) {}

Node::Node(const Node&) = default;
Node::Node(Node&&) noexcept = default;
Node& Node::operator=(const Node&) = default;
Node& Node::operator=(Node&&) noexcept = default;
Node::~Node() = default;

bool Node::is_set() const { return ok() || status_ != unset_status(); }
DType Node::dtype() const { return ok() ? value_.dtype() : DType::f32; }
const Shape& Node::shape() const { return ok() ? value_.shape() : scalar_shape(); }
Graph Node::graph() const { return ok() ? Graph(graph_) : Graph(); }

std::string Node::name() const {
  if (!ok()) return "";
  const std::scoped_lock lock(graph_->mutex);
  const auto found = graph_->names.find({value_.node.get(), value_.index});
  return found == graph_->names.end() ? "" : found->second;
}

Node Node::named(std::string name) const {
  if (!ok()) return *this;
  const absl::Status added = graph_->add_name(name, value_);
  return added.ok() ? *this : Node(in_context(describe(*value_.node), added));
}

std::ostream& operator<<(std::ostream& out, const Node& node) {
  if (!node.ok()) return out << "<error: " << node.status().message() << '>';
  if (const std::string name = node.name(); !name.empty()) out << name << " = ";
  return out << node.value().node->op->name << ": " << type_of(node.value());
}

Operand::Operand(const Node& node, Source source) : value_(node), source_(source) {}
Operand::Operand(Dim size, Source source) : value_(std::move(size)), source_(source) {}
Operand::Operand(const Operand&) = default;
Operand& Operand::operator=(const Operand&) = default;
Operand::~Operand() = default;

DType Operand::dtype() const {
  if (node() != nullptr) return node()->dtype();
  return real() != nullptr ? DType::f64 : DType::i64;
}

const Shape& Operand::shape() const { return node() != nullptr ? node()->shape() : scalar_shape(); }

Graph Operand::graph() const { return node() != nullptr ? node()->graph() : Graph(); }

Node Operand::as(const Operand& other) const {
  return node() != nullptr ? *node() : as(other.graph(), other.dtype());
}

Node Operand::as(const Graph& graph, DType dtype) const {
  if (node() != nullptr) return *node();
  if (integer() != nullptr && !integer()->is_known()) {
    return cast(make_nodes(graph, kSize, {}, {*integer()}, {}, source_)[0], dtype);
  }
  const Tensor given =
      real() != nullptr ? Tensor::scalar(*real()) : Tensor::scalar(integer()->size());
  Tensor value = given.to(dtype);
  if (!is_float(dtype) && value.item<double>() != given.item<double>()) {
    return Node(invalid("the number ", given, " is not a value of ", dtype, "; cast the node"));
  }
  return constant_node(graph, std::move(value), source_);
}

}  // namespace lazygrad
