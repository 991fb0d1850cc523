#include "lazygrad/runtime/offload/offload.h"

#include <deque>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/memory.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/offload/placement.h"

namespace lazygrad {
namespace {

// A value that enters or leaves a stage.
struct Slot {
  Type type;
  enum { temporary, external, variable, constant } kind = temporary;
  int64_t at = 0;  // Among the launch's buffers, among the constants, or else in the workspace.
  bool goes_home = false;
};

struct Step {
  Accelerator* device = nullptr;  // Null for the host.
  std::unique_ptr<Accelerator::Program> program = {};
  std::unique_ptr<Executable> executable = {};
  std::vector<size_t> inputs = {}, scalars = {}, results = {};  // Slots.
  KernelRecord* record = nullptr;
};

// No step writes a variable: all take their new values at the end, when nothing can fail any more.
class Offloaded : public Executable {
 public:
  explicit Offloaded(Places& places) : places_(places) {}

  int64_t workspace_bytes() const override { return slot_bytes + step_bytes; }

  absl::Status launch(std::byte* const* buffers, std::byte* workspace) const override {
    const std::scoped_lock lock(places_.running);
    std::deque<Copies> own;
    std::vector<Copies*> values;
    for (const auto& [type, kind, at, goes_home] : slots) {
      const int64_t bytes = type.byte_size();
      if (kind == Slot::constant) {
        values.push_back(&constants[at].second);
      } else if (kind == Slot::variable) {
        values.push_back(&places_.variable(buffers[at], bytes));
      } else {
        values.push_back(
            &own.emplace_back(kind == Slot::external ? buffers[at] : workspace + at, bytes));
      }
    }
    absl::Status status;
    for (auto step = steps.begin(); step != steps.end() && status.ok(); ++step) {
      status = step->device == nullptr ? run_on_host(*step, values, workspace + slot_bytes)
                                       : timed(step->record, [&] { return start(*step, values); });
    }
    status = places_.finish(status);
    for (Copies* value : values) value->settle(!status.ok());
    LG_RETURN_IF_ERROR(status);
    for (const auto& [variable, value] : updates) values[variable]->become(*values[value]);
    return absl::OkStatus();
  }

  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<std::pair<size_t, size_t>> updates;
  mutable std::vector<std::pair<Tensor, Copies>> constants;
  int64_t slot_bytes = 0, step_bytes = 0;

 private:
  static absl::Status run_on_host(const Step& step, const std::vector<Copies*>& values,
                                  std::byte* workspace) {
    std::vector<std::byte*> table;
    for (const size_t slot : step.inputs) LG_RETURN_IF_ERROR(values[slot]->send_home());
    for (const size_t slot : step.inputs) {
      LG_ASSIGN_OR_RETURN(table.emplace_back(), values[slot]->at_home());
    }
    for (const size_t slot : step.results) table.push_back(values[slot]->renew_at_home());
    return step.executable->launch(table.data(), workspace);
  }

  absl::Status start(const Step& step, const std::vector<Copies*>& values) const {
    std::vector<void*> table;
    std::vector<lg_scalar> scalars;
    for (const size_t slot : step.scalars) {
      LG_ASSIGN_OR_RETURN(const std::byte* bytes, values[slot]->at_home());
      scalars.push_back(scalar_at(bytes, slots[slot].type.dtype));
    }
    for (const size_t slot : step.inputs) {
      LG_ASSIGN_OR_RETURN(table.emplace_back(), values[slot]->on(*step.device));
    }
    for (const size_t slot : step.results) {
      LG_ASSIGN_OR_RETURN(table.emplace_back(), values[slot]->renew_on(*step.device));
    }
    LG_RETURN_IF_ERROR(step.device->launch(*step.program, std::move(table), std::move(scalars)));
    for (const size_t slot : step.results) {
      if (slots[slot].goes_home) LG_RETURN_IF_ERROR(values[slot]->send_home());
    }
    return step.record != nullptr ? step.device->wait() : absl::OkStatus();
  }

  Places& places_;
};

class OffloadBuilder {
 public:
  OffloadBuilder(const Part& whole, Places& places, Placement placement)
      : whole_(whole),
        places_(places),
        placement_(std::move(placement)),
        made_(std::make_unique<Offloaded>(places)),
        device_bytes_(places.count()) {}

  Compiled build(const std::function<Compiled(const Part&)>& compile_for_host) {
    const auto& [parameters, results] = whole_.function;
    for (int64_t i = 0; i < std::ssize(parameters); ++i) {
      const bool is_variable = parameters[i].node->op == &kVariable;
      slot_of_[parameters[i]] =
          add_slot({type_of(parameters[i]), is_variable ? Slot::variable : Slot::external, i});
    }
    // A last stage on the host copies the results that are leaves, or outputs more than once.
    Stage copies;
    std::vector<size_t> copy_slots;
    for (size_t i = 0; i < results.size(); ++i) {
      const int variable = whole_.overwritten_by(i);
      const bool is_copy =
          is_leaf(*results[i].node) || (variable < 0 && slot_of_.contains(results[i]));
      size_t slot = 0;
      if (variable < 0) {
        slot = add_slot({type_of(results[i]), Slot::external,
                         static_cast<int64_t>(parameters.size() + i), true});
        if (!is_copy) slot_of_[results[i]] = slot;
      } else {
        slot = is_copy ? add_slot({type_of(results[i])}) : slot_for(results[i]);
        made_->updates.emplace_back(slot_of_[parameters[variable]], slot);
      }
      if (!is_copy) continue;
      if (std::ranges::count(copies.inputs, results[i]) == 0) copies.inputs.push_back(results[i]);
      copies.results.push_back(results[i]);
      copy_slots.push_back(slot);
    }
    for (const Stage& stage : placement_.stages) {
      for (const Value& result : stage.results) made_on_[result] = stage.place;
    }
    for (const Stage& stage : joined(placement_.stages, {copies})) {
      for (const Value& input : stage.inputs) {
        const size_t slot = slot_for(input);
        made_->slots[slot].goes_home |= made_on_.contains(input) && made_on_[input] != stage.place;
      }
    }
    for (const Stage& stage : placement_.stages) {
      std::vector<size_t> slots;
      for (const Value& result : stage.results) slots.push_back(slot_for(result));
      LG_RETURN_IF_ERROR(stage.place == kHost ? add_host_step(stage, slots, compile_for_host)
                                              : add_device_step(stage, slots));
    }
    if (!copy_slots.empty())
      LG_RETURN_IF_ERROR(add_host_step(copies, copy_slots, compile_for_host));
    add_notes();
    return std::move(made_);
  }

 private:
  size_t add_slot(Slot slot) {
    if (slot.kind == Slot::temporary) {
      slot.at = made_->slot_bytes;
      made_->slot_bytes += round_up(slot.type.byte_size(), kAlignment);
    }
    made_->slots.push_back(std::move(slot));
    return made_->slots.size() - 1;
  }

  size_t slot_for(const Value& value) {
    if (const auto found = slot_of_.find(value); found != slot_of_.end()) return found->second;
    const Tensor* const constant = constant_of(value);
    if (constant == nullptr) return slot_of_[value] = add_slot({type_of(value)});
    made_->constants.emplace_back(*constant, Copies(constant->bytes(), constant->byte_size()));
    return slot_of_[value] =
               add_slot({type_of(value), Slot::constant, std::ssize(made_->constants) - 1});
  }

  absl::Status add_host_step(const Stage& stage, const std::vector<size_t>& results,
                             const std::function<Compiled(const Part&)>& compile) {
    Step& step = made_->steps.emplace_back(Step{.results = results});
    for (const Value& input : stage.inputs) step.inputs.push_back(slot_of_[input]);
    Part part{.graph = whole_.graph, .log = whole_.log};
    LG_ASSIGN_OR_RETURN(part.function, cut_out(part.graph, stage.inputs, stage.results));
    LG_ASSIGN_OR_RETURN(step.executable, compile(part));
    made_->step_bytes = std::max(made_->step_bytes, step.executable->workspace_bytes());
    return absl::OkStatus();
  }

  absl::Status add_device_step(const Stage& stage, const std::vector<size_t>& results) {
    Step& step =
        made_->steps.emplace_back(Step{.device = &places_[stage.place], .results = results});
    Values arrays, scalars;
    for (const Value& input : stage.inputs) {
      const bool is_scalar = placement_.scalars.contains(input.node.get());
      (is_scalar ? scalars : arrays).push_back(input);
      (is_scalar ? step.scalars : step.inputs).push_back(slot_of_[input]);
    }
    LG_ASSIGN_OR_RETURN(const Region function,
                        cut_out(whole_.graph, joined(arrays, scalars), stage.results));
    LG_ASSIGN_OR_RETURN(step.program, step.device->compile(whole_.graph, function, scalars.size()));
    if (whole_.log != nullptr)
      step.record = record(stage, arrays, function, step.program->workspace_bytes);
    return absl::OkStatus();
  }

  // Lists a device's stage, with what a warm run moves for it.
  KernelRecord* record(const Stage& stage, const Values& arrays, const Region& function,
                       int64_t workspace_bytes) {
    const std::string& device = places_[stage.place].info().name;
    auto& [held, most_workspace] = device_bytes_[stage.place];
    most_workspace = std::max(most_workspace, workspace_bytes);
    for (const Value& input : arrays) {
      if (!present_.emplace(input, stage.place).second) continue;
      held += type_of(input).byte_size();
      if (input.node->op != &kVariable && input.node->op != &kConstant)
        whole_.log->add(device, "upload", {input.node});
    }
    std::vector<NodePtr> nodes = topological_order(function.results);
    std::erase_if(nodes, [](const NodePtr& node) { return is_leaf(*node); });
    KernelRecord* const launch = whole_.log->add(device, "launch", nodes);
    for (const Value& result : stage.results) {
      present_.emplace(result, stage.place);
      held += type_of(result).byte_size();
      if (made_->slots[slot_of_[result]].goes_home)
        whole_.log->add(device, "download", {result.node});
    }
    return launch;
  }

  void add_notes() {
    for (Place place = 1; place < places_.count() && whole_.log != nullptr; ++place) {
      const DeviceInfo& info = places_[place].info();
      const auto [held, workspace] = device_bytes_[place];
      whole_.log->note(held == 0
                           ? str(info.name, ": unused, since nothing that it takes is worth moving")
                           : str(info.name, ": peak memory ", held + workspace, " bytes"));
      if (!info.precision.empty()) whole_.log->note(str(info.name, ": ", info.precision));
    }
  }

  const Part& whole_;
  Places& places_;
  const Placement placement_;
  std::unique_ptr<Offloaded> made_;
  ValueMap<size_t> slot_of_;
  ValueMap<Place> made_on_;
  absl::flat_hash_set<std::pair<Value, Place>> present_;
  std::vector<std::pair<int64_t, int64_t>> device_bytes_;  // Values, and the largest workspace.
};

}  // namespace

Compiled compile_offloaded(const Part& whole, const Values& checks, Places& places,
                           bool allow_fallback,
                           const std::function<Compiled(const Part&)>& compile_for_host) {
  LG_ASSIGN_OR_RETURN(
      Placement placement,
      place_nodes(whole.graph, joined(checks, whole.function.results), places, allow_fallback));
  return OffloadBuilder(whole, places, std::move(placement)).build(compile_for_host);
}

}  // namespace lazygrad
