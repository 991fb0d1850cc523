#include "lazygrad/runtime/reference/reference_device.h"

#include "lazygrad/graph/evaluate.h"
#include "lazygrad/graph/walk.h"

namespace lazygrad {
namespace {

class ReferenceExecutable : public Executable {
 public:
  explicit ReferenceExecutable(const Part& part) : function_(part.function) {
    if (part.log == nullptr) return;
    std::vector<NodePtr> nodes = topological_order(function_.results);
    std::erase_if(nodes, [](const NodePtr& node) { return node->operands.empty(); });
    if (!nodes.empty()) record_ = part.log->add("reference", "evaluate", nodes);
  }

  int64_t workspace_bytes() const override { return 0; }

  absl::Status launch(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    std::vector<Tensor> arguments;
    for (const Value& parameter : function_.parameters) {
      // Copies, since results may be views of them and may overwrite their buffers.
      arguments.push_back(Tensor::over(parameter.shape(), parameter.dtype(), *buffers++).clone());
      LG_RETURN_IF_ERROR(arguments.back().status());
    }
    LG_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                        timed(record_, [&] { return evaluate(function_, arguments); }));
    for (const Tensor& result : results) result.copy_to(*buffers++, result.dtype());
    return absl::OkStatus();
  }

 private:
  Region function_;
  KernelRecord* record_ = nullptr;
};

class ReferenceDevice : public Device {
 public:
  std::string name() const override { return "reference"; }

  std::optional<std::string> refusal(const NodeData& node) const override {
    if (has_reference_kernel(*node.op)) return std::nullopt;
    return "it has no reference kernel";
  }

  Compiled compile(const Part& part) const override {
    return std::make_unique<ReferenceExecutable>(part);
  }
};

}  // namespace

std::unique_ptr<Device> make_reference_device() { return std::make_unique<ReferenceDevice>(); }

}  // namespace lazygrad
