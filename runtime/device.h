// What the scheduler asks of a device.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "lazygrad/graph/op.h"
#include "lazygrad/runtime/kernel_log.h"

namespace lazygrad {

// A piece of a plan: primitives on known sizes. Its parameters may be leaves of any kind.
struct Part {
  Graph graph;
  Region function;
  // For each result, the parameter whose buffer it replaces, or -1. Empty if none does.
  std::vector<int> overwrites = {};
  KernelLog* log = nullptr;  // If set, lists the kernels and times them.
  bool is_serial = false;    // Whether it runs within one task of the thread pool.
  // If set, gives a dense copy of a variable's elements in that order, or an error. Each launch
  // finds the copy up to date.
  std::function<Tensor(const NodePtr& variable, const Layout& order)> kept_copy = {};

  int overwritten_by(size_t result) const { return overwrites.empty() ? -1 : overwrites[result]; }
};

// A compiled part. It never changes, so any number of threads may launch it at once.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual int64_t workspace_bytes() const = 0;
  // `buffers` are the parameters and then the results: dense, in host memory. The part reads the
  // old value of every parameter, and if it fails, it has overwritten none.
  virtual absl::Status launch(std::byte* const* buffers, std::byte* workspace) const = 0;
};
using Compiled = absl::StatusOr<std::unique_ptr<Executable>>;

bool can_fail(const NodeData& primitive);  // On its data, or for a loop or branch, perhaps.

// The error for a node that the device cannot run, and that may not fall back.
absl::Status refusal_error(const NodeData& node, const std::string& device,
                           const std::string& reason);
struct Refusal {
  std::string op, reason;
};
std::optional<Refusal> refusal_in(const absl::Status& error);  // If it is such an error.

class Device {
 public:
  virtual ~Device() = default;
  virtual std::string name() const = 0;
  // Whether it runs this composite as it is. Otherwise it gets the expansion.
  virtual bool takes_whole(const NodeData& /*composite*/) const { return false; }
  // Why it cannot run this node, or nothing.
  virtual std::optional<std::string> refusal(const NodeData& node) const = 0;
  virtual Compiled compile(const Part& part) const = 0;
};

}  // namespace lazygrad
