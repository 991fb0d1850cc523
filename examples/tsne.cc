// Barnes-Hut t-SNE of the rows of a text matrix, drawn as an SVG. The tree is a user's kernel.
#include <fstream>

#include "absl/strings/str_format.h"
#include "examples/barnes_hut.h"

ABSL_FLAG(std::string, data, "",
          "A matrix as numpy.savetxt writes it; by default, 2,500 Fashion-MNIST images");
ABSL_FLAG(std::string, labels, "", "A number for each row, which picks its colour");
ABSL_FLAG(double, perplexity, 30, "About how many neighbours each point has");
ABSL_FLAG(double, theta, 0.5, "0 is exact; more is faster and coarser");
ABSL_FLAG(double, learning_rate, 50, "The step size");
ABSL_FLAG(int, iterations, 1000, "Steps in all");
ABSL_FLAG(int, exaggeration_end, 250, "Steps with the attraction 12 times as strong");
ABSL_FLAG(int, seed, 0, "For the starting points");
ABSL_FLAG(std::string, output, "tsne.svg", "The picture, or a tensor file for the points");
ABSL_FLAG(bool, check, false, "Also print how far the gradient is from that of the exact loss");

namespace {

lg::Tensor load_or_default(const std::string& path, const std::string& part) {
  if (!path.empty()) return or_exit(lg::load_tensor(path));
  return or_exit(lg::load_tensor("/usr/share/datasets/fashion-mnist/t10k-" + part + "-ubyte.gz"))
      .rows(0, 2500);
}

// Bisects each row's Gaussian width until its distribution has that perplexity.
lg::Node affinities(const lg::Node& squared_distances, double perplexity) {
  const lg::Node scaled =
      squared_distances / (lg::reduce_mean(squared_distances, 1, {.keep_dims = true}) + 1e-300);
  const auto halve = [&](const lg::Nodes& log_precision, const lg::Nodes& change) {
    const lg::Node log_p = lg::log_softmax(-scaled * lg::exp(log_precision[0]));
    const lg::Node entropy = -lg::reduce_sum(lg::exp(log_p) * log_p, 1, {.keep_dims = true});
    return lg::Scanned{{log_precision[0] + lg::sign(entropy - std::log(perplexity)) * change[0]},
                       {}};
  };
  const lg::Graph g = scaled.graph();
  const lg::Node found = lg::scan(halve, {lg::zeros(g, {scaled.shape()[0], 1})},
                                  {lg::pow(0.5, lg::linspace(g, -4, 20, 25))})
                             .carry[0];
  return lg::softmax(-scaled * lg::exp(found)) / scaled.shape()[0];
}

// log of the sum of 1 / (1 + distance^2) over all pairs, with its gradient from the same kernel.
lg::Node repulsion(const lg::Node& points, double theta) {
  const lg::Node sums = lg::call("barnes_hut", {points, lg::full(points.graph(), {}, theta)},
                                 {{lg::DType::f64, {points.shape()[0], 3}}})[0];
  const lg::Node total = lg::reduce_sum(lg::select(sums, 1, 0));
  return lg::custom_gradient(lg::log(total), {points}, [&](const lg::Node& cotangent) {
    return lg::Nodes{lg::slice(sums, 1, 1, 3) * (-4 * cotangent / total)};
  });
}

lg::Node exact_repulsion(const lg::Node& points) {
  const lg::Node squared = lg::reduce_sum(lg::square(lg::unsqueeze(points, 1) - points), -1);
  return lg::log(lg::reduce_sum(1 / (1 + squared)) - points.shape()[0]);
}

absl::Status write_svg(const std::string& path, const lg::Tensor& points,
                       const std::vector<int64_t>& labels) {
  const std::span<const double> xy = points.data<double>();
  const double scale = 390 / std::max(std::ranges::max(xy), -std::ranges::min(xy));
  std::ofstream svg(path);
  svg << R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="-400 -400 800 800" style="background:white">)"
      << '\n';
  for (size_t i = 0; i < xy.size() / 2; ++i) {
    svg << absl::StrFormat("<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=\"hsl(%d,70%%,45%%)\"/>\n",
                           xy[2 * i] * scale, xy[2 * i + 1] * scale,
                           i < labels.size() ? labels[i] * 108 % 360 : 220);
  }
  return svg << "</svg>" << std::flush ? absl::OkStatus()
                                       : absl::UnavailableError("cannot write " + path);
}

}  // namespace

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const std::string data = absl::GetFlag(FLAGS_data), labels = absl::GetFlag(FLAGS_labels),
                    output = absl::GetFlag(FLAGS_output);
  const lg::Graph g(
      {.default_dtype = lg::DType::f64, .seed = static_cast<uint64_t>(absl::GetFlag(FLAGS_seed))});
  const lg::Node rows =
      lg::flatten(g.constant(load_or_default(data, "images-idx3").to(lg::DType::f64)), 1);
  const double perplexity = absl::GetFlag(FLAGS_perplexity);
  const int64_t n = rows.shape()[0].size(),
                k = std::min(n - 1, static_cast<int64_t>(3 * perplexity) + 1);
  if (!(perplexity >= 1 && perplexity < static_cast<double>(n - 1)))
    or_exit(absl::InvalidArgumentError("--perplexity must be from 1 to the number of rows"));

  const lg::Node lengths = lg::reduce_sum(lg::square(rows), 1);
  const lg::Nodes nearest =
      lg::call("nearest", {lg::unsqueeze(lengths, 1) + lengths - 2 * lg::linear(rows, rows)},
               {{lg::DType::f64, {n, k}}, {lg::DType::i64, {n, k}}});
  const lg::Node p = g.variable("p", affinities(nearest[0], perplexity)),
                 neighbours = g.variable("neighbours", nearest[1]);

  // The KL divergence, up to a constant. With x and y on the first axis, the inner one is long.
  const lg::Node points = g.variable("points", lg::random_normal(g, {n, 2}, 0, 1e-4)),
                 xy = lg::transpose(points);
  const lg::Node squared =
      lg::reduce_sum(lg::square(lg::gather(xy, neighbours, 1) - lg::unsqueeze(xy, 2)), 0);
  const lg::Node is_early = nn::step_counter(g) < absl::GetFlag(FLAGS_exaggeration_end);
  const lg::Node attraction =
      lg::reduce_sum(p * lg::log1p(squared)) * lg::where(is_early, 12.0, 1.0);
  const lg::Node slope =
      lg::gradient(attraction + repulsion(points, absl::GetFlag(FLAGS_theta)), points);

  // Momentum, with a gain for each coordinate that grows while its direction holds.
  const lg::Node velocity = g.variable("velocity", lg::zeros_like(points)),
                 gain = g.variable("gain", lg::ones_like(points));
  const lg::Node new_gain =
      lg::maximum(lg::where(velocity * slope < 0, gain + 0.2, gain * 0.8), 0.01);
  const lg::Node move = lg::where(is_early, 0.5, 0.8) * velocity -
                        absl::GetFlag(FLAGS_learning_rate) * new_gain * slope;
  g.add_entry("train", {.updates = {{points, points + move}, {velocity, move}, {gain, new_gain}}});

  lg::Session session = or_exit(lg::Session::create(
      g, {.kernels = {{"nearest", nearest_kernel}, {"barnes_hut", barnes_hut_kernel}}}));
  for (int step = 0; step < absl::GetFlag(FLAGS_iterations); ++step) or_exit(session.run("train"));
  if (absl::GetFlag(FLAGS_check)) {
    const lg::Node exact = lg::gradient(attraction + exact_repulsion(points), points);
    std::cout << "gradient error: "
              << or_exit(session.eval(lg::norm_max(slope - exact))).item<double>() << '\n';
  }
  const lg::Tensor result = or_exit(session.eval(points));
  const bool has_labels = data.empty() || !labels.empty();
  const std::vector<int64_t> colours =
      has_labels ? load_or_default(labels, "labels-idx1").to_vector<int64_t>()
                 : std::vector<int64_t>();
  or_exit(output.ends_with(".svg") ? write_svg(output, result, colours)
                                   : lg::save_tensor(result, output));
}
