#include "lazygrad/runtime/cpu/cpu_device.h"

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/leaves.h"
#include "lazygrad/runtime/cpu/lowering.h"
#include "lazygrad/runtime/cpu/steps.h"
#include "lazygrad/runtime/passes/passes.h"

namespace lazygrad {
namespace {

class CpuDevice : public Device {
 public:
  CpuDevice(ThreadPool& pool, CpuOptions options) : pool_(pool), options_(options) {}

  std::string name() const override { return "cpu"; }

  bool takes_whole(const NodeData& composite) const override {
    return cpu::find_lowering(composite) != nullptr;
  }

  std::optional<std::string> refusal(const NodeData& node) const override {
    const auto is_empty = [](const Value& x) { return x.shape().count() == 0; };
    if (node.op->view != nullptr) return std::nullopt;
    if (node.shape().count() == 0 ||
        std::any_of(node.operands.begin(), node.operands.end(), is_empty)) {
      return "it has no kernels for empty values";
    }
    if (node.op->elementwise || is_reduction(node) || cpu::find_lowering(node) != nullptr)
      return std::nullopt;
    return str("it has no kernel for it in ", node.dtype());
  }

  Compiled compile(const Part& given) const override {
    Part part = given;
    const Nodes widened = widen(part.graph, part.function.results);
    LG_RETURN_IF_ERROR(first_error(widened));
    part.function.results =
        to_values(options_.fuse ? absorb_addends(part.graph, to_values(widened)) : widened);
    part.function.results = to_values(fuse(part.graph, part.function.results, options_.fuse));
    cpu::ProgramBuilder program(pool_, options_, part);
    cpu::lower(part, program);
    return std::move(program).finish();
  }

 private:
  ThreadPool& pool_;
  CpuOptions options_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(ThreadPool& pool, CpuOptions options) {
  return std::make_unique<CpuDevice>(pool, options);
}

}  // namespace lazygrad
