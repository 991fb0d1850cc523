#include "lazygrad/tools/dump/view.h"

#include <cmath>
#include <ranges>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/session.h"

namespace lazygrad {
namespace {

constexpr int64_t kValuesShown = 8;

// "hidden" for both hidden.weight and adam/hidden.weight/step.
std::string layer_of_variable(std::string_view name) {
  if (const size_t first = name.find('/'), last = name.rfind('/'); first != last)
    name = name.substr(first + 1, last - first - 1);
  return std::string(name.substr(0, name.rfind('.')));
}

// What each parameter of a body stands for.
using Arguments = NodeMap<const NodeData*>;
Arguments arguments_in(const std::vector<NodePtr>& nodes) {
  Arguments arguments;
  for (const NodePtr& node : nodes) {
    for (const Region& body : node->is("scan") ? node->regions : Regions()) {
      for (size_t i = 0; i < body.parameters.size(); ++i)
        arguments.try_emplace(body.parameters[i].node.get(), node->operands[i].node.get());
    }
  }
  return arguments;
}

// A node is in the layer of a variable that it reads, or else in that of its newest operand. For a
// gradient, an operand from the forward pass says more than the cotangent does.
std::string layer_of(const NodeData& node, const NodeMap<GraphView::Item>& items,
                     const Arguments& arguments) {
  if (node.op == &kVariable) return layer_of_variable(node.get<std::string>("name"));
  std::tuple<bool, bool, size_t> best{};
  std::string layer;
  for (const Value& operand : node.operands) {
    const NodeData* source = operand.node.get();
    if (const auto found = arguments.find(source);
        found != arguments.end() && items.contains(found->second))
      source = found->second;
    const GraphView::Item& item = items.at(source);
    const std::tuple rank{source->op == &kVariable, !source->is_backward, item.number + 1};
    if (item.layer.empty() || rank < best) continue;
    best = rank;
    layer = item.layer;
  }
  return layer;
}

// What no variable leads to, such as a mask, joins the layer of its first user.
void adopt_unplaced(GraphView& view) {
  NodeMap<const std::string*> first_user;
  for (const NodePtr& node : view.nodes | std::views::reverse) {
    std::string& layer = view.items[node.get()].layer;
    if (layer.empty() && first_user.contains(node.get()) && node->op != &kInput)
      layer = *first_user[node.get()];
    if (layer.empty()) continue;
    for (const Value& operand : node->operands) first_user[operand.node.get()] = &layer;
  }
}

void assign_roles(GraphView& view) {
  Values computed, updated;
  for (const auto& [name, entry] : view.contents.entries) {
    for (const auto& [output, value] : entry->outputs) computed.push_back(value);
    for (const auto& [variable, value] : entry->updates) updated.push_back(value);
  }
  for (const NodePtr& node : view.nodes) {
    if (node->is_backward) computed.push_back({node});
  }
  for (const NodePtr& node : topological_order_with_regions(updated))
    view.items[node.get()].role = Role::update;
  for (const NodePtr& node : topological_order_with_regions(computed)) {
    view.items[node.get()].role = node->is_backward ? Role::gradient : Role::forward;
  }
}

}  // namespace

absl::StatusOr<GraphView> GraphView::of(const Graph& graph, const std::string& entry) {
  GraphView view{graph, graph.state().contents()};
  if (!entry.empty()) {
    LG_ASSIGN_OR_RETURN(const auto only, graph.state().find_entry(entry));
    view.contents.entries = {{entry, only}};
  }
  // Outputs come first, so that the forward pass reads as it was written.
  Values roots;
  for (const auto& [name, stored] : view.contents.entries) {
    for (const auto& [output, value] : stored->outputs) roots.push_back(value);
  }
  for (const auto& [name, stored] : view.contents.entries) {
    for (const auto& [variable, value] : stored->updates)
      roots.insert(roots.end(), {value, variable});
  }
  for (const auto& [name, value] : view.contents.named) {
    view.names.try_emplace(value, name);
    if (entry.empty()) roots.push_back(value);
  }
  view.nodes = topological_order(roots);
  const std::vector<NodePtr> all = topological_order_with_regions(roots);
  const Arguments arguments = arguments_in(all);
  for (const NodePtr& node : all) {
    Item item{view.items.size(), layer_of(*node, view.items, arguments)};
    view.items.emplace(node.get(), std::move(item));
  }
  std::erase_if(view.contents.variables,
                [&](const StoredVariable& v) { return !view.items.contains(v.value.node.get()); });
  adopt_unplaced(view);
  assign_roles(view);
  return view;
}

std::string GraphView::label(const Value& value) const {
  if (const auto found = names.find(value); found != names.end()) return escaped(found->second);
  const std::string number = "%" + std::to_string(item(*value.node).number);
  return value.node->results.size() > 1 ? number + "." + std::to_string(value.index) : number;
}

std::string GraphView::attributes(const NodeData& node) const {
  std::string text;
  // A leaf's line already shows its name and type.
  if (node.op == &kInput || node.op == &kVariable || node.op == &kParameter) return text;
  for (size_t i = 0; i < node.attributes.size(); ++i) {
    const auto shown = []<class T>(const T& value) {
      if constexpr (std::is_same_v<T, Tensor>) {
        return summary_of(value);
      } else if constexpr (std::is_same_v<T, std::string>) {
        return str('"', value, '"');
      } else if constexpr (std::is_same_v<T, Ints>) {
        return str(Shape(value));
      } else {
        return str(value);
      }
    };
    if (i > 0) text += ", ";
    if (node.op != &kConstant) text.append(node.op->attributes[i].name).append("=");
    text += escaped(std::visit(shown, node.attributes[i]));
  }
  return text;
}

ValueRange::ValueRange(const Tensor& tensor) : low(INFINITY), high(-INFINITY) {
  for (const double value : tensor.to_vector<double>()) {
    nans += std::isnan(value) ? 1 : 0;
    low = std::fmin(low, value);
    high = std::fmax(high, value);
  }
}

std::string summary_of(const Tensor& tensor) {
  if (tensor.shape().rank() == 0) return str(tensor);
  if (tensor.size() > kValuesShown) {
    const ValueRange range(tensor);
    return str(tensor.size(), " values from ", range.low, " to ", range.high,
               range.nans > 0 ? str(", ", range.nans, " NaN") : "");
  }
  std::string text;
  for (int64_t i = 0; i < tensor.size(); ++i)
    text += str(i > 0 ? ", " : "", tensor.viewed({{}, {}, i}));
  return "[" + text + "]";
}

absl::StatusOr<Tensors> variables_of(const GraphView& view) {
  LG_ASSIGN_OR_RETURN(const Session session, Session::create(view.graph));
  LG_ASSIGN_OR_RETURN(const Tensors all, session.variables());
  Tensors shown;
  for (const StoredVariable& variable : view.contents.variables) {
    const std::string& name = variable.value.node->get<std::string>("name");
    shown.set(name, all[name]);
  }
  return shown;
}

}  // namespace lazygrad
