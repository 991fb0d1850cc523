#include "lazygrad/runtime/offload/places.h"

#include "lazygrad/graph/graph_state.h"

namespace lazygrad {

absl::StatusOr<Place> Places::find_or_open(const DeviceRequest& request,
                                           const SessionOptions& options) {
  if (request.name == "cpu" || request.name == "reference") {
    if (!request.settings.empty()) return invalid("device '", request.name, "' has no settings");
    if (request.name == "reference" && options.device != "reference")
      return invalid("'reference' cannot share a graph with other devices");
    is_host_reference_ = options.device == "reference";
    return kHost;
  }
  LG_ASSIGN_OR_RETURN(PluginDevice device, find_device(request.name));
  for (Place place = 1; place < count(); ++place) {
    if ((*this)[place].info().name != device.info.name) continue;
    if (request.settings.empty()) return place;
    return invalid("device '", device.info.name, "' takes its settings where it is first named");
  }
  std::map<std::string, std::string> settings = request.settings;
  if (options.memory_limit_bytes)
    settings.emplace("memory_limit", str(*options.memory_limit_bytes));
  LG_ASSIGN_OR_RETURN(auto opened, Accelerator::open(std::move(device), settings, options.verbose));
  accelerators_.push_back(std::move(opened));
  return count() - 1;
}

absl::StatusOr<std::unique_ptr<Places>> Places::open(const SessionOptions& options) {
  auto places = std::make_unique<Places>();
  LG_ASSIGN_OR_RETURN(const std::vector<DeviceRequest> requests, parse_devices(options.device));
  for (const DeviceRequest& request : requests) {
    LG_ASSIGN_OR_RETURN(places->listed_.emplace_back(), places->find_or_open(request, options));
  }
  for (const auto& [name, device] : options.pins) {
    LG_ASSIGN_OR_RETURN(places->pins_[name], places->find_or_open({device}, options));
  }
  return places;
}

Place Places::pin_of(std::string_view name) const {
  for (std::string_view front = name; !front.empty();
       front = front.substr(0, front.find('.') == std::string_view::npos ? 0 : front.rfind('.'))) {
    if (const auto found = pins_.find(front); found != pins_.end()) return found->second;
  }
  // An optimizer names its state OPTIMIZER/VARIABLE/STATE.
  const size_t first = name.find('/'), last = name.rfind('/');
  return first != last ? pin_of(name.substr(first + 1, last - first - 1)) : kNoPin;
}

absl::Status Places::check_pins(const Graph& graph) const {
  if (pins_.empty()) return absl::OkStatus();
  const ByName<Value> named = graph.state().contents().named;
  for (const auto& [key, place] : pins_) {
    const auto within = named.lower_bound(key + ".");
    if (!named.contains(key) && (within == named.end() || !within->first.starts_with(key + ".")))
      return absl::NotFoundError(str("'", key, "' is pinned, but no node or layer has that name"));
  }
  return absl::OkStatus();
}

DeviceStatistics Places::statistics() const {
  DeviceStatistics total;
  for (const auto& accelerator : accelerators_) accelerator->add_to(total);
  return total;
}

absl::Status Places::bring_variables_home() {
  const std::scoped_lock lock(running);
  absl::Status status;
  for (auto& [home, copies] : variables_) status.Update(copies.send_home());
  return finish(status);
}

void Places::note_written(std::byte* variable) {
  const std::scoped_lock lock(running);
  variables_.erase(variable);
}

Copies& Places::variable(std::byte* home, int64_t bytes) {
  return variables_.try_emplace(home, home, bytes).first->second;
}

absl::Status Places::finish(absl::Status status) {
  for (const auto& accelerator : accelerators_) status.Update(accelerator->wait());
  for (auto& [home, copies] : variables_) copies.settle(!status.ok());
  return status;
}

}  // namespace lazygrad
