// Prints the core's peak in f32, and the rate of large products here and in Eigen, as JSON.
#include <iostream>

#include "bench/timing.h"
#include "lazygrad/eigen.h"
#include "lazygrad/lazygrad.h"

namespace lg = lazygrad;

namespace {

// Enough independent multiply-adds to keep every unit busy, on the widest vectors.
double peak_flops() {
  using Vector = float __attribute__((vector_size(EIGEN_MAX_ALIGN_BYTES)));
  constexpr int kChains = EIGEN_ARCH_DEFAULT_NUMBER_OF_REGISTERS * 3 / 4, kSteps = 10000;
  volatile float source = 0.5F;
  const double seconds = seconds_per_call(
      [&] {
        const Vector factor = Vector{} + source;
        Vector totals[kChains];
        for (Vector& total : totals) total = Vector{} + source;
        for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 32
          for (Vector& total : totals) total = total * factor + factor;
        }
        for (const Vector& total : totals) source = total[0] * 0 + 0.5F;
      },
      0.5);
  return 2.0 * kChains * kSteps * sizeof(Vector) / sizeof(float) / seconds;
}

}  // namespace

int main() {
  constexpr int kSide = 1024;
  constexpr double kFlops = 2.0 * kSide * kSide * kSide;
  using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Matrix a = Matrix::Random(kSide, kSide), b = Matrix::Random(kSide, kSide);
  Matrix c(kSide, kSide);
  const lg::Graph g;
  const lg::Node x = g.input("a", lg::DType::f32, {kSide, kSide}),
                 y = g.input("b", lg::DType::f32, {kSide, kSide});
  g.add_entry("ab", {{{"c", lg::matmul(x, y)}}});
  g.add_entry("aTb", {{{"c", lg::matmul(lg::transpose(x), y)}}});
  g.add_entry("abT", {{{"c", lg::matmul(x, lg::transpose(y))}}});
  lg::Session session = lg::Session::create(g, {.threads = 1}).value();
  std::cout << R"({"peak": )" << peak_flops() << R"(, "eigen": )"
            << kFlops / seconds_per_call([&] { c.noalias() = a * b; }, 0.5);
  for (const std::string& entry : g.entry_names()) {
    lg::BoundEntry bound =
        session.bind(entry, {{"a", lg::from_eigen(a)}, {"b", lg::from_eigen(b)}}).value();
    std::cout << ", \"" << entry
              << "\": " << kFlops / seconds_per_call([&] { bound.run().IgnoreError(); }, 0.5);
  }
  std::cout << "}\n";
}
