#include "lazygrad/nn/batches.h"

#include <cstring>

#include "lazygrad/graph/build.h"
#include "lazygrad/graph/walk.h"
#include "lazygrad/nn/data_checks.h"
#include "lazygrad/runtime/feeds.h"

namespace lazygrad::nn {

absl::StatusOr<Batches> Batches::create(Session& session, std::string_view entry,
                                        const Tensors& data, int64_t batch_size, Team& team) {
  if (batch_size < 1) return invalid("batch_size must be at least 1, not ", batch_size);
  const Graph graph = session.graph();
  LG_ASSIGN_OR_RETURN(const auto stored, graph.state().find_entry(entry));
  Batches batches(session, entry, team);
  std::optional<int64_t> fixed_size;
  for (const NodePtr& input : inputs_of(*stored)) {
    const std::string& name = input->get<std::string>("name");
    const std::string context = str("data '", name, "'");
    LG_ASSIGN_OR_RETURN(const Tensor column,
                        in_context(context, shaped_for({graph, {input}}, data[name])));
    LG_RETURN_IF_ERROR(in_context(context, check_has_no_nan(column)));
    batches.data_.set(name, column);
    batches.dtypes_.push_back(input->dtype());
    if (column.shape().rank() == 0) continue;
    if (batches.rows_ >= 0 && column.shape()[0] != batches.rows_) {
      return invalid(context, " has ", column.shape()[0], " rows, and the data before it ",
                     batches.rows_);
    }
    batches.rows_ = column.shape()[0].size();
    if (input->shape()[0].is_known()) fixed_size = input->shape()[0].size();
  }
  if (batches.rows_ <= 0) return invalid("entry '", entry, "' gets no rows of data");
  if (fixed_size && (*fixed_size == 0 || batches.rows_ % *fixed_size != 0)) {
    return invalid("the inputs take exactly ", *fixed_size, " rows, which does not divide ",
                   batches.rows_, "; give their first axis a name, such as \"batch\"");
  }
  if (fixed_size && team.size() > 1) {
    return invalid(
        "the inputs take exactly ", *fixed_size,
        " rows, so ranks cannot share a batch; give their first axis a name, such as \"batch\"");
  }
  batches.batch_size_ = std::min(fixed_size.value_or(batch_size), batches.rows_);
  // A lone last row joins the batch before it, since batch norm cannot train on one.
  batches.count_ =
      batches.rows_ / batches.batch_size_ + (batches.rows_ % batches.batch_size_ > 1 ? 1 : 0);
  for (const auto& [name, value] : stored->outputs) {
    if (value.shape().rank() == 0) batches.scalars_.push_back(name);
  }
  LG_RETURN_IF_ERROR(batches.bound_for(batches.first_row(1)).status());
  return batches;
}

absl::StatusOr<Batches::Bound*> Batches::bound_for(int64_t whole_rows) {
  if (const auto found = bound_.find(whole_rows); found != bound_.end()) return &found->second;
  const auto [first, end] = team_->own_rows(0, whole_rows);
  const int64_t size = end - first;
  Tensors feeds, unconverted;
  for (auto dtype = dtypes_.begin(); const auto& [name, column] : data_) {
    unconverted.set(name,
                    column.shape().rank() == 0
                        ? column
                        : Tensor::uninitialized(column.shape().with(0, size), column.dtype()));
    const Tensor& given = unconverted[name];
    feeds.set(name, given.dtype() == *dtype ? given : Tensor::uninitialized(given.shape(), *dtype));
    LG_RETURN_IF_ERROR(given.status());
    ++dtype;
  }
  LG_ASSIGN_OR_RETURN(BoundEntry entry, session_->bind(entry_, feeds, team_->share_of(whole_rows)));
  return &bound_.emplace(whole_rows, Bound{feeds, unconverted, std::move(entry)}).first->second;
}

std::string Batches::fingerprint() const {
  constexpr int64_t kSampleBytes = 1 << 16;
  std::string text = str(rows_, " ", batch_size_, " ", session_->graph().seed());
  const auto add = [&](const Tensor& values) {
    text.append(reinterpret_cast<const char*>(values.bytes()),
                std::min(values.byte_size(), kSampleBytes));
  };
  for (const auto& [name, column] : data_) add(column);
  for (const NodePtr& node :
       topological_order((*session_->graph().state().find_entry(entry_))->roots())) {
    text += str(node->op->name, node->results[0]);
    for (const Attribute& attribute : node->attributes) {
      if (const auto* real = std::get_if<double>(&attribute)) text += str(*real);
      if (const auto* values = std::get_if<Tensor>(&attribute)) add(*values);
    }
  }
  return text;
}

absl::Status Batches::run(int64_t batch, const Ints& order, std::vector<double>& values) {
  const auto [first, end] = team_->own_rows(first_row(batch), first_row(batch + 1));
  const int64_t size = end - first;
  LG_ASSIGN_OR_RETURN(Bound* const bound, bound_for(first_row(batch + 1) - first_row(batch)));
  for (size_t i = 0; i < data_.size(); ++i) {
    const Tensor &column = data_.begin()[i].second,
                 &gathered = bound->unconverted.begin()[i].second;
    const Tensor& feed = bound->feeds.begin()[i].second;
    const int64_t bytes = column.byte_size() / rows_;
    for (int64_t row = 0; row < size && column.shape().rank() > 0; ++row) {
      std::memcpy(gathered.bytes() + row * bytes,
                  column.bytes() + (order.empty() ? first + row : order[first + row]) * bytes,
                  bytes);
    }
    if (feed.dtype() != gathered.dtype()) gathered.copy_to(feed.bytes(), feed.dtype());
  }
  LG_RETURN_IF_ERROR(bound->entry.run());
  values.clear();
  for (const std::string& name : scalars_)
    values.push_back(bound->entry.outputs()[name].item<double>());
  return team_->any(false).status();  // A check may have failed after the last exchange.
}

}  // namespace lazygrad::nn
