// Writes what lazygrad computes into a folder, for the Python tests here to compare with.
#include "tests/support.h"

namespace lazygrad {
namespace {

void save(const Tensors& tensors, const std::filesystem::path& path) {
  std::filesystem::create_directories(path.parent_path());
  if (const absl::Status saved = save_tensors(tensors, path.string() + ".safetensors"); !saved.ok())
    std::cerr << saved << '\n';
}

void add_all(Tensors& file, const std::string& prefix, const Tensors& tensors) {
  for (const auto& [name, tensor] : tensors) file.set(prefix + name, tensor);
}

void export_ops(const std::filesystem::path& folder) {
  for (const Sample& sample : op_samples()) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      const Graph g({.default_dtype = dtype});
      g.add_entry("all", {.outputs = results_and_gradients(sample, sample.add_inputs(g, dtype)),
                          .mode = Mode::training});
      Tensors file = Session::create(g).value().run("all", sample.feeds(dtype, 5)).value();
      add_all(file, "x", sample.feeds(dtype, 5));
      save(file, folder / str(dtype) / sample.name);
    }
  }
}

using Layer = std::function<Node(const Graph& g, const Node& x)>;
using Trainer = std::function<nn::Optimizer(const Graph& g)>;

// Twenty steps on twenty batches, or one call to L-BFGS if there is no trainer.
void export_run(const Shape& shape, const Layer& layer, const Trainer& trainer,
                const std::filesystem::path& path) {
  const Graph g({.default_dtype = DType::f64});
  const Node loss = reduce_mean(square(sin(layer(g, g.input("x", DType::f64, shape))) - 0.5));
  Tensors file;
  add_all(file, "start/", Session::create(g).value().variables().value());
  if (trainer) g.add_entry("train", {.updates = trainer(g).minimize(loss)});
  Session session = Session::create(g).value();
  for (int step = 0; step < (trainer ? 20 : 1); ++step) {
    const Tensors feeds = {{"x", random_tensor(shape, step, DType::f64)}};
    file.set(str("x", step), feeds["x"]);
    trainer ? void(session.run("train", feeds).value())
            : void(nn::lbfgs(session, loss, feeds, {.iterations = 20}).value());
  }
  add_all(file, "end/", session.variables().value());
  save(file, path);
}

#define LAYER(...) \
  []([[maybe_unused]] const Graph& g, const Node& x) -> Node { return __VA_ARGS__; }
#define TRAINER(...) []([[maybe_unused]] const Graph& g) { return __VA_ARGS__; }

void export_layers(const std::filesystem::path& folder) {
  const Shape sequences = {3, 5, 8}, images = {3, 4, 6, 5};
  const std::map<std::string, std::pair<Shape, Layer>> layers = {
      {"linear", {sequences, LAYER(nn::Linear(g, "m", 8, 3)(x))}},
      {"conv1d", {sequences, LAYER(nn::Conv1d(g, "m", 5, 3, 3, {.stride = 2, .padding = 1})(x))}},
      {"conv2d",
       {images, LAYER(nn::Conv2d(g, "m", 4, 6, 3, {.padding = 2, .dilation = 2, .groups = 2})(x))}},
      {"conv_transpose2d",
       {images, LAYER(nn::ConvTranspose2d(g, "m", 4, 2, 3,
                                          {.stride = 2, .padding = 1, .output_padding = 1})(x))}},
      {"embedding",
       {sequences, LAYER(nn::Embedding(g, "m", 10, 4)(cast(abs(x) * 10, DType::i64)))}},
      {"layer_norm", {sequences, LAYER(nn::LayerNorm(g, "m", 8)(x))}},
      {"rms_norm", {sequences, LAYER(nn::RmsNorm(g, "m", 8)(x))}},
      {"group_norm", {images, LAYER(nn::GroupNorm(g, "m", 2, 4)(x))}},
      {"batch_norm", {images, LAYER(nn::BatchNorm(g, "m", 4)(x))}},
      {"lstm",
       {sequences, LAYER(nn::Lstm(g, "m", 8, 6, {.layers = 2, .bidirectional = true})(x).outputs)}},
      {"gru",
       {sequences, LAYER(nn::Gru(g, "m", 8, 6, {.layers = 2, .bidirectional = true})(x).outputs)}},
      {"attention", {sequences, LAYER(nn::MultiHeadAttention(g, "m", 8, 2)(x, sin(x), x * 2))}},
      {"transformer",
       {sequences, LAYER(nn::TransformerBlock(g, "m", 8, 2, 16)(x, {.causal = true}))}},
      {"transformer_post_norm",
       {sequences, LAYER(nn::TransformerBlock(g, "m", 8, 2, 16,
                                              {.norm_first = false, .activation = relu})(x))}},
  };
  for (const auto& [name, layer] : layers)
    export_run(layer.first, layer.second, TRAINER(nn::sgd({0.5})), folder / name);
}

void export_optimizers(const std::filesystem::path& folder) {
  const std::map<std::string, Trainer> trainers = {
      {"momentum", TRAINER(nn::sgd({0.1, 0.9}))},
      {"nesterov", TRAINER(nn::sgd({0.1, 0.9, true, {.l2 = 0.01}}))},
      {"adagrad", TRAINER(nn::adagrad())},
      {"rmsprop", TRAINER(nn::rmsprop({.momentum = 0.5}))},
      {"adadelta", TRAINER(nn::adadelta())},
      {"adam", TRAINER(nn::adam({.learning_rate = 0.01, .gradients = {.l2 = 0.1}}))},
      {"adamw", TRAINER(nn::adamw({.learning_rate = 0.01, .weight_decay = 0.1}))},
      {"clip_norm", TRAINER(nn::sgd({.learning_rate = 0.5, .gradients = {.clip_norm = 0.1}}))},
      {"clip_value", TRAINER(nn::sgd({.learning_rate = 0.5, .gradients = {.clip_value = 0.01}}))},
      {"accumulate", TRAINER(nn::adam({.gradients = {.accumulate = 4}}))},
      {"cosine", TRAINER(nn::sgd({nn::cosine_decay(nn::step_counter(g), 0.5, 20, 0.1)}))},
      {"step_decay", TRAINER(nn::sgd({nn::step_decay(nn::step_counter(g), 0.5, 6, 0.3)}))},
      {"lbfgs", nullptr},
  };
  for (const auto& [name, trainer] : trainers)
    export_run({30, 8}, LAYER(nn::Linear(g, "m", 8, 3)(x) * 3 + reduce_sum(x, 1, {true})), trainer,
               folder / name);
}

}  // namespace
}  // namespace lazygrad

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  lazygrad::export_ops(folder / "ops");
  lazygrad::export_layers(folder / "layers");
  lazygrad::export_optimizers(folder / "optimizers");
}
