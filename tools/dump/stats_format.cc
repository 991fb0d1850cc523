// Parameters, arithmetic and memory, for each layer and entry.
#include <cmath>
#include <ostream>

#include "absl/strings/str_format.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/feeds.h"
#include "lazygrad/runtime/flops.h"
#include "lazygrad/tools/dump/view.h"

namespace lazygrad {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void write_table(const Rows& rows, size_t text_columns, std::ostream& out) {
  const auto width_of = [](const std::string& text) {
    return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
  };
  Ints widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  out << '\n';
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      out << (i == 0 ? "" : "  ") << (i < text_columns ? row[i] + padding : padding + row[i]);
    }
    out << '\n';
  }
}

std::string with_prefix(double value, const char* unit) {
  const char* prefix = " kMGTPE";
  for (; value >= 999.5 && prefix[1] != 0; ++prefix) value /= 1000;
  return *prefix == ' ' ? absl::StrFormat("%.0f %s", value, unit)
                        : absl::StrFormat("%.3g %c%s", value, *prefix, unit);
}

struct Totals {
  int64_t nodes = 0, parameters = 0;
  double flops = 0, variable_bytes = 0, value_bytes = 0;

  std::vector<std::string> row(const std::string& name) const {
    return {escaped(name),
            str(nodes),
            str(parameters),
            with_prefix(flops, "FLOP"),
            with_prefix(variable_bytes, "B"),
            with_prefix(value_bytes, "B")};
  }
};

Rows variable_rows(const GraphView& view, const Tensors& values) {
  Rows rows = {{"variable", "type", "trained", "min", "max", "NaN"}};
  for (auto variable = view.contents.variables.begin(); const auto& [name, value] : values) {
    const ValueRange range(value);
    const auto shown = [&](double x) {
      return range.low <= range.high ? absl::StrFormat("%.4g", x) : "-";
    };
    rows.push_back({escaped(name), str(Type{value.dtype(), value.shape()}),
                    variable++->trainable ? "yes" : "no", shown(range.low), shown(range.high),
                    str(range.nans)});
  }
  return rows;
}

}  // namespace

absl::Status write_stats(const GraphView& view, const Sizes& given, std::ostream& out) {
  LG_ASSIGN_OR_RETURN(const Sizes sizes, complete_sizes(view.graph, given, 1));
  LG_ASSIGN_OR_RETURN(const Tensors values, variables_of(view));
  NodeSet is_trainable;
  for (const StoredVariable& variable : view.contents.variables) {
    if (variable.trainable) is_trainable.insert(variable.value.node.get());
  }
  const FlopCounter counter{view.graph, sizes};
  NodeMap<double> flops;
  for (const NodePtr& node : view.nodes) flops[node.get()] = counter.of(*node);
  const auto add = [&](const NodeData& node, Totals& totals) {
    ++totals.nodes;
    totals.flops += flops[&node];
    if (is_trainable.contains(&node)) totals.parameters += node.shape().count().size();
    for (const Type& type : node.results) {
      (node.is("variable") ? totals.variable_bytes : totals.value_bytes) +=
          counter.elements(type.shape) * static_cast<double>(size_of(type.dtype));
    }
  };

  Totals all;
  std::vector<std::string> order;
  std::map<std::string, Totals> layers;
  const auto totals_of = [&](const std::string& layer) -> Totals& {
    if (!layers.contains(layer)) order.push_back(layer);
    return layers[layer];
  };
  for (const NodePtr& node : view.nodes) {
    add(*node, all);
    const GraphView::Item& item = view.item(*node);
    if (item.role != Role::forward) continue;
    add(*node, totals_of(item.layer));
    if (!node->is("scan") || flops[node.get()] == 0) continue;
    // Its body may go through several layers.
    const Values& body = node->regions[0].results;
    const double steps = std::round(flops[node.get()] / counter.of_all(body));
    for (const NodePtr& part : topological_order(body)) {
      const std::string& layer = view.item(*part).layer;
      const double share = layer.empty() ? 0 : steps * counter.of(*part);
      totals_of(layer.empty() ? item.layer : layer).flops += share;
      totals_of(item.layer).flops -= share;
    }
  }
  out << all.nodes << " nodes, " << all.parameters << " parameters";
  for (const auto& [name, size] : sizes) out << ", at " << escaped(name) << " = " << size;
  out << '\n';
  Rows rows = {{"entry", "nodes", "parameters", "arithmetic", "variables", "values"}};
  for (const auto& [name, entry] : view.contents.entries) {
    Totals totals;
    for (const NodePtr& node : topological_order(entry->roots())) add(*node, totals);
    rows.push_back(totals.row(name));
  }
  write_table(rows, 1, out);
  rows.resize(1);
  rows[0][0] = "layer (forward)";
  for (const std::string& layer : order)
    rows.push_back(layers[layer].row(layer.empty() ? "(none)" : layer));
  write_table(rows, 1, out);
  if (!values.empty()) write_table(variable_rows(view, values), 3, out);
  return absl::OkStatus();
}

}  // namespace lazygrad
