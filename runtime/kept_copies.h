// Copies of variables in the order that kernels read them, kept between the runs that only read.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "lazygrad/graph/op.h"

namespace lazygrad {

class KeptCopy {
 public:
  KeptCopy(NodePtr variable, Layout order);

  // Makes it a copy of `value`, unless it is one of that version already.
  void refresh(const Tensor& value, int64_t version);

  const NodePtr variable;
  const Layout order;  // Of the variable's elements.
  const Tensor copy;

 private:
  std::mutex mutex_;
  std::atomic<int64_t> version_ = -1;
};
using KeptCopyList = std::vector<std::shared_ptr<KeptCopy>>;

// A session's plans share them, and each lives as long as a plan has it.
class KeptCopies {
 public:
  std::shared_ptr<KeptCopy> of(const NodePtr& variable, const Layout& order);

 private:
  std::mutex mutex_;
  std::multimap<const NodeData*, std::weak_ptr<KeptCopy>> copies_;
};

}  // namespace lazygrad
