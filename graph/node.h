// Handles on the values of a graph.
#pragma once

#include <concepts>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "lazygrad/graph/dtype.h"
#include "lazygrad/graph/shape.h"

namespace lazygrad {

class Graph;
struct GraphState;
struct NodeData;

// A line of the user's program. Calls made inside the library have none, so the nodes that they
// build take the line of their operands.
struct Source {
  const char* file = nullptr;
  int line = 0;

  static constexpr Source here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  std::string_view base_name() const;
};
std::ostream& operator<<(std::ostream& out, Source source);

#ifdef LAZYGRAD_INTERNAL
#define LAZYGRAD_CALLER \
  ::lazygrad::Source {}
#else
#define LAZYGRAD_CALLER ::lazygrad::Source::here()
#endif

// One result of a node, as graphs store it: without a reference back to the graph.
struct Value {
  std::shared_ptr<const NodeData> node;
  int index = 0;

  DType dtype() const;
  const Shape& shape() const;
  bool operator==(const Value&) const = default;
  template <class Hash>
  friend Hash AbslHashValue(Hash hash, const Value& value) {  // NOLINT(*-identifier-naming)
    return Hash::combine(std::move(hash), value.node.get(), value.index);
  }
};

// A handle on one value of a graph. Making one computes nothing. A node that could not be made
// holds the error (op, shapes, the caller's file and line), as does every node built on it.
class Node {
 public:
  Node();
  explicit Node(absl::Status error);
  Node(const Graph& graph, Value value);
  // Not inline, which halves the time to compile code that builds graphs.
  Node(const Node&);
  Node(Node&&) noexcept;
  Node& operator=(const Node&);
  Node& operator=(Node&&) noexcept;
  ~Node();

  const absl::Status& status() const { return status_; }
  bool ok() const { return status_.ok(); }
  bool is_set() const;  // False only for a default-constructed node.
  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return shape().rank(); }
  Graph graph() const;
  std::string name() const;
  Node named(std::string name) const;
  const Value& value() const { return value_; }

 private:
  absl::Status status_;
  std::shared_ptr<GraphState> graph_;
  Value value_;
};
using Nodes = std::vector<Node>;
using NamedNodes = std::vector<std::pair<std::string, Node>>;
std::ostream& operator<<(std::ostream& out, const Node& node);

// What ops take: a node, or a number that adopts the other operand's dtype. Its constructors
// record the caller's file and line, which is how operators get them too.
class Operand {
 public:
  Operand(const Node& node, Source source = LAZYGRAD_CALLER);
  Operand(std::integral auto value, Source source = LAZYGRAD_CALLER)
      : Operand(Dim(value), source) {}
  Operand(std::floating_point auto value, Source source = LAZYGRAD_CALLER)
      : value_(static_cast<double>(value)), source_(source) {}
  Operand(Dim size, Source source = LAZYGRAD_CALLER);
  Operand(const Operand&);
  Operand& operator=(const Operand&);
  ~Operand();

  const Node* node() const { return std::get_if<Node>(&value_); }  // Null for a number.
  const Dim* integer() const { return std::get_if<Dim>(&value_); }
  const double* real() const { return std::get_if<double>(&value_); }
  Source source() const { return source_; }
  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return shape().rank(); }
  // The node itself, or the number as a constant of that graph and dtype.
  Node as(const Graph& graph, DType dtype) const;
  Node as(const Operand& other) const;  // In the graph and dtype of `other`.
  Graph graph() const;

 private:
  std::variant<Node, Dim, double> value_;
  Source source_;
};

// Floats saturate into integers, with NaN as 0.
Node cast(const Operand& x, DType dtype);

}  // namespace lazygrad
