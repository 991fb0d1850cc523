// The sizes of a value's axes.
#pragma once

#include <initializer_list>
#include <iosfwd>
#include <vector>

#include "lazygrad/graph/dim.h"

namespace lazygrad {

using Ints = std::vector<int64_t>;

inline constexpr int kMaxRank = 32;
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : dims_(dims) {}
  Shape(std::vector<Dim> dims) : dims_(std::move(dims)) {}
  Shape(const Ints& sizes) : dims_(sizes.begin(), sizes.end()) {}

  int rank() const { return static_cast<int>(dims_.size()); }
  // Negative axes count from the end. An axis that is not there gives a name that says so.
  Dim operator[](int axis) const;
  const std::vector<Dim>& dims() const { return dims_; }
  bool is_known() const;
  Ints sizes() const;
  Dim count() const;  // Of elements.
  Shape with(int axis, Dim size) const;
  Shape part(int begin, int end) const;  // The axes from begin up to end.
  Shape substitute(const Sizes& sizes) const;
  bool operator==(const Shape&) const = default;

 private:
  std::vector<Dim> dims_;
};

Shape join(const Shape& front, const Shape& back);
// Why nothing can have this shape, or nothing.
std::string fault_of(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace lazygrad
