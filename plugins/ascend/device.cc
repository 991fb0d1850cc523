#include "lazygrad/plugins/ascend/device.h"

#include <utility>

namespace lazygrad::ascend {
namespace {

template <class T>
T* keep(T* object, const Function<Code(T*)>& destroy, std::vector<std::shared_ptr<void>>& objects) {
  plugin::require(object != nullptr, "ACL could not describe an operand");
  objects.emplace_back(object, [&destroy](T* done) { destroy(done); });
  return object;
}

}  // namespace

AclDType acl_dtype(lg_dtype dtype) {
  using enum AclDType;
  constexpr AclDType kCodes[] = {boolean, u8, i32, i64, f16, bf16, f32, f64};
  return kCodes[dtype];
}

Device::Device(int32_t index) : index_(index) {
  acl.call(acl.set_device, index);  // This counts as one more user of the device.
  try {
    acl.call(acl.get_context, &context_);
    acl.call(acl.create_stream, &stream_);
  } catch (...) {
    acl.reset_device(index);
    throw;
  }
}

Device::~Device() {
  plugin::guarded([&] {
    enter();
    acl.synchronize(stream_);
    if (workspace_ != nullptr) acl.free(workspace_);
    acl.destroy_stream(stream_);
    acl.reset_device(index_);
  });
}

void* Device::allocate(int64_t bytes) const {
  void* memory = nullptr;
  acl.call(acl.allocate, &memory, bytes, kHugePagesFirst);
  return memory;
}

// With ordinary host memory, this keeps its place in the stream, and returns once it is done.
void Device::transfer(void* to, const void* from, int64_t bytes, Direction direction) const {
  acl.call(acl.transfer, to, bytes, from, bytes, direction, stream_);
}

AclTensor* Device::convert(const View& view, Objects& objects) const {
  const Strided layout =
      view.layout.sizes.empty() ? Strided{{1}, {1}, view.layout.offset} : view.layout;
  int64_t extent = layout.offset + 1;
  for (size_t i = 0; i < layout.sizes.size(); ++i)
    extent += (layout.sizes[i] - 1) * layout.strides[i];
  return keep(
      acl.create_tensor(layout.sizes.data(), layout.sizes.size(), acl_dtype(view.dtype),
                        layout.strides.data(), layout.offset, kFormatNd, &extent, 1, address(view)),
      acl.destroy_tensor, objects);
}

AclScalar* Device::convert(Number number, Objects& objects) const {
  auto real = static_cast<float>(number.value.real);
  return keep(number.is_real ? acl.create_scalar(&real, AclDType::f32)
                             : acl.create_scalar(&number.value.integer, AclDType::i64),
              acl.destroy_scalar, objects);
}

AclIntArray* Device::convert(const Ints& values, Objects& objects) const {
  return keep(acl.create_ints(values.data(), values.size()), acl.destroy_ints, objects);
}

void* Device::workspace_for(uint64_t bytes, AclExecutor* executor) {
  if (bytes <= workspace_bytes_) return workspace_;
  try {
    wait();  // Freeing does not.
    workspace_bytes_ = 0;
    if (workspace_ != nullptr) acl.call(acl.free, std::exchange(workspace_, nullptr));
    workspace_ = allocate(bytes);
  } catch (...) {
    acl.destroy_executor(executor);
    throw;
  }
  workspace_bytes_ = bytes;
  return workspace_;
}

}  // namespace lazygrad::ascend
