// From an entry and its feeds' sizes to something that runs.
#pragma once

#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/thread_pool.h"
#include "lazygrad/runtime/device.h"
#include "lazygrad/runtime/kept_copies.h"
#include "lazygrad/runtime/offload/places.h"
#include "lazygrad/runtime/session.h"

namespace lazygrad {

// An entry compiled for one set of sizes. It never changes.
struct Plan {
  // The executable's buffers are these, in this order.
  std::vector<std::pair<std::string, Type>> inputs;
  std::vector<NodePtr> variables;
  bool draws = false;  // Whether it reads the run count. Its buffer is there either way.
  std::vector<std::pair<std::string, Type>> outputs;
  std::vector<size_t> updated;  // Places in `variables`.
  KeptCopyList kept_copies;     // To refresh before each launch.

  std::unique_ptr<Executable> executable;
  int64_t output_bytes() const;
};

class Planner {
 public:
  static absl::StatusOr<std::unique_ptr<Planner>> create(SessionOptions options);
  absl::StatusOr<Plan> plan(const Graph& graph, const StoredEntry& entry, const Sizes& sizes,
                            KernelLog* log, const Share* share = nullptr) const;
  // Values that need no feeds. They have the same bits whatever the session's device.
  absl::StatusOr<Plan> plan_initial_values(const Graph& graph, const StoredEntry& entry) const;

  const SessionOptions options;
  const std::unique_ptr<Places> places;

 private:
  struct Targets {
    std::vector<const Device*> host;  // Each node goes to the first that takes it.
    Places* accelerators = nullptr;
    const Share* share = nullptr;
    bool keeps_copies = false;
  };

  Planner(SessionOptions options, std::unique_ptr<Places> places);
  absl::StatusOr<Plan> plan_on(const Targets& targets, const SessionOptions& how,
                               const Graph& graph, const StoredEntry& entry, const Sizes& sizes,
                               KernelLog* log) const;

  mutable KeptCopies kept_copies_;
  mutable ThreadPool pool_;
  std::unique_ptr<Device> cpu_, reference_;
};

}  // namespace lazygrad
