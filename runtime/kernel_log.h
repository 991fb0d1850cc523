// The kernels of a plan, for graph-dump --plan and for profiles.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <string>

#include "lazygrad/graph/op.h"

namespace lazygrad {

struct KernelRecord {
  std::string device, kernel;
  std::string ops, types, sources;  // Of the nodes that it computes.
  int depth = 0;                    // In scans and conds.
  std::atomic<int64_t> calls = 0, nanoseconds = 0;
};

class KernelLog {
 public:
  KernelRecord* add(std::string device, std::string kernel, const std::vector<NodePtr>& nodes);
  void note(const std::string& line);
  std::string listing() const;  // In the order of running, and then the notes.
  std::string profile() const;  // Slowest first.

  std::atomic<int> depth = 0;

 private:
  mutable std::mutex mutex_;
  std::deque<KernelRecord> records_;
  std::string notes_;
};

// Runs a kernel, and adds its time to the record if there is one.
template <class F>
auto timed(KernelRecord* record, F&& kernel) {
  if (record == nullptr) return kernel();
  const auto start = std::chrono::steady_clock::now();
  auto result = kernel();
  record->nanoseconds += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  ++record->calls;
  return result;
}

}  // namespace lazygrad
