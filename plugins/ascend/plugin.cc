// ascend: Huawei's NPUs, through ACL and aclnn.
#include "lazygrad/plugins/ascend/lowering.h"

struct lg_device : lazygrad::ascend::Device {  // NOLINT(readability-identifier-naming)
  using Device::Device;
};
struct lg_program : lazygrad::ascend::Program {};  // NOLINT(readability-identifier-naming)

namespace lazygrad::ascend {
namespace {

using plugin::guarded;

template <class F>
lg_error on(const Device* device, F f) {
  return guarded([&] {
    device->enter();
    f();
  });
}

lg_error list_devices(void (*found)(void*, const lg_device_info*), void* context) {
  return guarded([&] {
    const Acl& acl = Acl::get();
    const std::string chip = acl.chip();
    uint32_t count = 0;
    acl.call(acl.device_count, &count);
    for (int32_t index = 0; index < static_cast<int32_t>(count); ++index) {
      size_t free = 0, total = 0;
      const std::string instance = std::to_string(index);
      const lg_error error = guarded([&] {
        // Older ones have no f32 products, and lack operators that training needs.
        plugin::require(
            chip.starts_with("Ascend910B") || chip.starts_with("Ascend910_93") ||
                chip.starts_with("Ascend950"),
            "the plugin needs an Atlas A2 or A3, or an Ascend 950, and this is '" + chip + "'");
        acl.call(acl.set_device, index);
        acl.memory_info(kHighBandwidthMemory, &free, &total);
        acl.call(acl.reset_device, index);
      });
      const lg_device_info info = {instance.c_str(), chip.c_str(), static_cast<int64_t>(total), 0,
                                   nullptr,          error};
      found(context, &info);
    }
  });
}

constexpr lg_plugin kPlugin = {
    .version = LG_PLUGIN_VERSION,
    .list = list_devices,
    .open =
        [](const char* instance, const lg_setting*, int32_t setting_count, lg_device** device) {
          return guarded([&] {
            plugin::require(setting_count == 0, "it has no settings of its own");
            *device = new lg_device(std::stoi(instance));
          });
        },
    .close = [](lg_device* device) { delete device; },
    .allocate =
        [](lg_device* device, int64_t bytes, void** memory) {
          return on(device, [&] { *memory = device->allocate(bytes); });
        },
    .free = [](lg_device* device, void* memory) { on(device, [&] { device->acl.free(memory); }); },
    .takes =
        [](lg_device* device, const lg_node* node) {
          return guarded([&] { lower(*device, {.node_count = 1, .nodes = node}); });
        },
    .compile =
        [](lg_device* device, const lg_function* function, lg_program** program,
           int64_t* workspace_bytes) {
          return guarded([&] {
            *program = new lg_program{lower(*device, *function)};
            *workspace_bytes = (*program)->workspace_bytes;
          });
        },
    .release = [](lg_device*, lg_program* program) { delete program; },
    .upload =
        [](lg_device* device, void* memory, const void* host, int64_t bytes) {
          return on(device, [&] { device->transfer(memory, host, bytes, Direction::to_device); });
        },
    .download =
        [](lg_device* device, void* host, const void* memory, int64_t bytes) {
          return on(device, [&] { device->transfer(host, memory, bytes, Direction::to_host); });
        },
    .launch =
        [](lg_device* device, lg_program* program, void* const* buffers, const lg_scalar* scalars) {
          device->buffers = buffers;
          device->scalars = scalars;
          return on(device, [&] {
            for (const auto& call : program->calls) call(*device);
          });
        },
    .wait = [](lg_device* device) { return on(device, [&] { device->wait(); }); },
};

}  // namespace
}  // namespace lazygrad::ascend

const lg_plugin* lazygrad_plugin() { return &lazygrad::ascend::kPlugin; }
