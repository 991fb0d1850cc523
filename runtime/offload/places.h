// Where a session computes: the host, and the accelerators that it has open.
#pragma once

#include "lazygrad/runtime/offload/copies.h"
#include "lazygrad/runtime/session.h"

namespace lazygrad {

using Place = int16_t;  // The host, or an accelerator's number from 1.
inline constexpr Place kHost = 0;

class Places {
 public:
  static absl::StatusOr<std::unique_ptr<Places>> open(const SessionOptions& options);

  bool has_accelerators() const { return !accelerators_.empty(); }
  Place count() const { return static_cast<Place>(accelerators_.size() + 1); }
  Accelerator& operator[](Place place) const { return *accelerators_[place - 1]; }
  const std::vector<Place>& listed() const { return listed_; }  // In SessionOptions::device.
  bool is_host_reference() const { return is_host_reference_; }

  // By the longest key of SessionOptions::pins that is the name, or its front up to a dot.
  Place pin_of(std::string_view name) const;
  absl::Status check_pins(const Graph& graph) const;
  DeviceStatistics statistics() const;

  // A variable goes by its buffer on the host, which may be out of date until this is called.
  absl::Status bring_variables_home();
  void note_written(std::byte* variable);

  // One run at a time holds this, and uses the two below.
  std::mutex running;
  Copies& variable(std::byte* home, int64_t bytes);
  // Waits for all the devices, and gives `status` or else their first failure.
  absl::Status finish(absl::Status status);

 private:
  absl::StatusOr<Place> find_or_open(const DeviceRequest& request, const SessionOptions& options);

  std::vector<std::unique_ptr<Accelerator>> accelerators_;
  std::vector<Place> listed_;
  bool is_host_reference_ = false;
  std::map<std::string, Place, std::less<>> pins_;
  std::map<std::byte*, Copies> variables_;
};

}  // namespace lazygrad
