#include "lazygrad/graph/shape.h"

#include <algorithm>

#include "lazygrad/graph/status.h"

namespace lazygrad {

constinit const std::vector<Dim> Shape::kNoDims;

Shape::Shape(std::vector<Dim> dims) {
  if (!dims.empty()) dims_ = std::make_shared<const std::vector<Dim>>(std::move(dims));
}
Shape::Shape(std::initializer_list<Dim> dims) : Shape(std::vector<Dim>(dims)) {}
Shape::Shape(const Ints& sizes) : Shape(std::vector<Dim>(sizes.begin(), sizes.end())) {}

Dim Shape::operator[](int axis) const {
  if (axis < -rank() || axis >= rank()) return str("<no axis ", axis, " in ", *this, ">");
  return dims()[axis < 0 ? axis + rank() : axis];
}

bool Shape::is_known() const {
  return std::all_of(dims().begin(), dims().end(), [](const Dim& dim) { return dim.is_known(); });
}

Ints Shape::sizes() const {
  Ints sizes;
  sizes.reserve(dims().size());
  for (const Dim& dim : dims()) sizes.push_back(dim.size());
  return sizes;
}

Dim Shape::count() const {
  Dim count = 1;
  for (const Dim& dim : dims()) count = count * dim;
  return count;
}

Shape Shape::with(int axis, Dim size) const {
  std::vector<Dim> changed = dims();
  if (axis < 0) axis += rank();
  if (axis >= 0 && axis < rank()) changed[axis] = std::move(size);
  return changed;
}

Shape Shape::part(int begin, int end) const {
  end = std::clamp(end, 0, rank());
  return std::vector<Dim>(dims().begin() + std::clamp(begin, 0, end), dims().begin() + end);
}

Shape Shape::substitute(const Sizes& sizes) const {
  std::vector<Dim> changed = dims();
  for (Dim& dim : changed) dim = dim.substitute(sizes);
  return changed;
}

Shape ones_but(int rank, int axis, Dim size) {
  return Shape(Ints(rank, 1)).with(axis, std::move(size));
}

Shape join(const Shape& front, const Shape& back) {
  std::vector<Dim> dims = front.dims();
  dims.insert(dims.end(), back.dims().begin(), back.dims().end());
  return dims;
}

std::string fault_of(const Shape& shape) {
  if (shape.rank() > kMaxRank) return str("rank ", shape.rank(), " is over the limit, ", kMaxRank);
  Dim count = 1;
  for (const Dim& dim : shape.dims()) {
    if (!dim.is_known() || dim.size() == 0) continue;
    if (dim.size() < 0) return str("shape ", shape, " has a negative size");
    count = count * dim;
  }
  return count.size() > kMaxElements ? str("shape ", shape, " has over 2^48 elements") : "";
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  const char* separator = "";
  out << '[';
  for (const Dim& dim : shape.dims()) out << std::exchange(separator, ",") << dim;
  return out << ']';
}

}  // namespace lazygrad
