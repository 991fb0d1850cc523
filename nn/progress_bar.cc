#include "lazygrad/nn/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "absl/strings/str_format.h"

namespace lazygrad::nn {
namespace {

constexpr char kClearLine[] = "\r\x1b[K";
constexpr int kBarWidth = 20;
constexpr std::chrono::milliseconds kRedraw(100);

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar(Progress progress, const FitState& state)
    : state_(state),
      draws_bar_(progress != Progress::never && isatty(STDERR_FILENO) != 0),
      prints_lines_(draws_bar_ || progress == Progress::always),
      epochs_(state.epochs),
      rows_at_start_(state.epoch() * state.rows + state.next_batch * state.rows / state.batches) {}

ProgressBar::~ProgressBar() {
  if (draws_bar_) std::fputs(kClearLine, stderr);
}

double ProgressBar::rows_per_second(int64_t rows_done) const {
  return static_cast<double>(state_.epoch() * state_.rows + rows_done - rows_at_start_) /
         std::chrono::duration<double>(Clock::now() - start_).count();
}

void ProgressBar::after_step(int64_t rows_done) {
  if (!draws_bar_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + kRedraw;
  const int64_t filled = kBarWidth * rows_done / state_.rows;
  std::string line =
      absl::StrFormat("epoch %d/%d [%s%s]", state_.epoch() + 1, epochs_, std::string(filled, '='),
                      std::string(kBarWidth - filled, ' '));
  if (!state_.sums.empty())
    absl::StrAppendFormat(&line, " %s %.4g", state_.names[0],
                          state_.sums[0] / static_cast<double>(rows_done));
  const double rate = std::max(rows_per_second(rows_done), 1e-3);
  const auto left = static_cast<int64_t>(
      static_cast<double>((epochs_ - state_.epoch()) * state_.rows - rows_done) / rate);
  absl::StrAppendFormat(&line, "  %.0f rows/s  %d:%02d left", rate, left / 60, left % 60);
  absl::FPrintF(stderr, "%s%s", kClearLine, line.substr(0, terminal_width() - 1));
}

void ProgressBar::say(const std::string& line) const {
  if (prints_lines_) absl::FPrintF(stderr, "%s\n", line);
}

void ProgressBar::after_epoch() {
  if (!prints_lines_) return;
  std::string line =
      absl::StrFormat("%sepoch %d/%d", draws_bar_ ? kClearLine : "", state_.epoch(), epochs_);
  for (size_t i = 0; i < state_.names.size(); ++i)
    absl::StrAppendFormat(&line, "  %s %.4g", state_.names[i], state_.history.back()[i]);
  absl::FPrintF(stderr, "%s  %.0f rows/s\n", line, rows_per_second(0));
}

}  // namespace lazygrad::nn
