#include "lazygrad/runtime/kept_copies.h"

namespace lazygrad {

KeptCopy::KeptCopy(NodePtr given, Layout layout)
    : variable(std::move(given)),
      order(std::move(layout)),
      copy(Tensor::uninitialized(order.sizes, variable->dtype())) {}

void KeptCopy::refresh(const Tensor& value, int64_t version) {
  if (version_ == version) return;
  const std::scoped_lock lock(mutex_);
  if (version_ != version) value.viewed(order).copy_to(copy.bytes(), copy.dtype());
  version_ = version;
}

std::shared_ptr<KeptCopy> KeptCopies::of(const NodePtr& variable, const Layout& order) {
  const std::scoped_lock lock(mutex_);
  for (auto [known, end] = copies_.equal_range(variable.get()); known != end;) {
    std::shared_ptr<KeptCopy> copy = known->second.lock();
    if (copy != nullptr && copy->order == order) return copy;
    known = copy == nullptr ? copies_.erase(known) : std::next(known);
  }
  auto made = std::make_shared<KeptCopy>(variable, order);
  copies_.emplace(variable.get(), made);
  return made;
}

}  // namespace lazygrad
