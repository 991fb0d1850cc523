// The parts of t-SNE that are not tensor arithmetic, after van der Maaten (2014).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <thread>

#include "examples/common.h"

// Sums over all pairs of points in the plane, taking a far cell's points as one. With
// w = 1 / (1 + distance^2), a point's row is the sum of w, and of w^2 times its offset in x and y.
class BarnesHut {
 public:
  using Point = std::array<double, 2>;

  BarnesHut(std::span<const Point> points, double theta)
      : points_(points), order_(points.size()), theta_(theta) {
    std::iota(order_.begin(), order_.end(), 0);
    split(0, order_.size());
  }

  // Neighbours walk the tree together, and open a cell if it is near to any of them.
  void sum_into(std::span<std::array<double, 3>> rows, size_t thread, size_t threads) const {
    constexpr size_t kGroup = 8;
    for (size_t first = thread * kGroup; first < order_.size(); first += threads * kGroup) {
      std::array<double, kGroup> x{}, y{}, total{}, push_x{}, push_y{};
      const auto member = [&](size_t i) { return order_[std::min(first + i, order_.size() - 1)]; };
      for (size_t i = 0; i < kGroup; ++i) std::tie(x[i], y[i]) = std::tuple_cat(points_[member(i)]);
      const auto [left, right] = std::ranges::minmax(x);
      const auto [bottom, top] = std::ranges::minmax(y);
      for (size_t at = 0; at < cells_.size();) {
        const auto [centre, count, least_squared, next] = cells_[at];
        const double gap_x = centre[0] - std::clamp(centre[0], left, right),
                     gap_y = centre[1] - std::clamp(centre[1], bottom, top);
        if (gap_x * gap_x + gap_y * gap_y < least_squared) {
          ++at;
          continue;
        }
        for (size_t i = 0; i < kGroup; ++i) {
          const double dx = x[i] - centre[0], dy = y[i] - centre[1],
                       w = 1 / (1 + dx * dx + dy * dy);
          total[i] += count * w;
          push_x[i] += count * w * w * dx;
          push_y[i] += count * w * w * dy;
        }
        at = next;
      }
      // Less the point itself.
      for (size_t i = 0; i < kGroup; ++i) rows[member(i)] = {total[i] - 1, push_x[i], push_y[i]};
    }
  }

 private:
  // Cells are in depth-first order, and `next` skips a cell's own.
  struct Cell {
    Point centre;
    double count, least_squared;
    size_t next;
  };

  void split(size_t begin, size_t end) {
    Point low = points_[order_[begin]], high = low, centre{};
    for (size_t i = begin; i < end; ++i) {
      for (const int axis : {0, 1}) {
        const double x = points_[order_[i]][axis];
        low[axis] = std::min(low[axis], x);
        high[axis] = std::max(high[axis], x);
        centre[axis] += x / static_cast<double>(end - begin);
      }
    }
    const double width = std::max(high[0] - low[0], high[1] - low[1]);
    const size_t self = cells_.size();
    cells_.push_back({centre, static_cast<double>(end - begin), 0, 0});
    const auto halve = [&](size_t from, size_t to, int axis) {
      const auto is_low = [&](size_t i) {
        return points_[i][axis] <= (low[axis] + high[axis]) / 2;
      };
      return static_cast<size_t>(std::partition(&order_[from], order_.data() + to, is_low) -
                                 order_.data());
    };
    const size_t middle = halve(begin, end, 0);
    const std::array cuts = {begin, halve(begin, middle, 1), middle,
                             middle < end ? halve(middle, end, 1) : end, end};
    for (int i = 0; i < 4; ++i) {
      if (cuts[i] == cuts[i + 1] || cuts[i + 1] - cuts[i] == end - begin) continue;
      cells_[self].least_squared = width * width / (theta_ * theta_);
      split(cuts[i], cuts[i + 1]);
    }
    cells_[self].next = cells_.size();
  }

  std::span<const Point> points_;
  std::vector<size_t> order_;
  std::vector<Cell> cells_;
  double theta_;
};

// Takes the points as [n, 2] and theta, and gives the sums as [n, 3].
inline absl::Status barnes_hut_kernel(std::span<const lg::Tensor> xs,
                                      std::span<lg::Tensor> results) {
  const size_t count = xs[0].size() / 2;
  const BarnesHut tree({reinterpret_cast<const BarnesHut::Point*>(xs[0].bytes()), count},
                       xs[1].item<double>());
  const std::span rows(reinterpret_cast<std::array<double, 3>*>(results[0].bytes()), count);
  std::vector<std::jthread> others(std::clamp(std::thread::hardware_concurrency(), 1U, 4U) - 1);
  const size_t threads = others.size() + 1;
  for (size_t i = 1; i < threads; ++i)
    others[i - 1] = std::jthread([&tree, rows, i, threads] { tree.sum_into(rows, i, threads); });
  tree.sum_into(rows, 0, threads);
  return absl::OkStatus();
}

// Takes each point's squared distances as [n, n], and gives the k nearest of them and their
// indices.
inline absl::Status nearest_kernel(std::span<const lg::Tensor> xs, std::span<lg::Tensor> results) {
  const int64_t count = xs[0].shape()[0].size(), k = results[0].shape()[1].size();
  std::vector<std::pair<double, int64_t>> row(count);
  for (int64_t i = 0; i < count; ++i) {
    const std::span<const double> distances = xs[0].data<double>().subspan(i * count, count);
    for (int64_t j = 0; j < count; ++j) row[j] = {i == j ? INFINITY : distances[j], j};
    std::nth_element(row.begin(), row.begin() + k, row.end());
    for (int64_t j = 0; j < k; ++j)
      std::tie(results[0].data<double>()[i * k + j], results[1].data<int64_t>()[i * k + j]) =
          row[j];
  }
  return absl::OkStatus();
}
