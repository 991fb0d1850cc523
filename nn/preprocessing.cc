#include "lazygrad/nn/preprocessing.h"

#include <cfloat>
#include <cmath>

#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/ops/arithmetic.h"

namespace lazygrad::nn {
namespace {

// Below this share of its mean, a column's spread is rounding, and the column is left unscaled.
constexpr double kLeastSpread = 1e-12;

// The mean and the standard deviation, by Welford's method, a row at a time.
absl::StatusOr<std::pair<Tensor, Tensor>> statistics_of(const Tensor& data) {
  LG_RETURN_IF_ERROR(data.status());
  if (data.shape().rank() == 0 || data.size() == 0) return invalid("needs at least one row");
  const Shape shape = data.shape().part(1, data.shape().rank());
  const int64_t rows = data.shape()[0].size(), width = data.size() / rows,
                chunk = (1 << 16) / width + 1;
  std::vector<double> mean(width), squares(width);
  for (int64_t first = 0; first < rows; first += chunk) {
    const std::vector<double> values =
        data.rows(first, std::min(first + chunk, rows)).to_vector<double>();
    for (int64_t row = first, at = 0; at < std::ssize(values); ++row) {
      for (int64_t j = 0; j < width; ++j, ++at) {
        if (!std::isfinite(values[at])) return invalid("row ", row, " holds ", values[at]);
        const double offset = values[at] - mean[j];
        mean[j] += offset / static_cast<double>(row + 1);
        squares[j] += offset * (values[at] - mean[j]);
      }
    }
  }
  for (int64_t j = 0; j < width; ++j) {
    const double stddev = std::sqrt(squares[j] / static_cast<double>(rows));
    squares[j] = stddev > std::max<double>(kLeastSpread * std::abs(mean[j]), FLT_MIN) ? stddev : 1;
  }
  return std::pair(Tensor::of(shape, mean), Tensor::of(shape, squares));
}

std::string class_key(std::string_view of, size_t index) { return str("classes/", of, "/", index); }

}  // namespace

Standardizer::Standardizer(const Graph& graph, const std::string& name, const Tensor& data) {
  const auto statistics = in_context(name, statistics_of(data));
  const auto variable = [&](const char* suffix, Tensor std::pair<Tensor, Tensor>::* which) {
    const DType dtype = at_least_f32(graph.default_dtype());
    const Node value = statistics.ok() ? graph.constant(((*statistics).*which).to(dtype))
                                       : Node(statistics.status());
    return graph.variable(name + suffix, value, {.trainable = false});
  };
  mean = variable(".mean", &std::pair<Tensor, Tensor>::first);
  stddev = variable(".stddev", &std::pair<Tensor, Tensor>::second);
}

// Integers, such as pixels, come out in the statistics' dtype, and floats in their own.
Node Standardizer::operator()(const Operand& x) const {
  const Node y = (Operand(cast(x, mean.dtype()), x.source()) - mean) / stddev;
  return is_float(x.dtype()) ? cast(y, x.dtype()) : y;
}

Node Standardizer::inverse(const Operand& y) const {
  return cast(Operand(cast(y, mean.dtype()), y.source()) * stddev + mean, y.dtype());
}

void set_class_names(const Graph& graph, std::string_view of,
                     const std::vector<std::string>& names) {
  const std::scoped_lock lock(graph.state().mutex);
  ByName<std::string>& metadata = graph.state().stored.metadata;
  for (size_t i = 0; i < names.size(); ++i) metadata[class_key(of, i)] = names[i];
  for (size_t i = names.size(); metadata.erase(class_key(of, i)) > 0;) ++i;
}

std::vector<std::string> class_names(const Graph& graph, std::string_view of) {
  const std::scoped_lock lock(graph.state().mutex);
  const ByName<std::string>& metadata = graph.state().stored.metadata;
  std::vector<std::string> names;
  while (metadata.contains(class_key(of, names.size())))
    names.push_back(metadata.at(class_key(of, names.size())));
  return names;
}

}  // namespace lazygrad::nn
