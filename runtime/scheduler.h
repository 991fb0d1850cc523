// Splits a function between the host's devices, and runs the parts in order.
#pragma once

#include <map>

#include "lazygrad/graph/thread_pool.h"
#include "lazygrad/runtime/device.h"
#include "lazygrad/runtime/session.h"

namespace lazygrad {

struct Scheduler {
  std::vector<const Device*> devices;  // Each node goes to the first that takes it.
  const std::map<std::string, Kernel>& kernels;
  ThreadPool& pool;
  bool reuse_buffers = true;

  Compiled compile(const Part& whole) const;
};

absl::Status require_closed(const std::vector<NodePtr>& nodes, const Values& parameters);

// scan, cond and call, which the scheduler runs itself.
bool is_control(const NodeData& node);
// What holds the bytes of its operands: a reshape of a buffer is that buffer.
Values buffered_operands(const NodeData& control);
Compiled compile_control(const Scheduler& scheduler, const Part& whole, const NodePtr& node);

}  // namespace lazygrad
