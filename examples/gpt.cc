// Trains a small GPT on the characters of a text file, and writes more like it.
#include "examples/text.h"

ABSL_FLAG(std::string, text, "/usr/share/common-licenses/GPL-3", "The text to learn");
ABSL_FLAG(int, epochs, 20, "Passes over it");
ABSL_FLAG(int, length, 300, "Characters to write");
ABSL_FLAG(std::string, output, "gpt.lgraph", "Where to save the model");

int main(int argc, char** argv) {
  constexpr int64_t kContext = 32, kWidth = 64, kBatch = 16;
  absl::ParseCommandLine(argc, argv);
  const std::string text = read_text(absl::GetFlag(FLAGS_text), kContext);
  const lg::Tensors data = stretches_of(text, kContext);
  const int epochs = absl::GetFlag(FLAGS_epochs);

  const lg::Graph g;
  const nn::Embedding symbols(g, "symbols", kSymbols, kWidth),
      places(g, "places", kContext, kWidth);
  lg::Node x = symbols(g.input("text", lg::DType::u8, {"batch", "length"})) +
               places(lg::arange(g, "length"));
  for (const std::string name : {"blocks.0", "blocks.1"})
    x = nn::TransformerBlock(g, name, kWidth, 4, 4 * kWidth)(x, {.causal = true});
  const lg::Node logits =
      nn::Linear(g, "head", kWidth, kSymbols)(nn::LayerNorm(g, "norm", kWidth)(x));
  const lg::Node loss =
      nn::cross_entropy(logits, g.input("next", lg::DType::u8, {"batch", "length"}));

  const lg::Node step = nn::step_counter(g);
  const lg::Node rate =
      nn::cosine_decay(step, 1e-2, epochs * data["text"].shape()[0].size() / kBatch + 1) *
      nn::warmup(step, 20);
  g.add_entry("train", {.outputs = {{"loss", loss}},
                        .updates = nn::adamw({.learning_rate = rate}).minimize(loss)});
  g.add_entry("predict", {.outputs = {{"logits", logits}}});
  g.add_entry("write",
              {.outputs = {{"next", lg::random_categorical(lg::select(logits, 1, -1) / 0.7)}}});

  lg::Session session = or_exit(lg::Session::create(g));
  const lg::Tensors history =
      or_exit(nn::fit(session, data, {.epochs = epochs, .batch_size = kBatch}));
  std::string written = text.substr(0, kContext);
  for (int i = 0; i < absl::GetFlag(FLAGS_length); ++i) {
    const lg::Tensor context = bytes_of(std::string_view(written).substr(i), {1, kContext});
    written += or_exit(session.run("write", {{"text", context}}))["next"].item<char>();
  }
  std::cout << written << "\nloss: " << history["loss"].to_vector<double>().back() << '\n';
  or_exit(session.save(absl::GetFlag(FLAGS_output)));
}
