#include "lazygrad/nn/metrics_csv.h"

#include <cmath>

#include "lazygrad/graph/build.h"
#include "lazygrad/io/formats.h"

namespace lazygrad::nn {
namespace {

Tensors earlier_rows(const std::filesystem::path& path, int64_t epochs) {
  const Tensors columns = epochs > 0 ? load_table(path).value_or(Table()).columns : Tensors();
  if (!columns.contains("epoch")) return {{"epoch", Tensor::zeros({0})}};
  const int64_t rows = std::ranges::count_if(columns["epoch"].to_vector<int64_t>(),
                                             [&](int64_t epoch) { return epoch <= epochs; });
  Tensors earlier;
  for (const auto& [name, column] : columns) earlier.set(name, column.rows(0, rows));
  return earlier;
}

std::vector<double> values_or_gaps(const Tensors& columns, const std::string& name, int64_t rows) {
  return columns.contains(name) ? columns[name].to_vector<double>()
                                : std::vector<double>(rows, NAN);
}

}  // namespace

absl::StatusOr<MetricsCsv> MetricsCsv::create(const std::filesystem::path& path,
                                              const FitState& state) {
  const Tensors earlier = earlier_rows(path, state.earlier_epochs), current = state.metrics();
  const int64_t first = state.earlier_epochs + 1;
  const Ints epochs =
      joined(earlier["epoch"].to_vector<int64_t>(), count_up(first, first + state.epoch()));
  Table table{{{"epoch", Tensor::of({epochs.size()}, epochs)}}};
  MetricsCsv csv;
  csv.path_ = path;
  for (const Tensors& part : {earlier, current}) {
    for (const auto& [name, unused] : part) {
      if (table.columns.contains(name)) continue;
      csv.names_.push_back(name);
      table.columns.set(
          name,
          Tensor::of({epochs.size()}, joined(values_or_gaps(earlier, name, earlier["epoch"].size()),
                                             values_or_gaps(current, name, state.epoch()))));
    }
  }
  LG_RETURN_IF_ERROR(save_table(table, path));
  return csv;
}

absl::Status MetricsCsv::add(int64_t epoch, const Tensors& metrics) const {
  Table row{{{"epoch", Tensor::of<int64_t>({1}, {epoch})}}};
  for (const std::string& name : names_)
    row.columns.set(name, Tensor::of({1}, values_or_gaps(metrics, name, 1)));
  return append_table(row, path_);
}

}  // namespace lazygrad::nn
