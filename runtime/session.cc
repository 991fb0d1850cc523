#include "lazygrad/runtime/session.h"

#include <set>

#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/io/graph_file.h"
#include "lazygrad/runtime/session_state.h"

namespace lazygrad {

struct BoundEntry::State {
  std::shared_ptr<SessionState> session;
  std::shared_ptr<const ReadyPlan> ready;
  std::vector<Tensor> feeds, dense_feeds;  // The same tensors, unless a feed is strided.
  std::vector<const Tensor*> inputs;
  Tensors outputs;
  Memory workspace;
};

BoundEntry::BoundEntry(std::unique_ptr<State> state) : state_(std::move(state)) {}
BoundEntry::BoundEntry(BoundEntry&&) noexcept = default;
BoundEntry& BoundEntry::operator=(BoundEntry&&) noexcept = default;
BoundEntry::~BoundEntry() = default;

absl::Status BoundEntry::run() {
  State& s = *state_;
  for (size_t i = 0; i < s.feeds.size(); ++i) {
    if (!s.feeds[i].is_dense()) s.feeds[i].copy_to(s.dense_feeds[i].bytes(), s.feeds[i].dtype());
  }
  return s.session->launch(*s.ready, s.inputs.data(), s.outputs, s.workspace.get());
}

const Tensors& BoundEntry::outputs() const { return state_->outputs; }

Session::Session(std::shared_ptr<SessionState> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

absl::StatusOr<Session> Session::create(Graph graph, SessionOptions options) {
  LG_RETURN_IF_ERROR(graph.status());
  LG_ASSIGN_OR_RETURN(std::unique_ptr<Planner> planner, Planner::create(std::move(options)));
  auto state = std::make_shared<SessionState>(std::move(graph), std::move(planner));
  LG_RETURN_IF_ERROR(state->initialize_variables());
  return Session(std::move(state));
}

absl::StatusOr<Session> Session::load(const std::filesystem::path& path, SessionOptions options) {
  LG_ASSIGN_OR_RETURN(Graph graph, load_graph(path));
  return create(std::move(graph), std::move(options));
}

absl::StatusOr<Tensors> Session::run(std::string_view entry, const Tensors& feeds) {
  return state_->run({entry}, feeds);
}

absl::StatusOr<BoundEntry> Session::bind(std::string_view entry, const Tensors& feeds,
                                         const Share& share) {
  auto bound = std::make_unique<BoundEntry::State>();
  bound->session = state_;
  LG_ASSIGN_OR_RETURN(
      bound->ready,
      state_->prepare({.entry = entry, .share = share.sum ? &share : nullptr}, feeds));
  for (const size_t place : bound->ready->feed_places) {
    const Tensor& feed = bound->feeds.emplace_back(feeds.begin()[place].second);
    LG_RETURN_IF_ERROR(bound->dense_feeds.emplace_back(feed.dense()).status());
  }
  for (const Tensor& feed : bound->dense_feeds) bound->inputs.push_back(&feed);
  LG_ASSIGN_OR_RETURN(bound->outputs, allocate_outputs(bound->ready->plan));
  for (const auto& [name, output] : bound->outputs)
    std::fill_n(output.bytes(), output.byte_size(), std::byte{0});
  LG_ASSIGN_OR_RETURN(bound->workspace, allocate(bound->ready->workspace_bytes()));
  return BoundEntry(std::move(bound));
}

absl::StatusOr<Tensor> Session::eval(Node node, const Tensors& feeds, std::optional<Mode> mode) {
  LG_RETURN_IF_ERROR(node.status());
  if (node.graph() != state_->graph)
    return invalid("the node is not of this session's graph; see Session::graph");
  LG_ASSIGN_OR_RETURN(const Tensors outputs,
                      state_->run({.node = node.value(), .mode = mode}, feeds));
  return outputs.begin()->second;
}

absl::StatusOr<Tensors> Session::variables() const {
  const Nodes variables = state_->graph.variables();
  LG_RETURN_IF_ERROR(state_->initialize_variables());
  const std::shared_lock lock(state_->values_mutex);
  LG_RETURN_IF_ERROR(state_->planner->places->bring_variables_home());
  Tensors copies;
  for (const Node& variable : variables) {
    Tensor copy = state_->values.at(variable.value().node.get()).clone();
    LG_RETURN_IF_ERROR(copy.status());
    copies.set(variable.name(), std::move(copy));
  }
  return copies;
}

absl::Status Session::set_variables(const Tensors& values) {
  std::vector<std::pair<const NodeData*, Tensor>> checked;
  for (const auto& [name, value] : values) {
    LG_RETURN_IF_ERROR(in_context(str("variable '", name, "'"), value.status()));
    const Node variable = state_->graph.find(name);
    if (!variable.ok() || variable.value().node->op != &kVariable) {
      return absl::NotFoundError(str("no variable is named '", name, "'"));
    }
    const bool converts = is_float(value.dtype()) && is_float(variable.dtype());
    if (value.shape() != variable.shape() || (value.dtype() != variable.dtype() && !converts)) {
      return invalid("variable '", name, "' is ", type_of(variable.value()), ", not ",
                     Type{value.dtype(), value.shape()});
    }
    LG_RETURN_IF_ERROR(checked.emplace_back(variable.value().node.get(), value.to(variable.dtype()))
                           .second.status());
  }
  LG_RETURN_IF_ERROR(state_->initialize_variables());
  const std::unique_lock lock(state_->values_mutex);
  for (const auto& [variable, value] : checked) {
    std::byte* const home = state_->values.at(variable).bytes();
    value.copy_to(home, value.dtype());
    state_->planner->places->note_written(home);
  }
  ++state_->version;
  if (!checked.empty()) state_->graph.state().trained = true;
  return absl::OkStatus();
}

absl::StatusOr<Graph> Session::snapshot() const {
  GraphContents contents = state_->graph.state().contents();
  LG_RETURN_IF_ERROR(state_->initialize_variables());
  const std::shared_lock lock(state_->values_mutex);
  LG_RETURN_IF_ERROR(state_->planner->places->bring_variables_home());
  for (StoredVariable& variable : contents.variables) {
    const Node value = state_->graph.constant(state_->values.at(variable.value.node.get()));
    LG_RETURN_IF_ERROR(value.status());
    variable.initial = value.value();
  }
  contents.run_counts = state_->run_counts;
  std::erase_if(contents.run_counts, [](const auto& count) { return count.second == 0; });
  const std::scoped_lock metadata_lock(state_->cache_mutex);
  for (const auto& [key, value] : state_->metadata) contents.metadata[key] = value;
  return graph_with(std::move(contents), state_->graph);
}

absl::Status Session::save(const std::filesystem::path& path) const {
  LG_RETURN_IF_ERROR(check_can_save(state_->graph, path));  // Before copying what may be too large.
  LG_ASSIGN_OR_RETURN(const Graph copy, snapshot());
  return save_graph(copy, path);
}

void Session::set_metadata(std::string key, std::string value) {
  const std::scoped_lock lock(state_->cache_mutex);
  state_->metadata[std::move(key)] = std::move(value);
}

std::string Session::metadata(std::string_view key) const {
  const std::scoped_lock lock(state_->cache_mutex);
  const auto found = state_->metadata.find(key);
  return found != state_->metadata.end() ? found->second : state_->graph.metadata(key);
}

Graph Session::graph() const { return state_->graph; }

std::string Session::profile() const {
  return state_->planner->options.profile ? state_->log.profile()
                                          : "set SessionOptions::profile to get one\n";
}

absl::StatusOr<std::string> Session::describe_plan(std::string_view entry,
                                                   const Sizes& sizes) const {
  LG_ASSIGN_OR_RETURN(const auto stored, state_->graph.state().find_entry(entry));
  KernelLog log;
  LG_ASSIGN_OR_RETURN(const Plan plan, state_->planner->plan(state_->graph, *stored, sizes, &log));
  int64_t variable_bytes = 0;
  for (const NodePtr& variable : plan.variables) variable_bytes += variable->results[0].byte_size();
  for (const auto& kept : std::set(plan.kept_copies.begin(), plan.kept_copies.end()))
    variable_bytes += kept->copy.byte_size();
  const int64_t workspace_bytes = plan.executable->workspace_bytes();
  return str(log.listing(), "peak memory: ", variable_bytes + workspace_bytes + plan.output_bytes(),
             " bytes (variables ", variable_bytes, ", workspace ", workspace_bytes, ", outputs ",
             plan.output_bytes(), ")\n");
}

SessionStatistics Session::statistics() const {
  const std::scoped_lock lock(state_->cache_mutex);
  SessionStatistics statistics{state_->plans_compiled, std::ssize(state_->plans),
                               state_->variable_bytes};
  for (const Workspace& workspace : state_->idle_workspaces)
    statistics.workspace_bytes += workspace.bytes;
  statistics.devices = state_->planner->places->statistics();
  return statistics;
}

absl::StatusOr<Tensor> eval(Node node, const Tensors& feeds, SessionOptions options) {
  LG_RETURN_IF_ERROR(node.status());
  for (const NodePtr& needed : topological_order({node.value()})) {
    if (needed->op == &kVariable)
      LG_RETURN_IF_ERROR(node.graph().state().require_untrained("Session::eval"));
  }
  LG_ASSIGN_OR_RETURN(std::unique_ptr<Planner> planner, Planner::create(std::move(options)));
  SessionState state(node.graph(), std::move(planner));
  LG_ASSIGN_OR_RETURN(const Tensors outputs, state.run({.node = node.value()}, feeds));
  return outputs.begin()->second;
}

}  // namespace lazygrad
