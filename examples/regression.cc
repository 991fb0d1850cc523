// Fits the last columns of a CSV from the others, with each output's error weighted by 1 / its
// spread.
#include "examples/common.h"

ABSL_FLAG(std::string, data, "", "A CSV of numbers; by default, made-up projectile flights");
ABSL_FLAG(int, outputs, 2, "How many of the last columns to predict");
ABSL_FLAG(int, epochs, 60, "Passes over the data");
ABSL_FLAG(std::string, output, "regression.lgraph", "Where to save the model");

namespace {

// Speed and angle, then range in metres and time in seconds: outputs of very different sizes.
lg::Tensor flights() {
  const lg::Graph g;
  const lg::Node speed = lg::random_uniform(g, {2000}, 20, 100),
                 angle = lg::random_uniform(g, {2000}, 0.1, 1.4);
  const lg::Node time = 2 * speed * lg::sin(angle) / 9.81;
  return or_exit(lg::eval(lg::stack({speed, angle, time * speed * lg::cos(angle), time}, 1)));
}

}  // namespace

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const std::string path = absl::GetFlag(FLAGS_data);
  const lg::Tensor table = path.empty() ? flights() : or_exit(lg::load_tensor(path));
  const int64_t rows = table.shape()[0].size(), outputs = absl::GetFlag(FLAGS_outputs),
                inputs = table.shape()[1].size() - outputs;
  const lg::Nodes columns = lg::split(lg::Graph().constant(table), lg::Shape{inputs, outputs}, 1);
  const lg::Tensor xs = or_exit(lg::eval(columns[0])), ys = or_exit(lg::eval(columns[1]));
  const auto part = [&](int64_t begin, int64_t end) {
    return lg::Tensors{{"x", xs.rows(begin, end)}, {"y", ys.rows(begin, end)}};
  };
  const lg::Tensors train = part(0, rows * 4 / 5), test = part(rows * 4 / 5, rows);

  // The scaling is part of the model, so the saved file takes and gives raw values.
  const lg::Graph g;
  const nn::Standardizer scale_x(g, "x_scale", train["x"]), scale_y(g, "y_scale", train["y"]);
  const nn::Linear first(g, "first", inputs, 64), second(g, "second", 64, 64),
      head(g, "head", 64, outputs);
  const lg::Node x = g.input("x", lg::DType::f32, {"batch", inputs}),
                 y = g.input("y", lg::DType::f32, {"batch", outputs});
  const lg::Node predicted = scale_y.inverse(head(lg::tanh(second(lg::tanh(first(scale_x(x)))))));
  const lg::Node loss = nn::l2_loss(predicted, y, 1 / scale_y.stddev);
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = nn::adam().minimize(loss)});
  g.add_entry("test", {.outputs = {{"loss", loss}}});
  g.add_entry("predict", {.outputs = {{"y", predicted}}});

  lg::Session session = or_exit(lg::Session::create(g));
  or_exit(nn::fit(session, train,
                  {.epochs = absl::GetFlag(FLAGS_epochs),
                   .batch_size = 32,
                   .validation = test,
                   .patience = 10}));
  or_exit(session.save(absl::GetFlag(FLAGS_output)));
  std::cout << "unexplained share of the variance: "
            << or_exit(nn::evaluate(session, test))["loss"].item<double>() << '\n';
}
