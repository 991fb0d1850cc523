// Nocedal and Wright, "Numerical Optimization": algorithms 7.4, 3.5 and 3.6, with PyTorch's
// constants.
#include "lazygrad/nn/lbfgs.h"

#include <Eigen/Core>
#include <deque>

#include "lazygrad/autodiff/transforms.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/nn/optimizers.h"
#include "lazygrad/ops/ops.h"

namespace lazygrad::nn {
namespace {

using Vector = Eigen::VectorXd;

constexpr double kDecrease = 1e-4, kCurvature = 0.9;
constexpr int kMaxTrials = 25;

// A point along the search direction.
struct Trial {
  double step = 0, loss = 0, slope = 0;
  Vector gradient = {};
};

Node as_one_vector(const Nodes& parts) {
  Nodes flat;
  for (const Node& part : parts) flat.push_back(cast(flatten(part), DType::f64));
  return concat(flat, 0);
}

Vector to_vector(const Tensor& tensor) {
  return Eigen::Map<const Vector>(tensor.data<double>().data(), tensor.size());
}

// Where the cubic through two trials is least, within bounds.
double interpolate(const Trial& a, const Trial& b, double low, double high) {
  const Trial &left = a.step <= b.step ? a : b, &right = a.step <= b.step ? b : a;
  const double d1 =
      left.slope + right.slope - 3 * (left.loss - right.loss) / (left.step - right.step);
  const double d2 = std::sqrt(d1 * d1 - left.slope * right.slope);
  const double least = right.step - (right.step - left.step) * (right.slope + d2 - d1) /
                                        (right.slope - left.slope + 2 * d2);
  return std::isnan(least) ? (low + high) / 2 : std::min(std::max(least, low), high);
}

class Search {
 public:
  Search(Session& session, const Node& loss, Nodes variables, const Tensors& feeds,
         const LbfgsOptions& options)
      : session_(session), feeds_(feeds), options_(options), variables_(std::move(variables)) {
    Nodes parts = gradients(loss, variables_);
    parts.push_back(loss);
    objective_ = as_one_vector(parts);
  }

  absl::Status move_to(const Vector& point) {
    Tensors values;
    for (const double* next = point.data(); const Node& variable : variables_) {
      values.set(variable.name(), Tensor::view(variable.shape(), next));
      next += variable.shape().count().size();
    }
    return session_.set_variables(values);
  }

  absl::StatusOr<LbfgsResult> minimize(Vector point) {
    LG_ASSIGN_OR_RETURN(Trial here, evaluate(point, Vector::Zero(point.size()), 0));
    if (!std::isfinite(here.loss) || !here.gradient.allFinite())
      return invalid("the loss or its gradient is not finite");
    while (result_.iterations < options_.iterations &&
           here.gradient.lpNorm<Eigen::Infinity>() > options_.gradient_tolerance) {
      const Vector direction = descent(here.gradient);
      here.step = 0;
      here.slope = here.gradient.dot(direction);
      if (here.slope > -options_.change_tolerance) break;
      const double first_step =
          result_.iterations++ == 0 ? std::min(1.0, 1 / here.gradient.lpNorm<1>()) : 1;
      LG_ASSIGN_OR_RETURN(Trial next, line_search(point, direction, here, first_step));
      const Vector move = direction * next.step;
      point += move;
      remember(move, next.gradient - here.gradient);
      const double change =
          std::min(move.lpNorm<Eigen::Infinity>(), std::abs(next.loss - here.loss));
      here = std::move(next);
      if (change <= options_.change_tolerance) break;
    }
    LG_RETURN_IF_ERROR(move_to(point));
    result_.loss = here.loss;
    return result_;
  }

 private:
  struct Pair {
    Vector move, change;
    double inverse_curvature;
  };

  absl::StatusOr<Trial> evaluate(const Vector& point, const Vector& direction, double step) {
    ++result_.evaluations;
    LG_RETURN_IF_ERROR(move_to(point + direction * step));
    LG_ASSIGN_OR_RETURN(const Tensor found, session_.eval(objective_, feeds_, Mode::inference));
    const Vector all = to_vector(found);
    Trial trial{.step = step, .loss = all[point.size()], .gradient = all.head(point.size())};
    trial.slope = trial.gradient.dot(direction);
    if (!all.allFinite()) trial.loss = INFINITY;  // Then the search backs away from it.
    return trial;
  }

  void remember(const Vector& move, const Vector& change) {
    if (const double curvature = move.dot(change); curvature > 1e-10)
      history_.push_back({move, change, 1 / curvature});
    if (std::ssize(history_) > options_.history) history_.pop_front();
  }

  Vector descent(const Vector& gradient) const {
    Vector direction = -gradient;
    std::vector<double> shares(history_.size());
    for (size_t i = history_.size(); i-- > 0;) {
      shares[i] = history_[i].move.dot(direction) * history_[i].inverse_curvature;
      direction -= history_[i].change * shares[i];
    }
    if (!history_.empty())
      direction /= history_.back().inverse_curvature * history_.back().change.squaredNorm();
    for (size_t i = 0; i < history_.size(); ++i) {
      direction += history_[i].move *
                   (shares[i] - history_[i].change.dot(direction) * history_[i].inverse_curvature);
    }
    return direction;
  }

  // `best` is the lowest trial that decreased enough. Once there is a `beyond`, a step that meets
  // both conditions lies between the two.
  absl::StatusOr<Trial> line_search(const Vector& point, const Vector& direction,
                                    const Trial& start, double step) {
    Trial best = start;
    std::optional<Trial> beyond;
    bool was_near_end = false;
    for (int count = 0; count <= kMaxTrials; ++count) {
      LG_ASSIGN_OR_RETURN(Trial trial, evaluate(point, direction, step));
      if (trial.loss > start.loss + kDecrease * step * start.slope ||
          (count > 0 && trial.loss >= best.loss)) {
        beyond = std::move(trial);
      } else if (std::abs(trial.slope) <= -kCurvature * start.slope) {
        return trial;
      } else {
        if (trial.slope * (beyond ? beyond->step - best.step : 1) >= 0) beyond = best;
        if (!beyond) step = interpolate(best, trial, step + 0.01 * (step - best.step), step * 10);
        best = std::move(trial);
      }
      if (!beyond) continue;
      const double low = std::min(best.step, beyond->step),
                   high = std::max(best.step, beyond->step), margin = 0.1 * (high - low);
      if ((high - low) * direction.lpNorm<Eigen::Infinity>() < options_.change_tolerance) break;
      step = interpolate(best, *beyond, low, high);
      // A step close to an end is allowed once; the next is moved away from it.
      const bool is_near_end = std::min(high - step, step - low) < margin;
      const bool is_moved = is_near_end && (was_near_end || step <= low || step >= high);
      if (is_moved) step = std::clamp(step, low + margin, high - margin);
      was_near_end = is_near_end && !is_moved;
    }
    return best;
  }

  Session& session_;
  const Tensors& feeds_;
  const LbfgsOptions& options_;
  Nodes variables_;
  Node objective_;
  std::deque<Pair> history_;
  LbfgsResult result_;
};

}  // namespace

absl::StatusOr<LbfgsResult> lbfgs(Session& session, const Node& loss, const Tensors& feeds,
                                  const LbfgsOptions& options) {
  LG_RETURN_IF_ERROR(loss.status());
  const Nodes variables =
      options.variables.empty() ? trainable_variables_of(loss) : options.variables;
  if (variables.empty()) return invalid("lbfgs: the loss depends on no trainable variable");
  if (options.history < 1) return invalid("lbfgs: history must be at least 1");
  LG_ASSIGN_OR_RETURN(const Tensor start, session.eval(as_one_vector(variables)));
  Search search(session, loss, variables, feeds, options);
  absl::StatusOr<LbfgsResult> result = search.minimize(to_vector(start));
  if (!result.ok()) search.move_to(to_vector(start)).IgnoreError();
  return in_context("lbfgs", std::move(result));
}

}  // namespace lazygrad::nn
