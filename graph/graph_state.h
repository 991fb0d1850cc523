// What a Graph handle refers to. It holds Values, not Nodes, so that it never keeps itself alive.
#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "absl/status/statusor.h"
#include "lazygrad/graph/graph.h"

namespace lazygrad {

struct StoredEntry {
  absl::Status status;
  std::vector<std::pair<std::string, Value>> outputs;
  std::vector<std::pair<Value, Value>> updates;  // Variable and new value.
  std::optional<Mode> mode;
  bool only_reads = false;  // For eval, which leaves even batch-norm statistics alone.

  std::vector<Value> roots() const;  // The outputs, then the new values.
};

// Checks an entry. One that is wrong holds the error.
StoredEntry store_entry(const Graph& graph, const Entry& entry);

struct StoredVariable {
  Value value, initial;
  bool trainable = true;
};

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

// All that a file holds of a graph.
struct GraphContents {
  DType default_dtype = DType::f32;
  uint64_t seed = 0;
  int64_t next_stream = 0;  // For the next random node.
  std::vector<StoredVariable> variables;
  ByName<Value> named;  // Inputs and variables too.
  ByName<std::shared_ptr<const StoredEntry>> entries;
  ByName<int64_t> run_counts;  // Where each entry's random draws continue; "" is Session::eval.
  ByName<std::string> metadata;

  std::vector<Value> roots() const;  // All that keeps nodes in the graph, in a fixed order.
};

struct GraphState {
  GraphContents contents() const;
  absl::StatusOr<std::shared_ptr<const StoredEntry>> find_entry(std::string_view name) const;
  // Fails once a session has changed the variables, whose values here are then out of date.
  absl::Status require_untrained(std::string_view remedy) const;
  int64_t take_stream();
  const char* intern(std::string_view file);  // Lives as long as the graph.
  absl::Status add_name(const std::string& name, const Value& value);
  Value initial_value(const NodeData& variable) const;
  bool add_variable(StoredVariable variable);  // False if it is there already.
  void record(const absl::Status& failure);

  std::atomic<int64_t> next_id = 0;
  std::atomic<bool> trained = false;

  mutable std::recursive_mutex mutex;  // Guards the rest.
  GraphContents stored;
  std::map<std::pair<const NodeData*, int>, std::string> names;
  std::map<const NodeData*, size_t> variable_index;
  // The file names that loaded nodes point to. Copies of a graph share its nodes, and so these.
  std::shared_ptr<std::set<std::string, std::less<>>> files =
      std::make_shared<std::set<std::string, std::less<>>>();
  absl::Status error;
};

absl::Status keep_only_entry(const Graph& graph, std::string_view name);

// A new graph with these contents, whose nodes come from `origin`.
Graph graph_with(GraphContents contents, const Graph& origin);

}  // namespace lazygrad
