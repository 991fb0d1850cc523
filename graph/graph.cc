#include "lazygrad/graph/graph.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/leaves.h"

namespace lazygrad {

Graph::Graph(GraphOptions options) : state_(std::make_shared<GraphState>()) {
  state_->stored.seed = options.seed;
  set_default_dtype(options.default_dtype);
}

Node Graph::input(std::string name, DType dtype, Shape shape, Source source) const {
  return make_nodes(*this, kInput, {}, {name, dtype, std::move(shape)}, {}, source)[0].named(name);
}

Node Graph::variable(std::string name, Node initial, VariableOptions options, Source source) const {
  const std::scoped_lock lock(state_->mutex);
  Node node = initial;
  if (initial.ok() && initial.graph() != *this) {
    node = refuse("variable", {{initial, source}}, "the initial value belongs to another graph");
  } else if (initial.ok()) {
    node = make_nodes(*this, kVariable, {}, {name, initial.dtype(), initial.shape()}, {}, source)[0]
               .named(name);
  }
  state_->record(node.status());
  if (node.ok()) state_->add_variable({node.value(), initial.value(), options.trainable});
  return node;
}

Node Graph::constant(Tensor value, Source source) const {
  return constant_node(*this, value.clone(), source);
}

Node Graph::constant(Shape shape, std::vector<double> values, Source source) const {
  return constant_node(*this, Tensor::of(std::move(shape), std::move(values)).to(default_dtype()),
                       source);
}

DType Graph::default_dtype() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->stored.default_dtype;
}

void Graph::set_default_dtype(DType dtype) const {
  const std::scoped_lock lock(state_->mutex);
  if (is_float(dtype)) {
    state_->stored.default_dtype = dtype;
  } else {
    state_->record(invalid("the default dtype must be a float type, not ", dtype));
  }
}

uint64_t Graph::seed() const { return state_->stored.seed; }

void Graph::add_entry(std::string name, Entry entry) const {
  auto stored = std::make_shared<StoredEntry>(store_entry(*this, entry));
  if (name.empty()) stored->status = invalid("an entry needs a name");
  const std::scoped_lock lock(state_->mutex);
  state_->stored.entries[std::move(name)] = std::move(stored);
}

void Graph::remove_entry(std::string_view name) const {
  const std::scoped_lock lock(state_->mutex);
  state_->stored.entries.erase(std::string(name));
}

bool Graph::has_entry(std::string_view name) const {
  const std::scoped_lock lock(state_->mutex);
  return state_->stored.entries.contains(name);
}

std::vector<std::string> Graph::entry_names() const {
  const std::scoped_lock lock(state_->mutex);
  std::vector<std::string> names;
  for (const auto& [name, entry] : state_->stored.entries) names.push_back(name);
  return names;
}

Entry Graph::entry(std::string_view name) const {
  const auto stored = state_->find_entry(name);
  if (!stored.ok()) return {.outputs = {{std::string(name), Node(stored.status())}}};
  Entry entry{.mode = (*stored)->mode};
  for (const auto& [output, value] : (*stored)->outputs) {
    entry.outputs.emplace_back(output, Node(*this, value));
  }
  for (const auto& [variable, value] : (*stored)->updates) {
    entry.updates.push_back({Node(*this, variable), Node(*this, value)});
  }
  return entry;
}

Node Graph::find(std::string_view name) const {
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->stored.named.find(name);
  if (found != state_->stored.named.end()) return {*this, found->second};
  return Node(absl::NotFoundError(str("no node is named '", name, "'")));
}

Nodes Graph::variables() const {
  const std::scoped_lock lock(state_->mutex);
  Nodes nodes;
  for (const StoredVariable& variable : state_->stored.variables) {
    nodes.emplace_back(*this, variable.value);
  }
  return nodes;
}

Nodes Graph::trainable_variables(std::string_view prefix) const {
  const std::scoped_lock lock(state_->mutex);
  Nodes nodes;
  for (const StoredVariable& variable : state_->stored.variables) {
    if (variable.trainable && variable.value.node->get<std::string>("name").starts_with(prefix)) {
      nodes.emplace_back(*this, variable.value);
    }
  }
  return nodes;
}

void Graph::set_trainable(Node variable, bool trainable) const {
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->variable_index.find(variable.value().node.get());
  if (found == state_->variable_index.end()) {
    state_->record(invalid("set_trainable: ", variable, " is not a variable of this graph"));
  } else {
    state_->stored.variables[found->second].trainable = trainable && is_float(variable.dtype());
  }
}

void Graph::set_metadata(std::string key, std::string value) const {
  const std::scoped_lock lock(state_->mutex);
  state_->stored.metadata[std::move(key)] = std::move(value);
}

std::string Graph::metadata(std::string_view key) const {
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->stored.metadata.find(key);
  return found == state_->stored.metadata.end() ? "" : found->second;
}

absl::Status Graph::status() const {
  const std::scoped_lock lock(state_->mutex);
  LG_RETURN_IF_ERROR(state_->error);
  for (const auto& [name, entry] : state_->stored.entries) LG_RETURN_IF_ERROR(entry->status);
  return absl::OkStatus();
}

}  // namespace lazygrad
