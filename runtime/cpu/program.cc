#include "lazygrad/runtime/cpu/program.h"

#include "lazygrad/graph/memory.h"

namespace lazygrad::cpu {

struct ProgramBuilder::Program : Executable {
  explicit Program(ProgramBuilder&& parts, int64_t arena_bytes)
      : parts(std::move(parts)), arena_bytes(arena_bytes) {}

  int64_t workspace_bytes() const override {
    return arena_bytes + parts.threads_ * parts.scratch_bytes_;
  }

  absl::Status launch(std::byte* const* buffers, std::byte* workspace) const override {
    const FlushDenormals flush;
    const Frame frame{parts.homes_.data(),  buffers,     workspace,     arena_bytes,
                      parts.scratch_bytes_, parts.pool_, parts.threads_};
    for (const auto& step : parts.steps_)
      LG_RETURN_IF_ERROR(timed(step.second, [&] { return step.first(frame); }));
    return absl::OkStatus();
  }

  const ProgramBuilder parts;
  const int64_t arena_bytes;
};

size_t ProgramBuilder::add_buffer(Home home, int64_t bytes) {
  homes_.push_back(home);
  lifetimes_.push_back({bytes});
  return homes_.size() - 1;
}

Array ProgramBuilder::external(int64_t index, const Type& type) {
  return {add_buffer({.external = index}), type.dtype, Layout::dense(type.shape.sizes())};
}

Array ProgramBuilder::constant(const Tensor& value) {
  constants_.push_back(value);
  return {add_buffer({.constant = value.bytes()}), value.dtype(), value.layout()};
}

Array ProgramBuilder::temporary(DType dtype, const Ints& sizes, const Ints& order) {
  return {add_buffer({}, product(sizes) * size_of(dtype)), dtype,
          order.empty() ? Layout::dense(sizes) : layout_in_order(sizes, order)};
}

void ProgramBuilder::emit(std::string_view kernel, const std::vector<Array>& uses, Step step,
                          int64_t scratch_bytes) {
  for (const Array& array : uses) lifetimes_[array.buffer].add_use(std::ssize(steps_));
  scratch_bytes_ = std::max(scratch_bytes_, round_up(scratch_bytes, kAlignment));
  KernelRecord* record = nullptr;
  if (log_ != nullptr)
    record =
        log_->add("cpu", std::string(kernel), node ? std::vector{node} : std::vector<NodePtr>());
  steps_.emplace_back(std::move(step), record);
}

std::unique_ptr<Executable> ProgramBuilder::finish() && {
  const MemoryPlan plan = plan_memory(lifetimes_, options.reuse_buffers);
  for (size_t i = 0; i < homes_.size(); ++i) homes_[i].offset = plan.offsets[i];
  lifetimes_ = {};
  node = nullptr;
  return std::make_unique<Program>(std::move(*this), plan.bytes);
}

Layout layout_in_order(const Ints& sizes, const Ints& order) {
  return Layout::dense(Layout::dense(sizes).permute(order).sizes).permute(inverse_order(order));
}

Ints memory_order(const Layout& layout) {
  // An axis that does not move through memory stays beside the one before it.
  Ints keys;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const bool moves = layout.sizes[axis] > 1 && layout.strides[axis] != 0;
    keys.push_back(moves ? std::abs(layout.strides[axis]) : (axis == 0 ? INT64_MAX : keys.back()));
  }
  Ints order = count_up(0, layout.rank());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return keys[a] > keys[b]; });
  return order;
}

}  // namespace lazygrad::cpu
