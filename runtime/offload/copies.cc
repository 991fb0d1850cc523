#include "lazygrad/runtime/offload/copies.h"

namespace lazygrad {

absl::Status Copies::send_home() {
  if (is_at_home_ || sender_ != nullptr) return absl::OkStatus();
  sender_ = away_.begin()->first;
  return sender_->download(home_, away_.begin()->second, bytes_);
}

absl::StatusOr<std::byte*> Copies::at_home() {
  LG_RETURN_IF_ERROR(send_home());
  if (sender_ != nullptr) LG_RETURN_IF_ERROR(sender_->wait());
  settle(false);
  return home_;
}

absl::StatusOr<void*> Copies::on(Accelerator& device) {
  if (away_.contains(&device)) return away_[&device].get();
  LG_RETURN_IF_ERROR(at_home().status());
  LG_ASSIGN_OR_RETURN(const DeviceMemory memory, device.allocate(bytes_));
  LG_RETURN_IF_ERROR(device.upload(memory, home_, bytes_));
  return (away_[&device] = memory).get();
}

std::byte* Copies::renew_at_home() {
  away_.clear();
  is_at_home_ = true;
  return home_;
}

absl::StatusOr<void*> Copies::renew_on(Accelerator& device) {
  LG_ASSIGN_OR_RETURN(const DeviceMemory memory, device.allocate(bytes_));
  away_ = {{&device, memory}};
  is_at_home_ = false;
  return memory.get();
}

void Copies::become(const Copies& other) {
  away_ = other.away_;
  is_at_home_ = other.is_at_home_;
  if (is_at_home_) std::copy_n(other.home_, bytes_, home_);
}

void Copies::settle(bool has_failed) {
  if (std::exchange(sender_, nullptr) != nullptr && !has_failed) is_at_home_ = true;
  if (has_failed && is_at_home_) away_.clear();
}

}  // namespace lazygrad
