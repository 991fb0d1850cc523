// openvino: Intel's NPU, and the other devices of the OpenVINO runtime, which reads our ONNX.
#include <cstring>
#include <openvino/runtime/core.hpp>
#include <set>

#include "lazygrad/plugins/support.h"

using namespace lazygrad::plugin;  // NOLINT(google-build-using-namespace)

// OpenVINO works on the host's memory, and a launch ends within its call. So nothing is queued.
struct lg_device {  // NOLINT(readability-identifier-naming)
  std::string name;
  ov::AnyMap properties;
};

struct lg_program {  // NOLINT(readability-identifier-naming)
  const lg_function& function;
  ov::CompiledModel model;
  ov::InferRequest request = model.create_infer_request();
};

namespace {

constexpr std::align_val_t kAlignment{64};

// Never destroyed: its own plugins may be gone by the time that statics are.
ov::Core& core() {
  static auto* const core = new ov::Core;
  return *core;
}

bool is_npu(const std::string& name) { return name.starts_with("NPU"); }

lg_error list_devices(void (*found)(void*, const lg_device_info*), void* context) {
  return guarded([&] {
    const std::vector<std::string> names = core().get_available_devices();
    const lg_device_info no_npu = {.instance = "NPU",
                                   .unavailable = "OpenVINO finds no NPU, or no driver for it"};
    if (std::ranges::none_of(names, is_npu)) found(context, &no_npu);
    for (const bool npus : {true, false}) {
      for (const std::string& name : names) {
        const std::string description = core().get_property(name, ov::device::full_name);
        const lg_device_info info = {
            .instance = name.c_str(),
            .description = description.c_str(),
            .precision = is_npu(name) ? "computes f32 in f16, and i64 in i32"
                                      : "computes i64 in i32, and reduces it in f32"};
        if (is_npu(name) == npus) found(context, &info);
      }
    }
  });
}

lg_error open_device(const char* instance, const lg_setting* settings, int32_t count,
                     lg_device** device) {
  return guarded([&] {
    ov::AnyMap properties;
    // Otherwise a CPU or GPU that has bf16 or f16 computes f32 in that.
    if (!is_npu(instance)) properties.insert(ov::hint::inference_precision(ov::element::f32));
    const auto known = core().get_property(instance, ov::supported_properties);
    for (const auto& [name, value] : std::span(settings, count)) {
      require(std::ranges::count(known, name) > 0,
              std::string("it has no property '") + name + "'");
      properties[name] = value;
    }
    *device = new lg_device{instance, properties};
  });
}

void require_taken(const lg_node& node) {
  const std::string_view op = node.op;
  for (const lg_value& value : values_of(node)) {
    require(value.dtype != LG_F64, "it has no f64");
    require(value.dtype != LG_BF16 && value.dtype != LG_F16, "the plugin takes no half types");
  }
  const lg_dtype to = node.results[0].dtype;
  const std::set<std::string_view> whole = {"avg_pool1d", "avg_pool2d",       "conv1d",
                                            "conv2d",     "conv_transpose1d", "conv_transpose2d",
                                            "linear"};
  require(node.kind != LG_COMPOSITE || whole.contains(op), "its own form may lose a NaN");
  // Those of i64 are needed for indices.
  require(is_float(to) || to == LG_I64 || !op.starts_with("reduce"), "it reduces integers in f32");
  require(to != LG_U8 || node.kind != LG_ELEMENTWISE || op == "where" || op == "cast",
          "its arithmetic in u8 does not wrap");
}

ov::Tensor tensor_over(const ov::Output<const ov::Node>& port, void* memory) {
  return {port.get_element_type(), port.get_shape(), memory};
}

ov::Tensor tensor_of(const ov::Output<const ov::Node>& port, const lg_scalar& scalar) {
  ov::Tensor tensor(port.get_element_type(), port.get_shape());
  if (port.get_element_type().is_real()) {
    *tensor.data<float>() = static_cast<float>(scalar.real);
  } else {
    std::memcpy(tensor.data(), &scalar.integer, tensor.get_byte_size());  // Its low bytes.
  }
  return tensor;
}

void infer(lg_program& program, void* const* buffers, const lg_scalar* scalars) {
  const int32_t arrays = program.function.parameter_count;
  for (int32_t i = 0; const auto& port : program.model.inputs()) {
    program.request.set_tensor(
        port, i < arrays ? tensor_over(port, buffers[i]) : tensor_of(port, scalars[i - arrays]));
    ++i;
  }
  for (int32_t i = arrays; const auto& port : program.model.outputs())
    program.request.set_tensor(port, tensor_over(port, buffers[i++]));
  program.request.infer();
}

lg_error copy(lg_device* /*device*/, void* to, const void* from, int64_t bytes) {
  std::memcpy(to, from, bytes);
  return nullptr;
}

constexpr lg_plugin kPlugin = {
    .version = LG_PLUGIN_VERSION,
    .wants_onnx = 1,
    .list = list_devices,
    .open = open_device,
    .close = [](lg_device* device) { delete device; },
    .allocate =
        [](lg_device*, int64_t bytes, void** memory) {
          return guarded([&] { *memory = operator new(bytes, kAlignment); });
        },
    .free = [](lg_device*, void* memory) { operator delete(memory, kAlignment); },
    .takes = [](lg_device*, const lg_node* node) { return guarded([&] { require_taken(*node); }); },
    .compile =
        [](lg_device* device, const lg_function* function, lg_program** program,
           int64_t* workspace_bytes) {
          *workspace_bytes = 0;
          return guarded([&] {
            const std::string model(function->onnx, function->onnx_bytes);
            *program = new lg_program{
                *function,
                core().compile_model(model, ov::Tensor(), device->name, device->properties)};
          });
        },
    .release = [](lg_device*, lg_program* program) { delete program; },
    .upload = copy,
    .download = copy,
    .launch =
        [](lg_device*, lg_program* program, void* const* buffers, const lg_scalar* scalars) {
          return guarded([&] { infer(*program, buffers, scalars); });
        },
    .wait = [](lg_device*) -> lg_error { return nullptr; },
};

}  // namespace

const lg_plugin* lazygrad_plugin() { return &kPlugin; }
