// One value, in all the memories that have it.
#pragma once

#include "lazygrad/runtime/offload/accelerator.h"

namespace lazygrad {

// Copies are made when first asked for. A device's copy never changes.
class Copies {
 public:
  // `home` is the host's buffer, whether or not it holds the value yet.
  Copies(std::byte* home, int64_t bytes) : home_(home), bytes_(bytes) {}

  absl::StatusOr<std::byte*> at_home();
  absl::Status send_home();  // Starts what at_home waits for.
  absl::StatusOr<void*> on(Accelerator& device);

  // Room for a new value, which outdates all the copies.
  std::byte* renew_at_home();
  absl::StatusOr<void*> renew_on(Accelerator& device);
  void become(const Copies& other);  // Which has no transfer under way.

  // For when the devices are idle. After a failure, no transfer can be trusted.
  void settle(bool has_failed);

 private:
  std::byte* home_;
  int64_t bytes_;
  bool is_at_home_ = true;
  Accelerator* sender_ = nullptr;
  std::map<Accelerator*, DeviceMemory> away_;
};

}  // namespace lazygrad
