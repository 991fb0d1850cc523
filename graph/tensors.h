// Tensors by name.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lazygrad/graph/tensor.h"

namespace lazygrad {

// Keeps the order given. Asking for a name that is not there gives a tensor that holds an error.
class Tensors {
 public:
  using Item = std::pair<std::string, Tensor>;

  Tensors() = default;
  Tensors(std::initializer_list<Item> items);
  const Tensor& operator[](std::string_view name) const&;
  Tensor operator[](std::string_view name) const&& { return (*this)[name]; }
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  const Tensor* find(std::string_view name) const;
  void set(std::string name, Tensor value);
  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const Item* begin() const { return items_.data(); }
  const Item* end() const { return items_.data() + items_.size(); }
  std::string names() const;  // For messages.

 private:
  // The errors that operator[] has handed out references to. Copies start without any.
  struct Misses {
    struct Miss;
    Misses() = default;
    Misses(const Misses&) noexcept {}
    Misses& operator=(const Misses&) noexcept { return *this; }  // NOLINT(*-self-assignment)
    ~Misses();
    Miss* first = nullptr;
  };

  std::vector<Item> items_;
  std::map<std::string, size_t, std::less<>> index_;  // Kept once a scan would be slower.
  mutable Misses misses_;
};

}  // namespace lazygrad
