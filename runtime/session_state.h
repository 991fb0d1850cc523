// What a session holds, and how one run goes.
#pragma once

#include <list>
#include <shared_mutex>

#include "lazygrad/graph/memory.h"
#include "lazygrad/graph/value_map.h"
#include "lazygrad/runtime/plan.h"

namespace lazygrad {

// A plan, tied to one session's variables and to the order of a caller's feeds.
struct ReadyPlan {
  Plan plan;
  std::vector<size_t> feed_places;  // For each of the plan's inputs.
  std::vector<std::byte*> variables;
  int64_t* run_count = nullptr;

  int64_t workspace_bytes() const;  // With room for the table of buffers.
};

// What to run: an entry, or for Session::eval a node.
struct Request {
  std::string_view entry;
  Value node = {};
  std::optional<Mode> mode = {};
  const Share* share = nullptr;
};

struct Workspace {
  Memory memory;
  int64_t bytes = 0;
};

struct SessionState {
  static constexpr size_t kMaxPlans = 32;

  SessionState(Graph graph, std::unique_ptr<Planner> planner);

  // Gives values to the variables that have none yet.
  absl::Status initialize_variables();
  absl::StatusOr<std::shared_ptr<const ReadyPlan>> prepare(const Request& request,
                                                           const Tensors& feeds);
  absl::StatusOr<std::shared_ptr<const ReadyPlan>> compile(const StoredEntry& entry,
                                                           const Request& request,
                                                           const Tensors& feeds);
  absl::StatusOr<Tensors> run(const Request& request, const Tensors& feeds);
  // `inputs` are dense, and in the plan's order.
  absl::Status launch(const ReadyPlan& ready, const Tensor* const* inputs, const Tensors& outputs,
                      std::byte* workspace);
  absl::Status check_memory(int64_t more_bytes) const;

  const Graph graph;
  const std::unique_ptr<Planner> planner;
  KernelLog log;

  // Runs that change something hold this alone.
  mutable std::shared_mutex values_mutex;
  NodeMap<Tensor> values;
  int64_t version = 0;  // Goes up when they change.
  std::atomic<int64_t> variable_bytes = 0;
  ByName<int64_t> run_counts;

  mutable std::mutex cache_mutex;
  ByName<std::string> metadata;
  struct CachedPlan {
    std::string key;
    std::shared_ptr<const void> subject;  // The key holds its address.
    std::shared_ptr<const ReadyPlan> ready;
  };
  std::list<CachedPlan> plans;  // The most recently used first.
  int64_t plans_compiled = 0;
  std::vector<Workspace> idle_workspaces;
};

absl::StatusOr<Tensors> allocate_outputs(const Plan& plan);

}  // namespace lazygrad
