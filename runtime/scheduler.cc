#include "lazygrad/runtime/scheduler.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/graph/memory.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/runtime/memory_plan.h"
#include "lazygrad/runtime/partition.h"

namespace lazygrad {
namespace {

// Runs parts one after another, on buffers that are the caller's, constants, or in the workspace.
class Schedule : public Executable {
 public:
  struct Buffer {
    int64_t external = -1;
    Tensor constant = {};
    int64_t offset = 0;
  };
  struct Step {
    std::unique_ptr<Executable> executable;
    std::vector<size_t> buffers;  // Its parameters, its results, and its own workspace.
  };

  Schedule(std::vector<Step> steps, std::vector<Buffer> buffers, int64_t arena_bytes)
      : steps_(std::move(steps)), buffers_(std::move(buffers)), arena_bytes_(arena_bytes) {
    for (const Step& step : steps_) table_size_ = std::max(table_size_, std::ssize(step.buffers));
  }

  int64_t workspace_bytes() const override {
    return arena_bytes_ + table_size_ * int64_t{sizeof(std::byte*)};
  }

  absl::Status launch(std::byte* const* external, std::byte* workspace) const override {
    auto** const table = reinterpret_cast<std::byte**>(workspace + arena_bytes_);
    for (const Step& step : steps_) {
      for (size_t i = 0; i < step.buffers.size(); ++i) {
        const Buffer& buffer = buffers_[step.buffers[i]];
        std::byte* const own =
            buffer.constant.status().ok() ? buffer.constant.bytes() : workspace + buffer.offset;
        table[i] = buffer.external >= 0 ? external[buffer.external] : own;
      }
      LG_RETURN_IF_ERROR(step.executable->launch(table, table[step.buffers.size() - 1]));
    }
    return absl::OkStatus();
  }

 private:
  std::vector<Step> steps_;
  std::vector<Buffer> buffers_;
  int64_t arena_bytes_, table_size_ = 0;
};

class ScheduleBuilder {
 public:
  ScheduleBuilder(const Scheduler& scheduler, const Part& whole, Partition partition)
      : scheduler_(scheduler),
        whole_(whole),
        partition_(std::move(partition)),
        stages_(partition_.stages.size()) {}

  Compiled build() {
    const auto& [parameters, results] = whole_.function;
    for (size_t i = 0; i < parameters.size(); ++i)
      buffer_of_[parameters[i]] = add_buffer({.external = static_cast<int64_t>(i)});
    // The last stage makes all the overwrites, so that nothing can fail after the first of them.
    const size_t last = stages_.size() - 1;
    for (size_t i = 0; i < results.size(); ++i) {
      const size_t buffer = add_buffer({.external = static_cast<int64_t>(parameters.size() + i)});
      const auto home = partition_.stage_of.find(results[i].node.get());
      const bool stays_home = home != partition_.stage_of.end() && whole_.overwritten_by(i) < 0 &&
                              buffer_of_.try_emplace(results[i], buffer).second;
      stages_[stays_home ? home->second : last].results.push_back(
          {results[i], buffer, whole_.overwritten_by(i)});
    }
    for (size_t stage = stages_.size(); stage-- > 0;) find_inputs(stage);

    std::vector<Schedule::Step> steps;
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      if (stages_[stage].results.empty()) continue;
      LG_ASSIGN_OR_RETURN(Schedule::Step step, compile_stage(stage));
      step.buffers.push_back(add_buffer({}, step.executable->workspace_bytes()));
      for (const size_t buffer : step.buffers) lifetimes_[buffer].add_use(std::ssize(steps));
      steps.push_back(std::move(step));
    }
    const MemoryPlan plan = plan_memory(lifetimes_, scheduler_.reuse_buffers);
    for (size_t i = 0; i < buffers_.size(); ++i) buffers_[i].offset = plan.offsets[i];
    return std::make_unique<Schedule>(std::move(steps), std::move(buffers_), plan.bytes);
  }

 private:
  struct Result {
    Value value;
    size_t buffer;
    int overwrites = -1;
  };
  struct Stage {
    Values inputs;
    std::vector<Result> results;
  };

  size_t add_buffer(Schedule::Buffer buffer, int64_t bytes = 0) {
    buffers_.push_back(std::move(buffer));
    lifetimes_.push_back({bytes});
    return buffers_.size() - 1;
  }

  // The buffer that holds a value between stages, which its own stage must then fill.
  size_t buffer_for(const Value& value) {
    if (const auto found = buffer_of_.find(value); found != buffer_of_.end()) return found->second;
    if (const Tensor* constant = constant_of(value))
      return buffer_of_[value] = add_buffer({.constant = *constant});
    const size_t buffer = buffer_of_[value] = add_buffer({}, type_of(value).byte_size());
    stages_[partition_.stage_of.at(value.node.get())].results.push_back({value, buffer});
    return buffer;
  }

  void find_inputs(size_t stage) {
    Values& inputs = stages_[stage].inputs;
    if (const NodePtr& control = partition_.stages[stage].control) {
      for (const Value& result : results_of(control)) buffer_for(result);
      inputs = buffered_operands(*control);
    } else {
      Values pending;
      for (const Result& result : stages_[stage].results) {
        pending.push_back(result.value);
        if (result.overwrites >= 0)
          pending.push_back(whole_.function.parameters[result.overwrites]);
      }
      for (ValueSet seen; !pending.empty();) {
        const Value value = std::move(pending.back());
        pending.pop_back();
        if (!seen.insert(value).second) continue;
        const auto home = partition_.stage_of.find(value.node.get());
        const bool is_elsewhere = home != partition_.stage_of.end() && home->second != stage;
        if (is_given(*value.node) || (is_elsewhere && value.node->op->view == nullptr)) {
          inputs.push_back(value);
        } else {
          pending = joined(std::move(pending), value.node->operands);
        }
      }
    }
    for (const Value& input : inputs) buffer_for(input);
  }

  absl::StatusOr<Schedule::Step> compile_stage(size_t stage) {
    const auto& [inputs, results] = stages_[stage];
    Schedule::Step step;
    for (const Value& input : inputs) step.buffers.push_back(buffer_of_[input]);
    if (const NodePtr& control = partition_.stages[stage].control) {
      for (const Value& result : results_of(control)) step.buffers.push_back(buffer_of_[result]);
      LG_ASSIGN_OR_RETURN(step.executable, compile_control(scheduler_, whole_, control));
      return step;
    }
    Part part{.graph = whole_.graph, .log = whole_.log, .is_serial = whole_.is_serial};
    ValueMap<int> place;
    for (const Value& input : inputs) place.try_emplace(input, place.size());
    Values roots;
    for (const Result& result : results) {
      roots.push_back(result.value);
      step.buffers.push_back(result.buffer);
      part.overwrites.push_back(
          result.overwrites < 0 ? -1 : place[whole_.function.parameters[result.overwrites]]);
    }
    LG_ASSIGN_OR_RETURN(part.function, cut_out(part.graph, inputs, roots));
    LG_ASSIGN_OR_RETURN(step.executable, partition_.stages[stage].device->compile(part));
    return step;
  }

  const Scheduler& scheduler_;
  const Part& whole_;
  const Partition partition_;
  std::vector<Stage> stages_;
  ValueMap<size_t> buffer_of_;
  std::vector<Schedule::Buffer> buffers_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace

absl::Status require_closed(const std::vector<NodePtr>& nodes, const Values& parameters) {
  const ValueSet known(parameters.begin(), parameters.end());
  for (const NodePtr& node : nodes) {
    if (is_given(*node) && !known.contains({node}))
      return invalid("a node from the body of a scan, cond or vmap is used outside it");
  }
  return absl::OkStatus();
}

Compiled Scheduler::compile(const Part& whole) const {
  const std::vector<NodePtr> order = topological_order(whole.function.results);
  LG_RETURN_IF_ERROR(require_closed(order, whole.function.parameters));
  LG_ASSIGN_OR_RETURN(Partition parts, partition(order, whole.function.results, devices));
  if (parts.stages.size() == 1) return devices[0]->compile(whole);
  return ScheduleBuilder(*this, whole, std::move(parts)).build();
}

}  // namespace lazygrad
