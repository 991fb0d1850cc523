#include "lazygrad/graph/graph_state.h"

#include "lazygrad/graph/leaves.h"

namespace lazygrad {
namespace {

absl::Status check_member(const Graph& graph, const Node& node) {
  LG_RETURN_IF_ERROR(node.status());
  return node.graph() == graph ? absl::OkStatus() : invalid("the node belongs to another graph");
}

absl::Status check_entry(const Graph& graph, const Entry& entry) {
  std::set<std::string_view> names;
  for (const auto& [name, node] : entry.outputs) {
    LG_RETURN_IF_ERROR(node.is_set() ? check_member(graph, node)
                                     : invalid("output '", name, "' was never set"));
    if (!names.insert(name).second) return invalid("two outputs are named '", name, "'");
  }
  std::set<const NodeData*> updated;
  for (const auto& [variable, value] : entry.updates) {
    LG_RETURN_IF_ERROR(check_member(graph, value));
    LG_RETURN_IF_ERROR(check_member(graph, variable));
    const NodeData& target = *variable.value().node;
    if (target.op != &kVariable) return invalid("only variables can be updated, not ", variable);
    if (!updated.insert(&target).second) {
      return invalid("variable '", variable.name(), "' is updated twice");
    }
    const bool may_fit = !value.shape().is_known() && value.rank() == variable.rank();
    if (value.dtype() != variable.dtype() || (value.shape() != variable.shape() && !may_fit)) {
      return invalid("variable '", variable.name(), "' is ", type_of(variable.value()),
                     ", but its update is ", type_of(value.value()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

StoredEntry store_entry(const Graph& graph, const Entry& entry) {
  StoredEntry stored{.status = check_entry(graph, entry), .mode = entry.mode};
  if (!stored.status.ok()) return stored;
  for (const auto& [name, node] : entry.outputs) stored.outputs.emplace_back(name, node.value());
  for (const auto& [variable, value] : entry.updates) {
    stored.updates.emplace_back(variable.value(), value.value());
  }
  return stored;
}

Values StoredEntry::roots() const {
  Values values;
  for (const auto& [name, value] : outputs) values.push_back(value);
  for (const auto& [variable, value] : updates) values.push_back(value);
  return values;
}

Values GraphContents::roots() const {
  Values values;
  for (const StoredVariable& variable : variables)
    values.insert(values.end(), {variable.initial, variable.value});
  for (const auto& [name, entry] : entries) {
    for (Value& root : entry->roots()) values.push_back(std::move(root));
  }
  for (const auto& [name, value] : named) values.push_back(value);
  return values;
}

GraphContents GraphState::contents() const {
  const std::scoped_lock lock(mutex);
  return stored;
}

absl::StatusOr<std::shared_ptr<const StoredEntry>> GraphState::find_entry(
    std::string_view name) const {
  const std::scoped_lock lock(mutex);
  if (const auto found = stored.entries.find(name); found != stored.entries.end()) {
    LG_RETURN_IF_ERROR(found->second->status);
    return found->second;
  }
  std::string known;
  for (const auto& [other, entry] : stored.entries) known += (known.empty() ? "" : ", ") + other;
  return absl::NotFoundError(
      str("no entry is named '", name, "'; the graph has: ", known.empty() ? "none" : known));
}

absl::Status GraphState::require_untrained(std::string_view remedy) const {
  if (!trained) return absl::OkStatus();
  return absl::FailedPreconditionError(
      str("a session has changed this graph's variables, and the graph holds only their initial "
          "values; use ",
          remedy));
}

int64_t GraphState::take_stream() {
  const std::scoped_lock lock(mutex);
  return stored.next_stream++;
}

const char* GraphState::intern(std::string_view file) {
  const std::scoped_lock lock(mutex);
  auto found = files->find(file);
  return (found != files->end() ? found : files->emplace(file).first)->c_str();
}

absl::Status GraphState::add_name(const std::string& name, const Value& value) {
  const std::scoped_lock lock(mutex);
  if (name.empty()) return invalid("a name cannot be empty");
  if (stored.named.try_emplace(name, value).first->second != value) {
    return invalid("the name '", name, "' is taken");
  }
  names.try_emplace({value.node.get(), value.index}, name);
  return absl::OkStatus();
}

Value GraphState::initial_value(const NodeData& variable) const {
  const std::scoped_lock lock(mutex);
  return stored.variables[variable_index.at(&variable)].initial;
}

bool GraphState::add_variable(StoredVariable variable) {
  const std::scoped_lock lock(mutex);
  if (!variable_index.try_emplace(variable.value.node.get(), stored.variables.size()).second)
    return false;
  variable.trainable = variable.trainable && is_float(variable.value.dtype());
  stored.variables.push_back(std::move(variable));
  return true;
}

void GraphState::record(const absl::Status& failure) {
  const std::scoped_lock lock(mutex);
  error.Update(failure);
}

absl::Status keep_only_entry(const Graph& graph, std::string_view name) {
  LG_ASSIGN_OR_RETURN(auto entry, graph.state().find_entry(name));
  const std::scoped_lock lock(graph.state().mutex);
  graph.state().stored.entries = {{std::string(name), std::move(entry)}};
  return absl::OkStatus();
}

Graph graph_with(GraphContents contents, const Graph& origin) {
  auto state = std::make_shared<GraphState>();
  const std::scoped_lock lock(origin.state().mutex);
  state->stored = std::move(contents);
  state->next_id = origin.state().next_id.load();
  state->names = origin.state().names;
  state->variable_index = origin.state().variable_index;
  state->files = origin.state().files;
  state->error = origin.state().error;
  return Graph(std::move(state));
}

}  // namespace lazygrad
