// A physics-informed network solves u'' + u = sin x with u(0) = u'(0) = 0, by Adam and then L-BFGS.
#include "examples/common.h"

ABSL_FLAG(int, adam_steps, 1000, "Steps of Adam");
ABSL_FLAG(int, lbfgs_steps, 500, "Steps of L-BFGS");
ABSL_FLAG(std::string, output, "pinn.lgraph", "Where to save the model");

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const lg::Graph g({.default_dtype = lg::DType::f64});
  const nn::Linear first(g, "first", 1, 32), second(g, "second", 32, 32), head(g, "head", 32, 1);
  const lg::Node x = lg::unsqueeze(lg::linspace(g, 0, 6, 128), 1);
  const auto network = [&](const lg::Node& at) {
    return head(lg::tanh(second(lg::tanh(first(at / 3 - 1)))));
  };
  const lg::Node u = network(x);
  g.add_entry("predict",
              {.outputs = {{"u", network(g.input("x", lg::DType::f64, {"points", 1}))}}});

  // Each u depends on its own x alone, so the gradient of their sum is each one's derivative.
  const lg::Node du = lg::gradient(lg::reduce_sum(u), x), ddu = lg::gradient(lg::reduce_sum(du), x);
  const lg::Node at_start = lg::reduce_sum(lg::select(lg::square(u) + lg::square(du), 0, 0));
  const lg::Node loss = lg::reduce_mean(lg::square(ddu + u - lg::sin(x))) + at_start;
  g.add_entry("train", {.updates = nn::adam({.learning_rate = 3e-3}).minimize(loss)});
  const lg::Node error = lg::norm_max(u - (lg::sin(x) - x * lg::cos(x)) / 2);

  lg::Session session = or_exit(lg::Session::create(g));
  for (int step = 0; step < absl::GetFlag(FLAGS_adam_steps); ++step) or_exit(session.run("train"));
  std::cout << "largest error after Adam: " << or_exit(session.eval(error)).item<double>() << '\n';
  or_exit(nn::lbfgs(session, loss, {},
                    {.iterations = absl::GetFlag(FLAGS_lbfgs_steps), .change_tolerance = 1e-14}));
  std::cout << "largest error after L-BFGS: " << or_exit(session.eval(error)).item<double>()
            << '\n';
  or_exit(session.save(absl::GetFlag(FLAGS_output)));
}
