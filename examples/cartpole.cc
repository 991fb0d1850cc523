// A deep Q-network with a target network learns to balance a pole on a cart.
#include <array>
#include <cmath>
#include <random>

#include "examples/common.h"

ABSL_FLAG(int, steps, 200'000, "The most steps to train for");
ABSL_FLAG(int, seed, 0, "For the weights and the exploration");
ABSL_FLAG(std::string, output, "cartpole.lgraph", "Where to save the model");

namespace {

constexpr int kBatch = 64, kEpisodeLimit = 500;

// Barto, Sutton and Anderson (1983). The state is position, speed, angle and angular speed.
struct CartPole {
  explicit CartPole(std::mt19937& random) {
    for (float& value : state) value = std::uniform_real_distribution(-0.05F, 0.05F)(random);
  }

  bool push(int64_t right) {  // Gives whether the pole is still up.
    constexpr float kTick = 0.02F, kMass = 1.1F, kPoleMass = 0.1F, kHalfLength = 0.5F;
    auto& [x, speed, angle, spin] = state;
    const float force =
        ((right != 0 ? 10.F : -10.F) + kPoleMass * kHalfLength * spin * spin * std::sin(angle)) /
        kMass;
    const float torque =
        (9.8F * std::sin(angle) - std::cos(angle) * force) /
        (kHalfLength * (4.F / 3 - kPoleMass * std::cos(angle) * std::cos(angle) / kMass));
    state = {x + kTick * speed,
             speed + kTick * (force - kPoleMass * kHalfLength * torque * std::cos(angle) / kMass),
             angle + kTick * spin, spin + kTick * torque};
    return std::abs(x) < 2.4F && std::abs(angle) < 0.2095F;
  }

  std::array<float, 4> state{};
};

struct Transition {
  std::array<float, 4> state, next;
  float action, is_up;
};

lg::Graph build_agent(uint64_t seed) {
  const lg::Graph g({.seed = seed});
  const auto network = [&](const std::string& name) {
    const nn::Linear first(g, name + ".0", 4, 64), second(g, name + ".1", 64, 64),
        head(g, name + ".2", 64, 2);
    return [=](const lg::Node& state) { return head(lg::relu(second(lg::relu(first(state))))); };
  };
  const auto online = network("online"), target = network("target");
  const lg::Nodes batch =
      lg::split(g.input("transitions", lg::DType::f32, {kBatch, 10}), lg::Shape{4, 4, 1, 1}, 1);
  const lg::Node future = lg::take_along_axis(
      target(batch[1]), lg::argmax(online(batch[1]), 1, {.keep_dims = true}), 1);
  const lg::Node valued =
      lg::take_along_axis(online(batch[0]), lg::cast(batch[2], lg::DType::i64), 1);
  const lg::Node loss = nn::l2_loss(valued, lg::stop_gradient(1 + 0.99 * batch[3] * future));

  // The target network drifts after the online one.
  lg::Updates updates = nn::adam().minimize(loss);
  const lg::Nodes leaders = g.trainable_variables("online"),
                  followers = g.trainable_variables("target");
  for (size_t i = 0; i < leaders.size(); ++i)
    updates.push_back({followers[i], followers[i] + 0.01 * (leaders[i] - followers[i])});
  g.add_entry("train", {.updates = updates});
  g.add_entry("predict",
              {.outputs = {{"action", lg::argmax(online(g.input("state", lg::DType::f32, {4})))}}});
  return g;
}

}  // namespace

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  std::mt19937 random(absl::GetFlag(FLAGS_seed));
  lg::Session session = or_exit(lg::Session::create(build_agent(absl::GetFlag(FLAGS_seed))));
  const auto best_action = [&](const CartPole& cart) {
    return or_exit(session.run("predict",
                               {{"state", lg::Tensor::view({4}, cart.state.data())}}))["action"]
        .item<int64_t>();
  };
  const auto score = [&] {
    int total = 0;
    for (int episode = 0; episode < 10; ++episode) {
      CartPole cart(random);
      for (int step = 0; step < kEpisodeLimit && cart.push(best_action(cart)); ++step) ++total;
    }
    return total / 10;
  };

  std::vector<Transition> memory, batch(kBatch);
  lg::BoundEntry train = or_exit(session.bind(
      "train", {{"transitions", lg::Tensor::view({kBatch, 10}, batch[0].state.data())}}));
  CartPole cart(random);
  for (int step = 1, age = 0; step <= absl::GetFlag(FLAGS_steps); ++step) {
    const bool explores = std::bernoulli_distribution(std::max(0.05, 1 - step / 5000.0))(random);
    const int64_t action = explores ? static_cast<int64_t>(random() % 2) : best_action(cart);
    const std::array<float, 4> before = cart.state;
    const bool is_up = cart.push(action);
    memory.push_back({before, cart.state, static_cast<float>(action), is_up ? 1.F : 0.F});
    if (!is_up || ++age == kEpisodeLimit) std::tie(cart, age) = std::pair(CartPole(random), 0);
    for (Transition& sample : batch) sample = memory[random() % memory.size()];
    or_exit(train.run());
    if (step % 1000 == 0 && score() >= kEpisodeLimit * 95 / 100) break;
  }
  std::cout << "trained for " << memory.size() << " steps\nmean steps balanced: " << score()
            << '\n';
  or_exit(session.save(absl::GetFlag(FLAGS_output)));
}
