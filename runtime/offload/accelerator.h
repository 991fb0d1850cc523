// An open device of a plugin: its memory within limits, its programs and its queue.
#pragma once

#include <mutex>

#include "lazygrad/runtime/offload/description.h"
#include "lazygrad/runtime/offload/loader.h"

namespace lazygrad {

// Dropping it is safe even while queued work uses it. It must not outlive its accelerator.
using DeviceMemory = std::shared_ptr<void>;

// Any thread may call it.
class Accelerator {
 public:
  struct Program {
    Description description;
    std::string onnx;
    int64_t workspace_bytes = 0;
    std::shared_ptr<lg_program> handle;
  };

  // The settings memory_limit and allocation_limit are for every device; the rest are the plugin's.
  static absl::StatusOr<std::unique_ptr<Accelerator>> open(
      PluginDevice device, std::map<std::string, std::string> settings, bool verbose);
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;
  ~Accelerator();

  const DeviceInfo& info() const { return found_.info; }
  void add_to(DeviceStatistics& total) const;

  // Why it cannot run this node, or nothing.
  std::optional<std::string> refusal(const NodePtr& node,
                                     const std::function<bool(const Value&)>& is_scalar) const;
  // The last `scalar_count` parameters go with each launch, by value.
  absl::StatusOr<std::unique_ptr<Program>> compile(const Graph& graph, const Region& function,
                                                   size_t scalar_count);
  absl::StatusOr<DeviceMemory> allocate(int64_t bytes);

  // These three only join the queue.
  absl::Status upload(const DeviceMemory& to, const std::byte* from, int64_t bytes);
  absl::Status download(std::byte* to, const DeviceMemory& from, int64_t bytes);
  absl::Status launch(const Program& program, std::vector<void*> buffers,
                      std::vector<lg_scalar> scalars);
  absl::Status wait();

 private:
  Accelerator(PluginDevice found, bool verbose) : found_(std::move(found)), verbose_(verbose) {}
  absl::Status checked(std::string_view action, lg_error error,
                       absl::StatusCode code = absl::StatusCode::kInternal) const;
  template <class... Parts>
  void log(const Parts&... parts) const;
  absl::StatusOr<void*> allocate_new(int64_t bytes);
  absl::Status free_idle();

  PluginDevice found_;
  const lg_plugin& plugin_ = *found_.plugin;
  const bool verbose_;
  mutable std::recursive_mutex mutex_;
  lg_device* device_ = nullptr;
  bool is_open_ = false, is_busy_ = false;
  std::multimap<int64_t, void*> idle_;  // By size.
  int64_t used_bytes_ = 0, most_used_bytes_ = 0;
  DeviceStatistics statistics_;
};

}  // namespace lazygrad
