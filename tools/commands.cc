#include "lazygrad/tools/commands.h"

#include <chrono>
#include <cmath>
#include <ostream>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/io/file.h"
#include "lazygrad/io/graph_file.h"
#include "lazygrad/io/tensor_file.h"
#include "lazygrad/nn/preprocessing.h"
#include "lazygrad/nn/team.h"
#include "lazygrad/runtime/feeds.h"
#include "lazygrad/tools/data_arguments.h"

namespace lazygrad {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

absl::Status save_any(const Tensors& tensors, const std::filesystem::path& path) {
  if (holds_named_tensors(path)) return save_tensors(tensors, path);
  if (is_graph_file(path)) return invalid(path.string(), ": tensors alone do not make a graph");
  if (tensors.size() == 1) return save_tensor(tensors.begin()->second, path);
  return invalid(path.string(), ": it holds one tensor, and there are ", tensors.size(), " (",
                 tensors.names(), "); use .npz or .safetensors");
}

void print_output(const Graph& graph, const std::string& name, const Tensor& value,
                  std::ostream& out) {
  const std::vector<std::string> classes = nn::class_names(graph, name);
  out << name << ':' << (value.shape().rank() > 1 ? '\n' : ' ');
  if (classes.empty() || !is_integer(value.dtype()) || value.shape().rank() > 1) {
    out << value << '\n';
    return;
  }
  for (const char* separator = ""; const int64_t index : value.to_vector<int64_t>()) {
    out << std::exchange(separator, ", ")
        << (index >= 0 && index < std::ssize(classes) ? escaped(classes[index]) : str(index));
  }
  out << '\n';
}

// Floats spread over (0, 1), and zeros for the rest, which are a valid index and label.
Tensor made_up(const Type& type) {
  Tensor data = Tensor::zeros(type.shape, is_float(type.dtype) ? DType::f32 : type.dtype);
  if (!data.status().ok() || !is_float(type.dtype)) return data;
  for (double x = 0; float& value : data.data<float>())
    value = static_cast<float>(x = std::fmod(x + 0.6180339887, 1));
  return data.to(type.dtype);
}

}  // namespace

absl::Status run_command(const Command& command, std::ostream& out) {
  LG_ASSIGN_OR_RETURN(Session session, Session::load(command.file, command.session));
  const Graph graph = session.graph();
  LG_ASSIGN_OR_RETURN(const Tensors data, load_inputs(graph, command.inputs));
  Tensors feeds;
  for (const auto& [name, tensor] : data) feeds.set(name, tensor.to(graph.find(name).dtype()));
  LG_ASSIGN_OR_RETURN(const Tensors outputs,
                      session.run(command.entry.empty() ? "predict" : command.entry, feeds));
  if (!command.output.empty()) return save_any(outputs, command.output);
  for (const auto& [name, value] : outputs) print_output(graph, name, value, out);
  return absl::OkStatus();
}

absl::Status train_command(const Command& command) {
  LG_ASSIGN_OR_RETURN(Session session, Session::load(command.file, command.session));
  nn::FitOptions options = command.fit;
  options.checkpoint = command.output;
  LG_ASSIGN_OR_RETURN(const Tensors data,
                      load_inputs(session.graph(), command.inputs, NewClasses::allowed));
  LG_ASSIGN_OR_RETURN(options.validation, load_inputs(session.graph(), command.validation));
  const absl::Status status = nn::fit(session, data, options).status();
  // Under mpirun, one rank tells of what concerns them all.
  const bool is_anothers = absl::EndsWith(status.message(), nn::kAnotherRankFailed);
  if (is_anothers || (nn::rank() > 0 && absl::IsCancelled(status))) return absl::OkStatus();
  if (!absl::IsCancelled(status)) return status;
  return absl::CancelledError(
      str(status.message(), "; to go on, run the same command on ", command.output.string()));
}

absl::Status bench_command(const Command& command, std::ostream& out) {
  constexpr int64_t kDefaultSize = 64;
  constexpr size_t kLeastRuns = 5, kMostRuns = 10'000'000;
  LG_ASSIGN_OR_RETURN(Session session, Session::load(command.file, command.session));
  const Graph graph = session.graph();
  const std::string entry =
      !command.entry.empty() ? command.entry : (graph.has_entry("train") ? "train" : "predict");
  LG_ASSIGN_OR_RETURN(const auto stored, graph.state().find_entry(entry));
  LG_ASSIGN_OR_RETURN(const Sizes sizes, complete_sizes(graph, command.sizes, kDefaultSize));
  Tensors feeds;
  out << entry << ':';
  for (const NodePtr& input : inputs_of(*stored)) {
    const Type type{input->dtype(), input->shape().substitute(sizes)};
    feeds.set(input->get<std::string>("name"), made_up(type));
    out << ' ' << escaped(input->get<std::string>("name")) << '=' << type;
  }
  const Clock::time_point start = Clock::now();
  LG_ASSIGN_OR_RETURN(BoundEntry bound, session.bind(entry, feeds));
  LG_RETURN_IF_ERROR(bound.run());
  out << absl::StrFormat("\nplanning and the first run: %.2f ms\n", 1e3 * seconds_since(start));
  std::vector<double> times;
  for (const auto warm = Clock::now();
       times.size() < kLeastRuns ||
       (seconds_since(warm) < command.seconds && times.size() < kMostRuns);) {
    const Clock::time_point before = Clock::now();
    LG_RETURN_IF_ERROR(bound.run());
    times.push_back(1e6 * seconds_since(before));
  }
  std::sort(times.begin(), times.end());
  out << absl::StrFormat("each run: median %.2f us, fastest %.2f us, of %d\n",
                         times[times.size() / 2], times[0], times.size());
  if (command.session.profile) out << session.profile();
  return absl::OkStatus();
}

absl::Status convert_command(const Command& command) {
  if (is_graph_file(command.file)) {
    LG_ASSIGN_OR_RETURN(const Graph graph, load_graph(command.file));
    if (!command.entry.empty()) LG_RETURN_IF_ERROR(keep_only_entry(graph, command.entry));
    if (is_onnx_file(command.output))
      return export_onnx(graph, command.entry.empty() ? "predict" : command.entry, command.output);
    if (!holds_named_tensors(command.output)) return save_graph(graph, command.output);
    LG_ASSIGN_OR_RETURN(const Session session, Session::create(graph));
    LG_ASSIGN_OR_RETURN(const Tensors variables, session.variables());
    return save_tensors(variables, command.output);
  }
  if (!holds_named_tensors(command.file)) {
    LG_ASSIGN_OR_RETURN(const Tensor tensor, load_tensor(command.file));
    return save_any({{command.file.stem().string(), tensor}}, command.output);
  }
  LG_ASSIGN_OR_RETURN(const Tensors tensors, load_tensors(command.file));
  return save_any(
      command.entry.empty() ? tensors : Tensors{{command.entry, tensors[command.entry]}},
      command.output);
}

void devices_command(std::ostream& out) {
  const auto in_gib = [](int64_t bytes) {
    return absl::StrFormat("%.1f GiB", std::ldexp(bytes, -30));
  };
  for (const DeviceInfo& device : list_devices()) {
    std::string line =
        device.unavailable.empty() ? device.description : "unavailable: " + device.unavailable;
    if (device.memory_bytes > 0) line += "; " + in_gib(device.memory_bytes);
    if (device.max_allocation_bytes > 0)
      line += ", at most " + in_gib(device.max_allocation_bytes) + " at once";
    if (!device.precision.empty()) line += "; " + device.precision;
    out << absl::StrFormat("%-13s %s\n", escaped(device.name), escaped(line));
  }
}

}  // namespace lazygrad
