// Shows on standard error how training is going.
#pragma once

#include <chrono>

#include "lazygrad/nn/fit.h"
#include "lazygrad/nn/fit_state.h"

namespace lazygrad::nn {

class ProgressBar {
 public:
  ProgressBar(Progress progress, const FitState& state);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void say(const std::string& line) const;
  void after_step(int64_t rows_done);  // In this epoch.
  void after_epoch();

 private:
  using Clock = std::chrono::steady_clock;
  double rows_per_second(int64_t rows_done) const;

  const FitState& state_;
  const bool draws_bar_, prints_lines_;
  const int64_t epochs_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_;
  int64_t rows_at_start_;
};

}  // namespace lazygrad::nn
