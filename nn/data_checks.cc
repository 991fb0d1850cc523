#include "lazygrad/nn/data_checks.h"

#include <cmath>

#include "lazygrad/graph/status.h"

namespace lazygrad::nn {
namespace {

constexpr int64_t kChunk = 1 << 14;

// Gives the row of the first element that `is_bad`, or -1.
template <class T, class F>
int64_t find_bad_row(const Tensor& data, F is_bad) {
  const Tensor flat = data.reshaped({data.size()});
  for (int64_t first = 0; first < flat.size(); first += kChunk) {
    const Tensor chunk = flat.rows(first, std::min(first + kChunk, flat.size())).to(dtype_of<T>());
    const std::span<const T> values = chunk.template data<T>();
    int bad = 0;
#pragma omp simd reduction(| : bad)
    for (size_t i = 0; i < values.size(); ++i) bad |= is_bad(values[i]) ? 1 : 0;
    if (bad == 0) continue;
    const int64_t at =
        first + (std::find_if(values.begin(), values.end(), is_bad) - values.begin());
    return data.shape().rank() == 0 ? 0 : at / (data.size() / data.shape()[0].size());
  }
  return -1;
}

// The same for floats, in the narrowest type that holds them.
template <class F>
int64_t find_bad_float_row(const Tensor& data, F is_bad) {
  return data.dtype() == DType::f64 ? find_bad_row<double>(data, is_bad)
                                    : find_bad_row<float>(data, is_bad);
}

absl::Status check_converts(const Tensor& data, DType dtype) {
  const bool widens = !is_float(data.dtype()) && data.dtype() <= dtype;
  if (is_float(dtype) || widens) return absl::OkStatus();
  const double low = Tensor::scalar(dtype == DType::boolean ? 0 : -1e30).to(dtype).item<double>();
  const double high = Tensor::scalar(1e30).to(dtype).item<double>();
  const int64_t row = find_bad_row<double>(
      data, [=](double x) { return !(x >= low && x <= high && x == std::floor(x)); });
  return row < 0 ? absl::OkStatus()
                 : invalid("row ", row, " holds a value that is not one of ", dtype);
}

Ints without_ones(const Shape& shape) {
  Ints sizes = shape.sizes();
  std::erase(sizes, 1);
  return sizes;
}

}  // namespace

absl::Status check_has_no_nan(const Tensor& data) {
  if (!is_float(data.dtype())) return absl::OkStatus();
  const int64_t row = find_bad_float_row(data, [](auto x) { return std::isnan(x); });
  return row < 0 ? absl::OkStatus()
                 : invalid("row ", row, " (from 0) holds a NaN or an empty cell");
}

bool is_all_finite(const Tensor& data) {
  return find_bad_float_row(data, [](auto x) { return !std::isfinite(x); }) < 0;
}

absl::StatusOr<Tensor> shaped_for(const Node& input, const Tensor& data) {
  Tensor shaped = data.dense();
  LG_RETURN_IF_ERROR(shaped.status());
  const Shape &given = data.shape(), &wanted = input.shape();
  const Shape row = wanted.part(1, wanted.rank()), given_row = given.part(1, given.rank());
  const auto is_same_data = [](const Shape& a, const Shape& b) {
    const Ints first = without_ones(a), second = without_ones(b);
    return a.is_known() && a.count() == b.count() &&
           (first == second || first.size() < 2 || second.size() < 2);
  };
  if (wanted.is_known() && without_ones(wanted) == without_ones(given)) {
    shaped = shaped.reshaped(wanted);
  } else if (wanted.rank() > 0 && given.rank() > 0 && is_same_data(row, given_row)) {
    shaped = shaped.reshaped(join({given[0]}, row));
  } else if (wanted.rank() != given.rank() || row.is_known()) {
    return invalid("its shape ", given, " does not fit the input's, ", wanted);
  }
  LG_RETURN_IF_ERROR(check_converts(shaped, input.dtype()));
  return shaped;
}

}  // namespace lazygrad::nn
