// A graph: its inputs, variables and constants, and the entries that can be run.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "lazygrad/graph/node.h"
#include "lazygrad/graph/tensor.h"

namespace lazygrad {

struct Update {
  Node variable, value;
};
using Updates = std::vector<Update>;

enum class Mode { inference, training };

// A named thing to run. Without a mode it trains if it has updates or needs a gradient with
// respect to a variable, and infers otherwise.
struct Entry {
  NamedNodes outputs = {};
  Updates updates = {};
  std::optional<Mode> mode = {};
};

struct GraphOptions {
  DType default_dtype = DType::f32;
  uint64_t seed = 0;
};
struct VariableOptions {
  bool trainable = true;
};

// A handle: copies are the same graph. Any number of threads may use it.
class Graph {
 public:
  explicit Graph(GraphOptions options = {});
  explicit Graph(std::shared_ptr<GraphState> state) : state_(std::move(state)) {}

  Node input(std::string name, DType dtype, Shape shape, Source source = LAZYGRAD_CALLER) const;
  Node variable(std::string name, Node initial, VariableOptions options = {},
                Source source = LAZYGRAD_CALLER) const;
  Node constant(Tensor value, Source source = LAZYGRAD_CALLER) const;  // Keeps a copy.
  // Takes the default dtype.
  Node constant(Shape shape, std::vector<double> values, Source source = LAZYGRAD_CALLER) const;

  DType default_dtype() const;
  void set_default_dtype(DType dtype) const;  // Existing nodes keep theirs.
  uint64_t seed() const;

  void add_entry(std::string name, Entry entry) const;  // Replaces one of that name.
  void remove_entry(std::string_view name) const;
  Entry entry(std::string_view name) const;  // An unknown one has one output, with the error.
  bool has_entry(std::string_view name) const;
  std::vector<std::string> entry_names() const;

  Node find(std::string_view name) const;
  Nodes variables() const;  // In the order that they were made.
  Nodes trainable_variables(std::string_view prefix = "") const;
  void set_trainable(Node variable, bool trainable) const;

  void set_metadata(std::string key, std::string value) const;
  std::string metadata(std::string_view key) const;

  // The first error in an entry, a variable or a call that returns nothing.
  absl::Status status() const;

  GraphState& state() const { return *state_; }
  bool operator==(const Graph&) const = default;

 private:
  friend class Node;
  std::shared_ptr<GraphState> state_;
};

}  // namespace lazygrad
