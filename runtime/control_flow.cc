// Runs scan, cond and call. Bodies and branches are scheduled like any other function.
#include <cstring>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/memory.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/ops/internal.h"
#include "lazygrad/runtime/scheduler.h"

namespace lazygrad {
namespace {

// Steps that are independent each go to a thread, unless that would leave most threads idle.
int64_t lanes_for(const NodeData& node, int64_t threads) {
  const int64_t length = ScanParts(node).xs(node.operands)[0].shape()[0].size();
  const auto is_in_turn = [](const NodePtr& part) { return can_fail(*part) && !part->is("scan"); };
  if (ScanParts(node).carries > 0 || 3 * length < threads || length < 2 ||
      std::ranges::any_of(topological_order_with_regions(node.regions[0].results), is_in_turn))
    return 1;
  return std::min(length, threads);
}

class Scan : public Executable {
 public:
  Scan(const NodeData& node, std::unique_ptr<Executable> body, ThreadPool& pool, int64_t lanes)
      : parts_(node),
        parameters_(std::ssize(node.operands)),
        length_(parts_.xs(node.operands)[0].shape()[0].size()),
        body_(std::move(body)),
        pool_(pool),
        lanes_(lanes) {
    for (const Value& value : joined(node.regions[0].parameters, node.regions[0].results)) {
      bytes_.push_back(type_of(value).byte_size());
    }
    table_offset_ = round_up(body_->workspace_bytes(), kAlignment);
    for (int64_t i = 0; i < parts_.carries; ++i) {
      spare_carries_.push_back(table_offset_);
      table_offset_ += round_up(bytes_[i], kAlignment);
    }
    lane_bytes_ =
        table_offset_ + round_up(std::ssize(bytes_) * int64_t{sizeof(std::byte*)}, kAlignment);
  }

  int64_t workspace_bytes() const override { return lanes_ * lane_bytes_; }

  absl::Status launch(std::byte* const* buffers, std::byte* workspace) const override {
    for (int64_t i = 0; i < parts_.carries && length_ == 0; ++i) {
      std::copy_n(buffers[i], bytes_[i], buffers[parameters_ + i]);
    }
    if (lanes_ == 1) return run_steps(0, length_, buffers, workspace);
    std::mutex mutex;
    absl::Status failure;  // Only for lack of memory.
    pool_.run(lanes_, [&](int64_t lane, int) {
      const absl::Status status = run_steps(length_ * lane / lanes_, length_ * (lane + 1) / lanes_,
                                            buffers, workspace + lane * lane_bytes_);
      const std::scoped_lock lock(mutex);
      failure.Update(status);
    });
    return failure;
  }

 private:
  absl::Status run_steps(int64_t first, int64_t last, std::byte* const* buffers,
                         std::byte* workspace) const {
    auto** const table = reinterpret_cast<std::byte**>(workspace + table_offset_);
    std::copy_n(buffers, bytes_.size(), table);
    for (int64_t done = first; done < last; ++done) {
      // Carries go back and forth between a spare buffer and the result, where the last step lands.
      const bool into_result = (length_ - done) % 2 == 1;
      for (int64_t i = 0; i < parts_.carries; ++i) {
        if (done > 0) table[i] = table[parameters_ + i];
        table[parameters_ + i] =
            into_result ? buffers[parameters_ + i] : workspace + spare_carries_[i];
      }
      const int64_t step = parts_.reverse ? length_ - 1 - done : done;
      const auto seek = [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) table[i] = buffers[i] + step * bytes_[i];
      };
      seek(parts_.carries, parts_.carries + parts_.sequences);
      seek(parameters_ + parts_.carries, std::ssize(bytes_));
      LG_RETURN_IF_ERROR(body_->launch(table, workspace));
    }
    return absl::OkStatus();
  }

  ScanParts parts_;
  int64_t parameters_, length_;
  std::unique_ptr<Executable> body_;
  ThreadPool& pool_;
  int64_t lanes_;
  Ints bytes_;  // Of the body's parameters and results.
  Ints spare_carries_;
  int64_t table_offset_ = 0, lane_bytes_ = 0;
};

class Cond : public Executable {
 public:
  explicit Cond(std::vector<std::unique_ptr<Executable>> branches)
      : branches_(std::move(branches)) {}

  int64_t workspace_bytes() const override {
    return std::max(branches_[0]->workspace_bytes(), branches_[1]->workspace_bytes());
  }

  absl::Status launch(std::byte* const* buffers, std::byte* workspace) const override {
    return branches_[*buffers[0] != std::byte{0} ? 0 : 1]->launch(buffers + 1, workspace);
  }

 private:
  std::vector<std::unique_ptr<Executable>> branches_;
};

class UserKernel : public Executable {
 public:
  UserKernel(NodePtr node, Kernel kernel, KernelRecord* record)
      : node_(std::move(node)), kernel_(std::move(kernel)), record_(record) {}

  int64_t workspace_bytes() const override { return 0; }

  absl::Status launch(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    std::vector<Tensor> xs, results;
    for (const Value& x : node_->operands)
      xs.push_back(Tensor::over(x.shape(), x.dtype(), *buffers++, {}, true));
    for (size_t i = 0; i < node_->results.size(); ++i) {
      const Type& type = node_->results[i];
      std::fill_n(buffers[i], type.byte_size(), std::byte{0});
      results.push_back(Tensor::over(type.shape, type.dtype, buffers[i]));
    }
    absl::Status status = timed(record_, [&] { return kernel_(xs, results); });
    // The kernel may fill the results in, or put others in their place.
    for (size_t i = 0; i < results.size() && status.ok(); ++i) {
      const Type found{results[i].dtype(), results[i].shape()};
      status = results[i].status();
      if (status.ok() && found != node_->results[i]) {
        status = invalid("result ", i, " is ", found, ", not ", node_->results[i]);
      }
      if (status.ok() && (results[i].bytes() != buffers[i] || !results[i].is_dense())) {
        results[i] = results[i].clone();  // It may lie in another result's buffer.
        status = results[i].status();
      }
    }
    for (size_t i = 0; i < results.size() && status.ok(); ++i) {
      if (results[i].bytes() != buffers[i]) results[i].copy_to(buffers[i], results[i].dtype());
    }
    return status.ok()
               ? status
               : in_context(str(describe(*node_), " '", node_->get<std::string>("kernel"), "'"),
                            status);
  }

 private:
  NodePtr node_;
  Kernel kernel_;
  KernelRecord* record_;
};

}  // namespace

bool is_control(const NodeData& node) {
  return node.is("scan") || node.is("cond") || node.is("call");
}

Values buffered_operands(const NodeData& control) {
  Values operands = control.operands;
  for (Value& operand : operands) {
    while (operand.node->is("reshape")) operand = Value(operand.node->operands[0]);
  }
  return operands;
}

Compiled compile_control(const Scheduler& scheduler, const Part& whole, const NodePtr& node) {
  KernelRecord* const record =
      whole.log != nullptr ? whole.log->add("host", "control", {node}) : nullptr;
  if (node->is("call")) {
    const std::string& name = node->get<std::string>("kernel");
    const auto kernel = scheduler.kernels.find(name);
    if (kernel == scheduler.kernels.end() || !kernel->second) {
      return absl::NotFoundError(
          str(describe(*node), ": SessionOptions::kernels has no kernel '", name, "'"));
    }
    return std::make_unique<UserKernel>(node, kernel->second, record);
  }
  const int64_t lanes =
      node->is("scan") && !whole.is_serial ? lanes_for(*node, scheduler.pool.threads()) : 1;
  std::vector<std::unique_ptr<Executable>> bodies;
  for (const Region& region : node->regions) {
    if (whole.log != nullptr) ++whole.log->depth;
    Compiled body = scheduler.compile({.graph = whole.graph,
                                       .function = region,
                                       .log = whole.log,
                                       .is_serial = whole.is_serial || lanes > 1});
    if (whole.log != nullptr) --whole.log->depth;
    LG_ASSIGN_OR_RETURN(bodies.emplace_back(), std::move(body));
  }
  if (node->is("cond")) return std::make_unique<Cond>(std::move(bodies));
  return std::make_unique<Scan>(*node, std::move(bodies[0]), scheduler.pool, lanes);
}

}  // namespace lazygrad
