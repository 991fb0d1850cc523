#include "lazygrad/runtime/session_state.h"

#include <iostream>

#include "absl/container/inlined_vector.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/feeds.h"

namespace lazygrad {
namespace {

// The sessions that this thread is running, whose locks it holds.
class Running {
 public:
  explicit Running(const SessionState* session)
      : session_(session), outer_(std::exchange(innermost_, this)) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { innermost_ = outer_; }

  static absl::Status refuse_if_within(const SessionState* session) {
    for (const Running* run = innermost_; run != nullptr; run = run->outer_) {
      if (run->session_ == session)
        return absl::FailedPreconditionError("a kernel cannot use the session that is running it");
    }
    return absl::OkStatus();
  }

 private:
  static inline thread_local const Running* innermost_ = nullptr;
  const SessionState* session_;
  const Running* outer_;
};

int64_t table_offset(const Plan& plan) {
  return round_up(plan.executable->workspace_bytes(), kAlignment);
}

// Requests with the same key share a plan.
using Key = absl::InlinedVector<char, 256>;

absl::Status append_key(const void* subject, const Request& request, const Tensors& feeds,
                        Key& key) {
  const auto put = [&](int64_t word) {
    const char* bytes = reinterpret_cast<const char*>(&word);
    key.insert(key.end(), bytes, bytes + sizeof(word));
  };
  put(reinterpret_cast<intptr_t>(subject));
  put(int64_t{request.node.index} * 3 + (request.mode ? 1 + static_cast<int>(*request.mode) : 0));
  for (const auto& [name, tensor] : feeds) {
    if (!tensor.status().ok()) return in_context(str("feed '", name, "'"), tensor.status());
    put(std::ssize(name) << 16 | tensor.shape().rank() << 8 | static_cast<int>(tensor.dtype()));
    key.insert(key.end(), name.begin(), name.end());
    for (const Dim& dim : tensor.shape().dims()) put(dim.size());
  }
  return absl::OkStatus();
}

// The initial values of `fresh`, where one that reads another of them reads its initial value.
absl::StatusOr<Values> initial_values(const Graph& graph,
                                      const std::vector<StoredVariable>& fresh) {
  ValueMap<Value> initial_of;
  Values values;
  for (const StoredVariable& variable : fresh) {
    const Node value =
        rewrite(graph, {variable.initial}, [&](const NodePtr& node, const Nodes&) -> Nodes {
          if (node->op == &kInput) {
            return {Node(invalid("the initial value of variable '",
                                 variable.value.node->get<std::string>("name"),
                                 "' depends on the input '", node->get<std::string>("name"), "'"))};
          }
          const auto found = initial_of.find({node});
          return found != initial_of.end() ? Nodes{{graph, found->second}} : Nodes();
        })[0];
    LG_RETURN_IF_ERROR(value.status());
    values.push_back(initial_of[variable.value] = value.value());
  }
  return values;
}

absl::Status launch_plan(const ReadyPlan& ready, const Tensor* const* inputs,
                         const Tensors& outputs, int64_t run_count, std::byte* workspace) {
  const Plan& plan = ready.plan;
  auto** const table = reinterpret_cast<std::byte**>(workspace + table_offset(plan));
  std::byte** next = table;
  for (size_t i = 0; i < plan.inputs.size(); ++i) *next++ = inputs[i]->bytes();
  next = std::copy(ready.variables.begin(), ready.variables.end(), next);
  *next++ = reinterpret_cast<std::byte*>(&run_count);
  for (const auto& [name, output] : outputs) *next++ = output.bytes();
  for (const size_t place : plan.updated) *next++ = ready.variables[place];
  return plan.executable->launch(table, workspace);
}

}  // namespace

int64_t ReadyPlan::workspace_bytes() const {
  const size_t buffers =
      plan.inputs.size() + plan.variables.size() + 1 + plan.outputs.size() + plan.updated.size();
  return table_offset(plan) + static_cast<int64_t>(buffers * sizeof(std::byte*));
}

absl::StatusOr<Tensors> allocate_outputs(const Plan& plan) {
  Tensors outputs;
  for (const auto& [name, type] : plan.outputs) {
    Tensor output = Tensor::uninitialized(type.shape, type.dtype);
    LG_RETURN_IF_ERROR(output.status());
    outputs.set(name, std::move(output));
  }
  return outputs;
}

SessionState::SessionState(Graph graph, std::unique_ptr<Planner> planner)
    : graph(std::move(graph)),
      planner(std::move(planner)),
      run_counts(this->graph.state().contents().run_counts) {}

absl::Status SessionState::check_memory(int64_t more_bytes) const {
  const std::optional<int64_t>& limit = planner->options.memory_limit_bytes;
  if (!limit || variable_bytes + more_bytes <= *limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(str("this needs ", variable_bytes + more_bytes,
                                          " bytes, and memory_limit_bytes is ", *limit));
}

absl::Status SessionState::initialize_variables() {
  LG_RETURN_IF_ERROR(Running::refuse_if_within(this));
  const Running running(this);
  const std::unique_lock lock(values_mutex);
  std::vector<StoredVariable> fresh;
  {
    const std::scoped_lock graph_lock(graph.state().mutex);
    fresh = part_of(graph.state().stored.variables, values.size());
  }
  if (fresh.empty()) return absl::OkStatus();
  LG_ASSIGN_OR_RETURN(const Values initial, initial_values(graph, fresh));
  StoredEntry entry{.mode = Mode::inference};
  for (const Value& value : initial)
    entry.outputs.emplace_back(std::to_string(entry.outputs.size()), value);
  ReadyPlan ready;
  LG_ASSIGN_OR_RETURN(ready.plan, planner->plan_initial_values(graph, entry));
  LG_RETURN_IF_ERROR(check_memory(ready.plan.output_bytes()));
  if (!ready.plan.variables.empty()) LG_RETURN_IF_ERROR(planner->places->bring_variables_home());
  for (const NodePtr& variable : ready.plan.variables) {
    if (!values.contains(variable.get()))
      return invalid("an initial value reads a variable that comes after it");
    ready.variables.push_back(values[variable.get()].bytes());
  }
  LG_ASSIGN_OR_RETURN(const Tensors outputs, allocate_outputs(ready.plan));
  LG_ASSIGN_OR_RETURN(const Memory workspace, allocate(ready.workspace_bytes()));
  LG_RETURN_IF_ERROR(launch_plan(ready, nullptr, outputs, 0, workspace.get()));
  for (size_t i = 0; i < fresh.size(); ++i)
    values[fresh[i].value.node.get()] = outputs.begin()[i].second;
  variable_bytes += ready.plan.output_bytes();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const ReadyPlan>> SessionState::prepare(const Request& request,
                                                                       const Tensors& feeds) {
  std::shared_ptr<const StoredEntry> entry;
  if (request.node.node == nullptr) {
    LG_ASSIGN_OR_RETURN(entry, graph.state().find_entry(request.entry));
  }
  if (request.share != nullptr) return compile(*entry, request, feeds);  // It is one caller's.
  Key bytes;
  LG_RETURN_IF_ERROR(
      append_key(entry ? static_cast<const void*>(entry.get()) : request.node.node.get(), request,
                 feeds, bytes));
  const std::string_view key(bytes.data(), bytes.size());
  {
    const std::scoped_lock lock(cache_mutex);
    const auto found = std::find_if(plans.begin(), plans.end(),
                                    [&](const CachedPlan& plan) { return plan.key == key; });
    if (found != plans.end()) {
      plans.splice(plans.begin(), plans, found);
      return found->ready;
    }
  }
  if (!entry) {
    entry = std::make_shared<StoredEntry>(
        StoredEntry{.outputs = {{"", request.node}}, .mode = request.mode, .only_reads = true});
  }
  LG_ASSIGN_OR_RETURN(std::shared_ptr<const ReadyPlan> ready, compile(*entry, request, feeds));
  const std::scoped_lock lock(cache_mutex);
  ++plans_compiled;
  plans.push_front({std::string(key), entry, ready});
  if (plans.size() > kMaxPlans) plans.pop_back();
  return ready;
}

absl::StatusOr<std::shared_ptr<const ReadyPlan>> SessionState::compile(const StoredEntry& entry,
                                                                       const Request& request,
                                                                       const Tensors& feeds) {
  LG_RETURN_IF_ERROR(Running::refuse_if_within(this));
  LG_ASSIGN_OR_RETURN(const Sizes sizes, sizes_from_feeds(graph, feeds));
  for (const NodePtr& input : inputs_of(entry)) {
    if (const std::string& name = input->get<std::string>("name"); !feeds.contains(name)) {
      return invalid("input '", name, "', ", input->results[0],
                     ", has no feed; the feeds are: ", feeds.names());
    }
  }
  auto ready = std::make_shared<ReadyPlan>();
  LG_ASSIGN_OR_RETURN(
      ready->plan,
      planner->plan(graph, entry, sizes, planner->options.profile ? &log : nullptr, request.share));
  if (KernelLog listed;
      planner->options.verbose && planner->plan(graph, entry, sizes, &listed, request.share).ok())
    std::cerr << str("plan of '", escaped(request.entry), "':\n", listed.listing());
  if (!ready->plan.variables.empty()) LG_RETURN_IF_ERROR(initialize_variables());
  LG_RETURN_IF_ERROR(check_memory(ready->workspace_bytes() + ready->plan.output_bytes()));
  ByName<size_t> places;
  for (const auto& [name, tensor] : feeds) places.emplace(name, places.size());
  for (const auto& [name, type] : ready->plan.inputs) ready->feed_places.push_back(places[name]);
  const std::unique_lock lock(values_mutex);
  for (const NodePtr& variable : ready->plan.variables)
    ready->variables.push_back(values.at(variable.get()).bytes());
  if (ready->plan.draws) ready->run_count = &run_counts[std::string(request.entry)];
  return ready;
}

absl::Status SessionState::launch(const ReadyPlan& ready, const Tensor* const* inputs,
                                  const Tensors& outputs, std::byte* workspace) {
  LG_RETURN_IF_ERROR(Running::refuse_if_within(this));
  const Running running(this);
  const bool updates = !ready.plan.updated.empty();
  const auto refresh_copies = [&] {
    for (const auto& kept : ready.plan.kept_copies)
      kept->refresh(values.at(kept->variable.get()), version);
  };
  if (!updates && !ready.plan.draws) {
    const std::shared_lock lock(values_mutex);
    refresh_copies();
    return launch_plan(ready, inputs, outputs, 0, workspace);
  }
  const std::unique_lock lock(values_mutex);
  refresh_copies();
  if (updates) ++version;
  LG_RETURN_IF_ERROR(
      launch_plan(ready, inputs, outputs, ready.plan.draws ? *ready.run_count : 0, workspace));
  if (ready.plan.draws) ++*ready.run_count;
  if (updates) graph.state().trained.store(true, std::memory_order_relaxed);
  return absl::OkStatus();
}

absl::StatusOr<Tensors> SessionState::run(const Request& request, const Tensors& feeds) {
  LG_ASSIGN_OR_RETURN(const std::shared_ptr<const ReadyPlan> ready, prepare(request, feeds));
  std::list<Tensor> copies;
  absl::InlinedVector<const Tensor*, 8> inputs;
  for (const size_t place : ready->feed_places) {
    const Tensor& feed = feeds.begin()[place].second;
    inputs.push_back(feed.is_dense() ? &feed : &copies.emplace_back(feed.clone()));
    LG_RETURN_IF_ERROR(inputs.back()->status());
  }
  LG_ASSIGN_OR_RETURN(Tensors outputs, allocate_outputs(ready->plan));
  Workspace workspace;
  if (const std::scoped_lock lock(cache_mutex); !idle_workspaces.empty()) {
    workspace = std::move(idle_workspaces.back());
    idle_workspaces.pop_back();
  }
  if (const int64_t bytes = ready->workspace_bytes(); workspace.bytes < bytes) {
    workspace = {.bytes = bytes};
    LG_ASSIGN_OR_RETURN(workspace.memory, allocate(bytes));
  }
  const absl::Status status = launch(*ready, inputs.data(), outputs, workspace.memory.get());
  const std::scoped_lock lock(cache_mutex);
  idle_workspaces.push_back(std::move(workspace));
  LG_RETURN_IF_ERROR(status);
  return outputs;
}

}  // namespace lazygrad
