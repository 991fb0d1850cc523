#include "lazygrad/tools/selftest/compare.h"

#include <cmath>

#include "lazygrad/graph/status.h"

namespace lazygrad {

absl::Status compare(const Tensor& found, const std::vector<double>& expected,
                     Tolerance tolerance) {
  LG_RETURN_IF_ERROR(found.status());
  const std::vector<double> values = found.to_vector<double>();
  if (values.size() != expected.size()) return invalid("the shape is ", found.shape());
  for (size_t i = 0; i < values.size(); ++i) {
    const double x = values[i], wanted = expected[i];
    const double slack = std::isfinite(wanted)
                             ? tolerance.relative * std::max(std::abs(wanted), tolerance.floor)
                             : 0;
    if (x == wanted || std::abs(x - wanted) <= slack || (std::isnan(x) && std::isnan(wanted)))
      continue;
    return invalid("element ", i, " of ", found.dtype(), found.shape(), " is ", x, ", not ", wanted,
                   ": off by ", std::abs(x - wanted));
  }
  return absl::OkStatus();
}

absl::Status compare(const Tensors& found, const Tensors& expected, DType computed_in) {
  const std::map<DType, double> tolerances = {
      {DType::f16, 4e-3}, {DType::bf16, 3e-2}, {DType::f64, 1e-13}};
  for (const auto& [name, wanted] : expected) {
    const std::vector<double> values = wanted.to_vector<double>();
    Tolerance tolerance{tolerances.contains(computed_in) ? tolerances.at(computed_in) : 1e-5, 1};
    for (const double value : values)
      tolerance.floor =
          std::isfinite(value) ? std::max(tolerance.floor, std::abs(value)) : tolerance.floor;
    if (found[name].shape() != wanted.shape())
      return invalid(name, ": the shape is ", found[name].shape(), ", not ", wanted.shape());
    LG_RETURN_IF_ERROR(in_context(
        name, compare(found[name], values, is_float(wanted.dtype()) ? tolerance : kExactly)));
  }
  return absl::OkStatus();
}

}  // namespace lazygrad
