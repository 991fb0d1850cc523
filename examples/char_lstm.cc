// Trains an LSTM on the characters of a text file, and writes more like it.
#include "examples/text.h"

ABSL_FLAG(std::string, text, "/usr/share/common-licenses/GPL-3", "The text to learn");
ABSL_FLAG(int, epochs, 20, "Passes over it");
ABSL_FLAG(int, length, 300, "Characters to write");
ABSL_FLAG(std::string, output, "char_lstm.lgraph", "Where to save the model");

int main(int argc, char** argv) {
  constexpr int64_t kContext = 32, kHidden = 128;
  absl::ParseCommandLine(argc, argv);
  const std::string text = read_text(absl::GetFlag(FLAGS_text), kContext);

  const lg::Graph g;
  const nn::Embedding embed(g, "embed", kSymbols, 32);
  const nn::Lstm lstm(g, "lstm", 32, kHidden);
  const nn::Linear head(g, "head", kHidden, kSymbols);
  const lg::Node logits =
      head(lstm(embed(g.input("text", lg::DType::u8, {"batch", "length"}))).outputs);
  const lg::Node loss =
      nn::cross_entropy(logits, g.input("next", lg::DType::u8, {"batch", "length"}));
  const nn::Optimizer optimizer = nn::adam({.learning_rate = 1e-2, .gradients = {.clip_norm = 1}});
  g.add_entry("train", {.outputs = {{"loss", loss}}, .updates = optimizer.minimize(loss)});
  g.add_entry("predict", {.outputs = {{"logits", logits}}});

  // Writing is a loop in the graph: each step feeds the character that it drew to the next.
  const auto write_one = [&](const lg::Nodes& carry, const lg::Nodes&) {
    const nn::Recurrent step = lstm(embed(carry[0]), {carry[1], carry[2]});
    const lg::Node drawn = lg::random_categorical(head(step.outputs) / 0.7);
    return lg::Scanned{{drawn, step.state[0], step.state[1]}, {drawn}};
  };
  const lg::Node newline = g.constant(lg::Tensor::of<int64_t>({1, 1}, {'\n'})),
                 blank = lg::zeros(g, {1, kHidden});
  const lg::Node written =
      lg::scan(write_one, {newline, blank, blank}, {lg::arange(g, absl::GetFlag(FLAGS_length))})
          .ys[0];

  lg::Session session = or_exit(lg::Session::create(g));
  const lg::Tensors history =
      or_exit(nn::fit(session, stretches_of(text, kContext),
                      {.epochs = absl::GetFlag(FLAGS_epochs), .batch_size = 32}));
  for (const char c : or_exit(session.eval(written)).to_vector<char>()) std::cout << c;
  std::cout << "\nloss: " << history["loss"].to_vector<double>().back() << '\n';
  or_exit(session.save(absl::GetFlag(FLAGS_output)));
}
