// npu-sim: a simulation with the constraints of a real NPU, for testing and as an example.
#include <charconv>

#include "lazygrad/plugins/npu_sim/kernels.h"
#include "lazygrad/plugins/npu_sim/memory.h"
#include "lazygrad/plugins/npu_sim/queue.h"

using namespace lazygrad::plugin;  // NOLINT(google-build-using-namespace)

struct lg_device {  // NOLINT(readability-identifier-naming)
  // Counts down to the call that a setting asks to fail.
  bool is_due(const std::string& action) { return --settings.at("fail_" + action) == 0; }
  void fail_if_due(const std::string& action) { require(!is_due(action), "an injected fault"); }

  void enqueue(const std::string& action, std::function<void()> task) {
    queue.add([fails = is_due(action), action, task = std::move(task)] {
      require(!fails, "an injected fault in a " + action);
      task();
    });
  }

  std::map<std::string, int64_t> settings = {{"delay_ms", 0},     {"fail_allocate", 0},
                                             {"fail_compile", 0}, {"fail_download", 0},
                                             {"fail_launch", 0},  {"fail_upload", 0}};
  Memory memory;
  Queue queue;
};

struct lg_program {  // NOLINT(readability-identifier-naming)
  const lg_function& function;
  std::vector<Kernel> kernels = {};
};

namespace {

constexpr int64_t kMemoryBytes = int64_t{4} << 30, kMaxAllocationBytes = int64_t{1} << 30;

lg_error list_devices(void (*found)(void*, const lg_device_info*), void* context) {
  for (const char* instance : {"0", "1", "2", "3"}) {
    const lg_device_info info = {instance, "A simulated NPU", kMemoryBytes, kMaxAllocationBytes};
    found(context, &info);
  }
  return nullptr;
}

lg_error open_device(const char* /*instance*/, const lg_setting* settings, int32_t count,
                     lg_device** device) {
  return guarded([&] {
    auto made = std::make_unique<lg_device>();
    for (const auto& [name, value] : std::span(settings, count)) {
      require(made->settings.contains(name), std::string("it has no setting '") + name + "'");
      const std::string_view text = value;
      const auto [end, error] = std::from_chars(text.begin(), text.end(), made->settings[name]);
      require(end == text.end() && error == std::errc(), std::string(name) + " must be a number");
    }
    *device = made.release();
  });
}

lg_error compile(lg_device* device, const lg_function* function, lg_program** program,
                 int64_t* /*workspace_bytes*/) {
  return guarded([&] {
    device->fail_if_due("compile");
    lg_program made{*function};
    for (const lg_node& node : std::span(function->nodes, function->node_count))
      made.kernels.push_back(kernel_for(node));
    *program = new lg_program(std::move(made));
  });
}

void execute(Memory& memory, const lg_program& program, const std::vector<void*>& buffers,
             const std::vector<lg_scalar>& scalars) {
  const auto array = [&](const lg_value& value) {
    require((reinterpret_cast<uintptr_t>(buffers[value.buffer]) + value.offset) % 64 == 0,
            "a value is not aligned");
    return Array{memory.find(buffers[value.buffer], value.offset, value.bytes), value.dtype,
                 Strided::dense(sizes_of(value))};
  };
  for (size_t i = 0; i < scalars.size(); ++i) {
    const Array place = array(program.function.scalars[i]);
    is_float(place.dtype) ? place.write<float>({static_cast<float>(scalars[i].real)})
                          : place.write<int64_t>({scalars[i].integer});
  }
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    std::vector<Array> arrays;
    std::ranges::transform(values_of(program.function.nodes[i]), std::back_inserter(arrays), array);
    program.kernels[i](program.function.nodes[i], arrays);
  }
}

lg_error launch(lg_device* device, lg_program* program, void* const* buffers,
                const lg_scalar* scalars) {
  const lg_function& f = program->function;
  return guarded([&] {
    device->enqueue(
        "launch", [device, program, delay = std::chrono::milliseconds(device->settings["delay_ms"]),
                   buffers = std::vector(buffers, buffers + f.parameter_count + f.result_count + 1),
                   scalars = std::vector(scalars, scalars + f.scalar_count)] {
          std::this_thread::sleep_for(delay);
          execute(device->memory, *program, buffers, scalars);
        });
  });
}

constexpr lg_plugin kPlugin = {
    .version = LG_PLUGIN_VERSION,
    .list = list_devices,
    .open = open_device,
    .close = [](lg_device* device) { delete device; },
    .allocate =
        [](lg_device* device, int64_t bytes, void** memory) {
          return guarded([&] {
            device->fail_if_due("allocate");
            *memory = device->memory.allocate(bytes);
          });
        },
    .free = [](lg_device* device, void* memory) { device->memory.free(memory); },
    .takes = [](lg_device*, const lg_node* node) { return guarded([&] { kernel_for(*node); }); },
    .compile = compile,
    .release = [](lg_device*, lg_program* program) { delete program; },
    .upload =
        [](lg_device* device, void* memory, const void* host, int64_t bytes) {
          return guarded([&] {
            device->enqueue(
                "upload", [=] { std::memcpy(device->memory.find(memory, 0, bytes), host, bytes); });
          });
        },
    .download =
        [](lg_device* device, void* host, const void* memory, int64_t bytes) {
          return guarded([&] {
            device->enqueue("download", [=] {
              std::memcpy(host, device->memory.find(memory, 0, bytes), bytes);
            });
          });
        },
    .launch = launch,
    .wait = [](lg_device* device) { return guarded([&] { device->queue.wait(); }); },
};

}  // namespace

const lg_plugin* lazygrad_plugin() { return &kPlugin; }
