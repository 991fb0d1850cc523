// An open Ascend device: its stream, and calling operators on it.
#pragma once

#include <memory>

#include "lazygrad/plugins/ascend/acl.h"
#include "lazygrad/plugins/support.h"

namespace lazygrad::ascend {

using plugin::Ints, plugin::Strided;

// Elements in one of a launch's buffers.
struct View {
  int32_t buffer;
  int64_t byte_offset;
  lg_dtype dtype;
  Strided layout;

  static View of(const lg_value& value) {
    return {value.buffer, value.offset, value.dtype, Strided::dense(plugin::sizes_of(value))};
  }
  View through(Strided other) const { return {buffer, byte_offset, dtype, std::move(other)}; }
  View as(Ints sizes) const { return through(Strided::dense(std::move(sizes))); }
};

struct Number {
  lg_scalar value;
  bool is_real = false;
};

AclDType acl_dtype(lg_dtype dtype);

class Device {
 public:
  explicit Device(int32_t index);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  // Each thread has its own current device.
  void enter() const { acl.call(acl.set_context, context_); }
  void* allocate(int64_t bytes) const;
  void transfer(void* to, const void* from, int64_t bytes, Direction direction) const;
  void wait() const { acl.call(acl.synchronize, stream_); }

  void* address(const View& view) const {
    return static_cast<std::byte*>(buffers[view.buffer]) + view.byte_offset;
  }

  template <class... Parameters, class... Arguments>
  void run(const Operator<Parameters...>& op, const Arguments&... arguments) {
    Objects objects;
    uint64_t bytes = 0;
    AclExecutor* executor = nullptr;
    acl.call(op.prepare, convert(arguments, objects)..., &bytes, &executor);
    acl.call(op.launch, workspace_for(bytes, executor), bytes, executor, stream_);
  }

  const Acl& acl = Acl::get();
  const bool is_950 = acl.chip().starts_with("Ascend950");
  void* const* buffers = nullptr;  // Of the launch under way.
  const lg_scalar* scalars = nullptr;

 private:
  using Objects = std::vector<std::shared_ptr<void>>;  // They must last until the launch.
  AclTensor* convert(const View& view, Objects& objects) const;
  AclScalar* convert(Number number, Objects& objects) const;
  AclIntArray* convert(const Ints& values, Objects& objects) const;
  template <class T>
  static T convert(const T& plain, Objects& /*objects*/) {
    return plain;
  }
  void* workspace_for(uint64_t bytes, AclExecutor* executor);

  int32_t index_;
  Context context_ = nullptr;
  Stream stream_ = nullptr;
  void* workspace_ = nullptr;  // The stream runs one operator at a time, so they share it.
  uint64_t workspace_bytes_ = 0;
};

}  // namespace lazygrad::ascend
