#include "lazygrad/runtime/offload/accelerator.h"

#include <iostream>

#include "absl/strings/numbers.h"
#include "lazygrad/graph/build.h"
#include "lazygrad/io/onnx/model.h"
#include "lazygrad/runtime/device.h"

namespace lazygrad {
namespace {

absl::Status take_limit(std::map<std::string, std::string>& settings, const std::string& name,
                        int64_t& limit) {
  const auto setting = settings.extract(name);
  if (setting.empty()) return absl::OkStatus();
  int64_t bytes = 0;
  if (!absl::SimpleAtoi(setting.mapped(), &bytes) || bytes < 1)
    return invalid(name, " must be a positive number of bytes, not '", setting.mapped(), "'");
  limit = limit > 0 ? std::min(limit, bytes) : bytes;
  return absl::OkStatus();
}

absl::StatusOr<std::string> as_onnx(const Graph& graph, const Region& function,
                                    size_t scalar_count) {
  std::vector<std::string> names;
  for (size_t i = 0; i + scalar_count < function.parameters.size(); ++i)
    names.push_back(str("parameter", i));
  for (size_t i = 0; i < scalar_count; ++i) names.push_back(str("scalar", i));
  onnx::ModelProto model;
  LG_RETURN_IF_ERROR(onnx::export_function(graph, function, names, model));
  return model.SerializeAsString();
}

}  // namespace

template <class... Parts>
void Accelerator::log(const Parts&... parts) const {
  if (verbose_) std::cerr << str(info().name, ": ", parts..., '\n');
}

absl::Status Accelerator::checked(std::string_view action, lg_error error,
                                  absl::StatusCode code) const {
  if (error == nullptr) return absl::OkStatus();
  return {code, str("device '", info().name, "' failed to ", action, ": ", error)};
}

absl::StatusOr<std::unique_ptr<Accelerator>> Accelerator::open(
    PluginDevice device, std::map<std::string, std::string> settings, bool verbose) {
  LG_RETURN_IF_ERROR(take_limit(settings, "memory_limit", device.info.memory_bytes));
  LG_RETURN_IF_ERROR(take_limit(settings, "allocation_limit", device.info.max_allocation_bytes));
  std::unique_ptr<Accelerator> made(new Accelerator(std::move(device), verbose));
  std::vector<lg_setting> own;
  own.reserve(settings.size());
  for (const auto& [name, value] : settings) own.push_back({name.c_str(), value.c_str()});
  lg_device* opened = nullptr;
  LG_RETURN_IF_ERROR(made->checked("open",
                                   made->plugin_.open(made->found_.instance.c_str(), own.data(),
                                                      static_cast<int32_t>(own.size()), &opened),
                                   absl::StatusCode::kUnavailable));
  made->device_ = opened;
  made->is_open_ = true;
  return made;
}

Accelerator::~Accelerator() {
  if (!is_open_) return;
  free_idle().IgnoreError();
  plugin_.close(device_);
}

void Accelerator::add_to(DeviceStatistics& total) const {
  const std::scoped_lock lock(mutex_);
  total.launches += statistics_.launches;
  total.allocations += statistics_.allocations;
  total.held_bytes += statistics_.held_bytes;
  total.uploaded_bytes += statistics_.uploaded_bytes;
  total.downloaded_bytes += statistics_.downloaded_bytes;
}

std::optional<std::string> Accelerator::refusal(
    const NodePtr& node, const std::function<bool(const Value&)>& is_scalar) const {
  if (node->is("scan")) return "it cannot be unrolled, and only the host runs loops";
  if (node->is("cond")) return "only the host runs branches; use where";
  // Indices are checked apart.
  if (can_fail(*node) && !node->is("gather") && !node->is("index_add"))
    return "it can fail, which only the host reports";
  for (const Value& value : joined(node->operands, results_of(node))) {
    const int64_t bytes = type_of(value).byte_size(), limit = info().max_allocation_bytes;
    if (bytes == 0) return "it has an empty value";
    if (limit > 0 && bytes > limit)
      return str(type_of(value), " takes ", bytes, " bytes, and one allocation is limited to ",
                 limit);
  }
  if (plugin_.wants_onnx != 0 && !onnx::has_translation(*node)) return "it has no ONNX form";
  Description description;
  const std::scoped_lock lock(mutex_);
  const lg_error reason = plugin_.takes(device_, &description.describe(node, is_scalar));
  return reason != nullptr ? std::optional<std::string>(reason) : std::nullopt;
}

absl::StatusOr<std::unique_ptr<Accelerator::Program>> Accelerator::compile(const Graph& graph,
                                                                           const Region& function,
                                                                           size_t scalar_count) {
  auto program = std::make_unique<Program>();
  lg_function& described = program->description.describe(function, scalar_count);
  if (plugin_.wants_onnx != 0) {
    LG_ASSIGN_OR_RETURN(program->onnx, as_onnx(graph, function, scalar_count));
    described.onnx = program->onnx.data();
    described.onnx_bytes = std::ssize(program->onnx);
  }
  program->workspace_bytes = described.workspace_bytes;
  lg_program* handle = nullptr;
  const std::scoped_lock lock(mutex_);
  LG_RETURN_IF_ERROR(
      checked("compile", plugin_.compile(device_, &described, &handle, &program->workspace_bytes)));
  log("compiled ", described.node_count, " nodes");
  program->handle.reset(handle, [this](lg_program* done) {
    const std::scoped_lock lock(mutex_);
    plugin_.release(device_, done);
  });
  return program;
}

absl::Status Accelerator::free_idle() {
  const absl::Status status = wait();
  for (const auto& [bytes, memory] : std::exchange(idle_, {})) {
    log("free ", bytes, " bytes");
    plugin_.free(device_, memory);
    statistics_.held_bytes -= bytes;
  }
  return status;
}

absl::StatusOr<void*> Accelerator::allocate_new(int64_t bytes) {
  const auto exhausted = [&](const auto&... reason) {
    return checked(str("allocate ", bytes, " bytes"), str(reason...).c_str(),
                   absl::StatusCode::kResourceExhausted);
  };
  if (const int64_t limit = info().max_allocation_bytes; limit > 0 && bytes > limit)
    return exhausted("one allocation is limited to ", limit);
  const int64_t limit = info().memory_bytes > 0 ? info().memory_bytes : INT64_MAX;
  if (used_bytes_ + bytes > limit)
    return exhausted(used_bytes_, " are in use, and the limit is ", limit);
  // Idle memory is kept for the next run, up to twice what has been in use at once.
  most_used_bytes_ = std::max(most_used_bytes_, used_bytes_ + bytes);
  if (statistics_.held_bytes + bytes > std::min(limit, 3 * most_used_bytes_))
    LG_RETURN_IF_ERROR(free_idle());
  void* memory = nullptr;
  lg_error error = plugin_.allocate(device_, bytes, &memory);
  if (error != nullptr && !idle_.empty()) {
    LG_RETURN_IF_ERROR(free_idle());
    error = plugin_.allocate(device_, bytes, &memory);
  }
  if (error != nullptr) return exhausted(error);
  log("allocate ", bytes, " bytes");
  ++statistics_.allocations;
  statistics_.held_bytes += bytes;
  return memory;
}

// The queue runs in order, so later work may have memory that earlier work still uses.
absl::StatusOr<DeviceMemory> Accelerator::allocate(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto reused = idle_.extract(bytes);
  LG_ASSIGN_OR_RETURN(void* const memory, reused.empty() ? allocate_new(bytes) : reused.mapped());
  used_bytes_ += bytes;
  most_used_bytes_ = std::max(most_used_bytes_, used_bytes_);
  return DeviceMemory(memory, [this, bytes](void* done) {
    const std::scoped_lock lock(mutex_);
    used_bytes_ -= bytes;
    idle_.emplace(bytes, done);
  });
}

absl::Status Accelerator::upload(const DeviceMemory& to, const std::byte* from, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  log("upload ", bytes, " bytes");
  statistics_.uploaded_bytes += bytes;
  is_busy_ = true;
  return checked("upload", plugin_.upload(device_, to.get(), from, bytes));
}

absl::Status Accelerator::download(std::byte* to, const DeviceMemory& from, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  log("download ", bytes, " bytes");
  statistics_.downloaded_bytes += bytes;
  is_busy_ = true;
  return checked("download", plugin_.download(device_, to, from.get(), bytes));
}

absl::Status Accelerator::launch(const Program& program, std::vector<void*> buffers,
                                 std::vector<lg_scalar> scalars) {
  DeviceMemory workspace;
  if (program.workspace_bytes > 0) {
    LG_ASSIGN_OR_RETURN(workspace, allocate(program.workspace_bytes));
  }
  buffers.push_back(workspace.get());
  scalars = joined(std::move(scalars), program.description.constants());
  const std::scoped_lock lock(mutex_);
  log("launch");
  ++statistics_.launches;
  is_busy_ = true;
  return checked("launch",
                 plugin_.launch(device_, program.handle.get(), buffers.data(), scalars.data()));
}

absl::Status Accelerator::wait() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(is_busy_, false)) return absl::OkStatus();
  log("wait");
  return checked("run", plugin_.wait(device_));
}

}  // namespace lazygrad
