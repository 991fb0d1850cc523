// A graph as people read it: each node has a label, a layer and a role.
#pragma once

#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/tensors.h"
#include "lazygrad/graph/value_map.h"

namespace lazygrad {

enum class Role { forward, gradient, update };
inline constexpr std::array<const char*, 3> kRoleNames = {"forward", "gradient", "update"};

struct GraphView {
  // All of the graph, or just what one entry needs.
  static absl::StatusOr<GraphView> of(const Graph& graph, const std::string& entry);

  struct Item {
    size_t number = 0;
    std::string layer;  // Such as "hidden", for the nodes around hidden.weight. May be empty.
    Role role = Role::forward;
  };
  const Item& item(const NodeData& node) const { return items.at(&node); }
  std::string label(const Value& value) const;  // Its name, or such as %12.
  std::string attributes(const NodeData& node) const;

  Graph graph;
  GraphContents contents;
  std::vector<NodePtr> nodes;  // Operands first; not those within regions.
  NodeMap<Item> items;         // Those too.
  ValueMap<std::string> names;
};

std::string summary_of(const Tensor& tensor);  // Its values if they are few, or else their range.

struct ValueRange {
  explicit ValueRange(const Tensor& tensor);
  double low, high;
  int64_t nans = 0;
};

// The formats.
void write_text(const GraphView& view, bool colour, std::ostream& out);
absl::Status write_stats(const GraphView& view, const Sizes& sizes, std::ostream& out);
void write_dot(const GraphView& view, std::ostream& out);
absl::Status write_svg(const GraphView& view, std::ostream& out);
void write_json(const GraphView& view, std::ostream& out);
void write_html(const GraphView& view, std::ostream& out);
absl::StatusOr<bool> write_diff(const GraphView& before, const GraphView& after, std::ostream& out);

// The values that a session of the graph starts with.
absl::StatusOr<Tensors> variables_of(const GraphView& view);

}  // namespace lazygrad
