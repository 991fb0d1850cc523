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
  Shape(std::initializer_list<Dim> dims);
  Shape(std::vector<Dim> dims);
  Shape(const Ints& sizes);

  int rank() const { return static_cast<int>(dims().size()); }
  // Negative axes count from the end. An axis that is not there gives a name that says so.
  Dim operator[](int axis) const;
  const std::vector<Dim>& dims() const { return dims_ != nullptr ? *dims_ : kNoDims; }
  bool is_known() const;
  Ints sizes() const;
  Dim count() const;  // Of elements.
  Shape with(int axis, Dim size) const;
  Shape part(int begin, int end) const;  // The axes from begin up to end.
  Shape substitute(const Sizes& sizes) const;
  bool operator==(const Shape& other) const {
    return dims_ == other.dims_ || dims() == other.dims();
  }

 private:
  static const std::vector<Dim> kNoDims;
  std::shared_ptr<const std::vector<Dim>> dims_;  // Most nodes have an operand's shape.
};

Shape ones_but(int rank, int axis, Dim size);  // What broadcasts along all the other axes.
Shape join(const Shape& front, const Shape& back);
// Why nothing can have this shape, or nothing.
std::string fault_of(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace lazygrad
