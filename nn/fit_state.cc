#include "lazygrad/nn/fit_state.h"

#include <bit>
#include <iomanip>

#include "lazygrad/graph/status.h"

namespace lazygrad::nn {
namespace {

// Reals go as their bits, so that a resumed run reports the very same means.
void write_reals(std::ostream& out, const std::vector<double>& values) {
  for (const double value : values) out << ' ' << std::bit_cast<uint64_t>(value);
}

std::vector<double> read_reals(std::istream& in, size_t count) {
  std::vector<double> values;
  for (uint64_t bits = 0; values.size() < count && in >> bits;)
    values.push_back(std::bit_cast<double>(bits));
  return values;
}

}  // namespace

Tensors FitState::metrics_of(int64_t epoch) const {
  Tensors values;
  for (size_t i = 0; i < names.size(); ++i) values.set(names[i], Tensor::scalar(history[epoch][i]));
  return values;
}

Tensors FitState::metrics() const {
  Tensors values;
  for (size_t i = 0; i < names.size(); ++i) {
    std::vector<double> column;
    column.reserve(history.size());
    for (const std::vector<double>& row : history) column.push_back(row[i]);
    values.set(names[i], Tensor::of({epoch()}, column));
  }
  return values;
}

std::string FitState::to_text() const {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  if (epochs == 0) return str(earlier_epochs + epoch());
  out << earlier_epochs << ' ' << epochs << ' ' << rows << ' ' << batch_size << ' ' << batches
      << ' ' << next_batch << ' ' << names.size() << ' ' << sums.size() << ' ' << history.size();
  for (const std::string& name : names) out << ' ' << std::quoted(name);
  write_reals(out, sums);
  for (const std::vector<double>& row : history) write_reals(out, row);
  return std::move(out).str();
}

FitState FitState::from_text(const std::string& text) {
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  FitState state;
  size_t names = 0, sums = 0, epochs = 0;
  in >> state.earlier_epochs >> state.epochs >> state.rows >> state.batch_size >> state.batches >>
      state.next_batch >> names >> sums >> epochs;
  while (in && state.names.size() < names) in >> std::quoted(state.names.emplace_back());
  state.sums = read_reals(in, sums);
  while (in && state.history.size() < std::min<size_t>(epochs, INT32_MAX))
    state.history.push_back(read_reals(in, names));
  return in && state.next_batch >= 0 ? state : FitState{.earlier_epochs = state.earlier_epochs};
}

}  // namespace lazygrad::nn
