// Running a graph.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "lazygrad/graph/graph.h"
#include "lazygrad/graph/tensors.h"
#include "lazygrad/runtime/devices.h"

namespace lazygrad {

// The code of a `call` node. The results start as zeros.
using Kernel = std::function<absl::Status(std::span<const Tensor> xs, std::span<Tensor> results)>;

struct SessionOptions {
  // Also "reference", "npu-sim", "openvino:NPU", "ascend:0" or a plugin's path; or several, with
  // commas. See docs/devices.md.
  std::string device = "cpu";
  int threads = 0;                                 // 0: the cores this process may use.
  bool allow_fallback = true;                      // What the device cannot do runs on another.
  std::optional<int64_t> memory_limit_bytes = {};  // On the variables and one run together.
  bool check_finite = false;  // Fail at the first NaN or infinity, naming its node and source line.
  bool profile = false;
  std::map<std::string, Kernel> kernels = {};
  bool optimize = true;  // These two are for finding faults in the engine.
  bool reuse_buffers = true;
  std::map<std::string, std::string> pins = {};  // The device for a named node, or for a layer.
  bool verbose = false;  // Logs placements, allocations and transfers to standard error.
  int batch_slices = 0;  // For finding faults too: 1 keeps batches whole, and more forces slices.
  // Large products, but those of f64, round their operands to bf16, on a CPU with an instruction
  // for that.
  bool mixed_precision = false;
};

// Makes a bound entry one of several, in as many processes, that each get some rows of one batch
// and together compute what one would with them all.
struct Share {
  int rank = 0, ranks = 1;
  int64_t whole_rows = 0;
  Kernel sum = {};        // Adds each operand up over the ranks.
  int64_t first_row = 0;  // Of this rank's, in the whole batch.
};

struct SessionState;

// An entry tied to its feeds' buffers: refill them and call again. Kernels on `cpu` allocate
// nothing.
class BoundEntry {
 public:
  BoundEntry(BoundEntry&&) noexcept;
  BoundEntry& operator=(BoundEntry&&) noexcept;
  ~BoundEntry();

  absl::Status run();
  const Tensors& outputs() const;  // Overwritten by the next run.

 private:
  friend class Session;
  struct State;
  explicit BoundEntry(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

struct SessionStatistics {
  int64_t plans_compiled = 0, plans_cached = 0;
  int64_t variable_bytes = 0, workspace_bytes = 0;
  DeviceStatistics devices = {};
};

// Owns the values of a graph's variables, optimizer state and random state, on a device.
// Any number of threads may use one session. A run that fails changes nothing.
class Session {
 public:
  static absl::StatusOr<Session> create(Graph graph, SessionOptions options = {});
  static absl::StatusOr<Session> load(const std::filesystem::path& path,
                                      SessionOptions options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  absl::StatusOr<Tensors> run(std::string_view entry, const Tensors& feeds = {});
  absl::StatusOr<BoundEntry> bind(std::string_view entry, const Tensors& feeds,
                                  const Share& share = {});
  absl::StatusOr<Tensor> eval(Node node, const Tensors& feeds = {}, std::optional<Mode> mode = {});

  absl::StatusOr<Tensors> variables() const;          // Copies.
  absl::Status set_variables(const Tensors& values);  // Any subset; an unknown name is an error.
  absl::StatusOr<Graph> snapshot() const;             // A copy of the graph that starts from here.
  absl::Status save(const std::filesystem::path& path) const;  // Saves the snapshot.

  // Text that belongs with this session's values: its snapshots have it as their metadata.
  void set_metadata(std::string key, std::string value);
  std::string metadata(std::string_view key) const;

  Graph graph() const;
  std::string profile() const;  // Time per kernel, if the options ask for it.
  // The kernels, devices and memory that the entry needs at those sizes.
  absl::StatusOr<std::string> describe_plan(std::string_view entry, const Sizes& sizes = {}) const;
  SessionStatistics statistics() const;

 private:
  explicit Session(std::shared_ptr<SessionState> state);
  std::shared_ptr<SessionState> state_;
};

// Computes a node in a session of its own.
absl::StatusOr<Tensor> eval(Node node, const Tensors& feeds = {}, SessionOptions options = {});

}  // namespace lazygrad
