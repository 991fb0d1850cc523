// Times each stage on graphs of growing size. The times should grow as the graphs do.
#include <filesystem>

#include "absl/strings/str_format.h"
#include "bench/timing.h"
#include "lazygrad/lazygrad.h"

namespace lg = lazygrad;

int main() {
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / "lazygrad-scale.lgraph";
  absl::PrintF(
      "| Nodes | Build | Differentiate | Plan | Save | Load |\n|--:|--:|--:|--:|--:|--:|\n");
  for (const int nodes : {10'000, 100'000, 1'000'000}) {
    const lg::Graph g;
    const lg::Node x = g.input("x", lg::DType::f32, {"batch", 8}),
                   w = g.variable("w", lg::ones(g, {8, 8}));
    lg::Node y = x;
    const double build = seconds_for([&] {
      for (int i = 0; i < nodes / 5; ++i) y = lg::tanh(lg::matmul(y, w) + y) * 0.5;
    });
    const double differentiate =
        seconds_for([&] { std::ignore = lg::gradient(lg::reduce_sum(y), w); });
    g.add_entry("y", {{{"y", y}}});
    lg::Session session = lg::Session::create(g).value();
    const double plan =
        seconds_for([&] { session.bind("y", {{"x", lg::Tensor::zeros({4, 8})}}).value(); });
    const double save = seconds_for([&] { lg::save_graph(g, path).IgnoreError(); });
    const double load = seconds_for([&] { lg::load_graph(path).value(); });
    absl::PrintF("| %d | %.2f s | %.2f s | %.2f s | %.2f s | %.2f s |\n", nodes, build,
                 differentiate, plan, save, load);
  }
  std::filesystem::remove(path);
}
