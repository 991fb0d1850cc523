#include "lazygrad/graph/tensors.h"

#include <atomic>

#include "lazygrad/graph/status.h"

namespace lazygrad {
namespace {

constexpr size_t kScanLimit = 16;

}  // namespace

struct Tensors::Misses::Miss {
  Tensor error;
  Miss* next;
};

Tensors::Misses::~Misses() {
  while (first != nullptr) delete std::exchange(first, first->next);
}

Tensors::Tensors(std::initializer_list<Item> items) {
  items_.reserve(items.size());
  for (const auto& [name, value] : items) set(name, value);
}

const Tensor* Tensors::find(std::string_view name) const {
  if (!index_.empty()) {
    const auto found = index_.find(name);
    return found == index_.end() ? nullptr : &items_[found->second].second;
  }
  for (const Item& item : items_) {
    if (item.first == name) return &item.second;
  }
  return nullptr;
}

const Tensor& Tensors::operator[](std::string_view name) const& {
  if (const Tensor* found = find(name)) return *found;
  const auto error = absl::NotFoundError(str("no tensor named '", name, "'; there are: ", names()));
  auto* miss = new Misses::Miss{Tensor(error), nullptr};
  miss->next = std::atomic_ref(misses_.first).exchange(miss);
  return miss->error;
}

void Tensors::set(std::string name, Tensor value) {
  if (const Tensor* found = find(name)) {
    *const_cast<Tensor*>(found) = std::move(value);
    return;
  }
  items_.emplace_back(std::move(name), std::move(value));
  if (items_.size() <= kScanLimit) return;
  for (size_t i = index_.size(); i < items_.size(); ++i) index_.emplace(items_[i].first, i);
}

std::string Tensors::names() const {
  std::string text;
  for (size_t i = 0; i < std::min(items_.size(), kScanLimit); ++i) {
    text += (i == 0 ? "" : ", ") + items_[i].first;
  }
  if (items_.size() > kScanLimit) text += ", ...";
  return items_.empty() ? "none" : text;
}

}  // namespace lazygrad
