#include "lazygrad/nn/fit.h"

#include <cmath>

#include "lazygrad/graph/graph_state.h"
#include "lazygrad/graph/op.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/io/event_log.h"
#include "lazygrad/io/graph_file.h"
#include "lazygrad/nn/batches.h"
#include "lazygrad/nn/data_checks.h"
#include "lazygrad/nn/fit_state.h"
#include "lazygrad/nn/metrics_csv.h"
#include "lazygrad/nn/progress_bar.h"
#include "lazygrad/ops/philox.h"

namespace lazygrad::nn {
namespace {

constexpr char kValidation[] = "validation/";

// Fisher-Yates, on a stream that no node has.
Ints shuffled_rows(int64_t rows, uint64_t seed, int64_t epoch) {
  const RandomStream stream{seed, UINT32_MAX, static_cast<uint64_t>(epoch)};
  Ints order = count_up(0, rows);
  for (int64_t i = rows - 1; i > 0; --i) {
    const PhiloxBlock words = stream.block(static_cast<uint32_t>(i));
    std::swap(order[i], order[(uint64_t{words[1]} << 32 | words[0]) % (i + 1)]);
  }
  return order;
}

absl::StatusOr<std::vector<double>> means_over(Batches& batches) {
  std::vector<double> means(batches.scalar_outputs().size()), values;
  for (int64_t batch = 0; batch < batches.count(); ++batch) {
    LG_RETURN_IF_ERROR(
        in_context(str("rows from ", batches.first_row(batch)), batches.run(batch, {}, values)));
    const auto rows = static_cast<double>(batches.first_row(batch + 1) - batches.first_row(batch));
    for (size_t i = 0; i < means.size(); ++i) means[i] += values[i] * rows;
  }
  for (double& mean : means) mean /= static_cast<double>(batches.rows());
  return means;
}

class Training {
 public:
  Training(Session& session, const FitOptions& options, Team& team, Batches train,
           std::optional<Batches> test)
      : session_(session),
        options_(options),
        team_(team),
        train_(std::move(train)),
        test_(std::move(test)) {}

  absl::StatusOr<Tensors> run() {
    LG_RETURN_IF_ERROR(prepare());
    const absl::Status status = run_epochs();
    session_.set_metadata(FitState::kMetadataKey, state_.to_text());
    LG_RETURN_IF_ERROR(status);
    return state_.metrics();
  }

 private:
  // Everything that can be refused is, before the first step.
  absl::Status prepare() {
    FitState fresh{.epochs = options_.epochs,
                   .rows = train_.rows(),
                   .batch_size = options_.batch_size,
                   .batches = train_.count(),
                   .names = train_.scalar_outputs()};
    fresh.sums.resize(fresh.names.size());
    if (test_) {
      for (const std::string& name : test_->scalar_outputs())
        fresh.names.push_back(kValidation + name);
    }
    state_ = FitState::from_text(session_.metadata(FitState::kMetadataKey));
    const auto identity = [](const FitState& s) {
      return std::tuple(s.epochs, s.rows, s.batch_size, s.batches, s.sums.size());
    };
    if (identity(state_) != identity(fresh)) {
      fresh.earlier_epochs = state_.earlier_epochs + state_.epoch();
      state_ = fresh;
    } else if (state_.names != fresh.names) {
      return invalid("the run that was cut short has the metrics ", state_.metrics().names(),
                     "; finish it with the same validation, or ask for another number of epochs");
    }
    if (options_.patience) {
      const std::string name =
          !options_.monitor.empty() ? options_.monitor : str(test_ ? kValidation : "", "loss");
      monitored_ = std::find(fresh.names.begin(), fresh.names.end(), name) - fresh.names.begin();
      if (monitored_ == fresh.names.size())
        return invalid("patience needs the metric '", name,
                       "'; there are: ", fresh.metrics().names());
    }
    if (!options_.checkpoint.empty())
      LG_RETURN_IF_ERROR(check_can_save(session_.graph(), options_.checkpoint));
    if (!options_.tensorboard.empty()) {
      LG_ASSIGN_OR_RETURN(events_, EventLog::create(options_.tensorboard));
    }
    if (!options_.metrics_csv.empty()) {
      LG_ASSIGN_OR_RETURN(csv_, MetricsCsv::create(options_.metrics_csv, state_));
    }
    if (team_.size() == 1) return absl::OkStatus();
    return team_.start(session_,
                       str(state_.to_text(), options_.shuffle, options_.patience.value_or(-1),
                           monitored_, train_.fingerprint(), test_ ? test_->fingerprint() : ""));
  }

  absl::Status run_epochs() {
    ProgressBar bar(options_.progress, state_);
    if (team_.size() > 1) bar.say(str("training on ", team_.size(), " ranks"));
    while (state_.epoch() < state_.epochs) {
      LG_RETURN_IF_ERROR(train_epoch(bar));
      std::vector<double> means = state_.sums;
      for (double& mean : means) mean /= static_cast<double>(state_.rows);
      if (test_) {
        LG_ASSIGN_OR_RETURN(const std::vector<double> scores,
                            in_context("validation", means_over(*test_)));
        means.insert(means.end(), scores.begin(), scores.end());
      }
      state_.history.push_back(std::move(means));
      state_.next_batch = 0;
      std::fill(state_.sums.begin(), state_.sums.end(), 0);
      bar.after_epoch();
      if (state_.epoch() == state_.epochs || is_out_of_patience()) state_.epochs = 0;
      const Tensors metrics = state_.metrics_of(state_.epoch() - 1);
      LG_RETURN_IF_ERROR(save());
      const int64_t epoch = state_.earlier_epochs + state_.epoch();
      if (csv_) LG_RETURN_IF_ERROR(csv_->add(epoch, metrics));
      if (events_) LG_RETURN_IF_ERROR(events_->add(epoch, metrics));
      LG_ASSIGN_OR_RETURN(
          const bool stops,
          team_.any(options_.on_epoch &&
                    !options_.on_epoch(static_cast<int>(state_.epoch()) - 1, metrics)));
      if (stops) break;
    }
    return absl::OkStatus();
  }

  absl::Status train_epoch(ProgressBar& bar) {
    const int64_t epoch = state_.earlier_epochs + state_.epoch();
    const Ints order =
        options_.shuffle ? shuffled_rows(state_.rows, session_.graph().seed(), epoch) : Ints();
    std::vector<double> values;
    while (state_.next_batch < state_.batches) {
      const int64_t batch = state_.next_batch, step = state_.epoch() * state_.batches + batch + 1;
      const auto place = [&] {
        return str("step ", step, " (epoch ", state_.epoch() + 1, ", batch ", batch + 1, ")");
      };
      LG_ASSIGN_OR_RETURN(const bool is_interrupted,
                          team_.any(options_.interrupt != nullptr && *options_.interrupt));
      if (is_interrupted) {
        LG_RETURN_IF_ERROR(save());
        return absl::CancelledError(str("interrupted before ", place()));
      }
      if (const absl::Status status = train_.run(batch, order, values); !status.ok()) {
        return in_context(place(), with_data_row(status, batch, order));
      }
      const int64_t rows_done = train_.first_row(batch + 1);
      for (size_t i = 0; i < values.size(); ++i) {
        const bool is_loss =
            state_.names[i].find("loss") != std::string::npos || values.size() == 1;
        if (is_loss && !std::isfinite(values[i])) {
          return absl::AbortedError(str(
              place(), ": '", state_.names[i], "' is ", std::isnan(values[i]) ? "NaN" : "infinite",
              "; lower the learning rate, or find the cause with check_finite (--check-finite)"));
        }
        state_.sums[i] += values[i] * static_cast<double>(rows_done - train_.first_row(batch));
      }
      ++state_.next_batch;
      bar.after_step(rows_done);
      if (options_.checkpoint_steps > 0 && step % options_.checkpoint_steps == 0)
        LG_RETURN_IF_ERROR(save());
    }
    return absl::OkStatus();
  }

  // An error counts rows within its shuffled batch, which tells the user nothing.
  absl::Status with_data_row(const absl::Status& status, int64_t batch, const Ints& order) const {
    const std::string message(status.message());
    const size_t at = message.rfind(" at [");
    const auto [first, end] = team_.own_rows(train_.first_row(batch), train_.first_row(batch + 1));
    if (at == std::string::npos) return status;
    // With other axes than any of the data has, the first need not count rows.
    const int64_t rank =
        1 + std::ranges::count(message.substr(at, message.find(']', at) - at), ',');
    const auto has_rank = [&](const auto& column) { return column.second.shape().rank() == rank; };
    const int64_t row = first + std::atoll(&message[at + 5]);
    if (row >= end || std::none_of(train_.data().begin(), train_.data().end(), has_rank))
      return status;
    return {status.code(),
            str(message, " (row ", order.empty() ? row : order[row], " of the data)")};
  }

  bool is_out_of_patience() const {
    if (!options_.patience) return false;
    const double sign = state_.names[monitored_].find("accuracy") != std::string::npos ? -1 : 1;
    const auto is_better = [&](const auto& a, const auto& b) {
      return sign * a[monitored_] < sign * b[monitored_];
    };
    const auto since_best =
        state_.history.end() -
        std::min_element(state_.history.begin(), state_.history.end(), is_better) - 1;
    return since_best >= std::max(*options_.patience, 1);
  }

  absl::Status save() {
    if (options_.checkpoint.empty()) return absl::OkStatus();
    session_.set_metadata(FitState::kMetadataKey, state_.to_text());
    LG_ASSIGN_OR_RETURN(const Graph snapshot, session_.snapshot());
    // The last step may have spoiled the weights, with no loss computed from them yet.
    for (const StoredVariable& variable : snapshot.state().contents().variables) {
      if (variable.trainable && !is_all_finite(variable.initial.node->get<Tensor>("value"))) {
        return absl::AbortedError(
            str("step ", state_.epoch() * state_.batches + state_.next_batch, ": variable '",
                variable.value.node->get<std::string>("name"),
                "' holds a NaN or an infinity, so the checkpoint is left as it was"));
      }
    }
    return save_graph(snapshot, options_.checkpoint);
  }

  Session& session_;
  const FitOptions& options_;
  Team& team_;
  Batches train_;
  std::optional<Batches> test_;
  FitState state_;
  size_t monitored_ = 0;
  std::optional<MetricsCsv> csv_;
  std::optional<EventLog> events_;
};

absl::StatusOr<Tensors> fit_in(Team& team, Session& session, const Tensors& data,
                               const FitOptions& options) {
  if (options.epochs < 0) return invalid("epochs must not be negative");
  LG_ASSIGN_OR_RETURN(Batches train,
                      Batches::create(session, "train", data, options.batch_size, team));
  std::optional<Batches> test;
  if (!options.validation.empty()) {
    LG_ASSIGN_OR_RETURN(
        test, in_context("validation", Batches::create(session, "test", options.validation,
                                                       options.batch_size, team)));
  }
  return Training(session, options, team, std::move(train), std::move(test)).run();
}

absl::StatusOr<Tensors> fit_unnamed(Session& session, const Tensors& data, FitOptions options) {
  LG_ASSIGN_OR_RETURN(Team team, options.alone ? Team() : Team::gather());
  if (team.rank() > 0) {
    options.checkpoint = options.metrics_csv = options.tensorboard = "";
    options.progress = Progress::never;
  }
  absl::StatusOr<Tensors> metrics = fit_in(team, session, data, options);
  LG_RETURN_IF_ERROR(team.finish(metrics.status()));
  return metrics;
}

}  // namespace

absl::StatusOr<Tensors> fit(Session& session, const Tensors& data, const FitOptions& options) {
  return in_context("fit", fit_unnamed(session, data, options));
}

absl::StatusOr<Tensors> evaluate(Session& session, const Tensors& data, std::string_view entry,
                                 int64_t batch_size) {
  Team alone;
  LG_ASSIGN_OR_RETURN(Batches batches, Batches::create(session, entry, data, batch_size, alone));
  LG_ASSIGN_OR_RETURN(const std::vector<double> means, means_over(batches));
  Tensors metrics;
  for (size_t i = 0; i < means.size(); ++i)
    metrics.set(batches.scalar_outputs()[i], Tensor::scalar(means[i]));
  return metrics;
}

}  // namespace lazygrad::nn
