#include <csignal>

#include "lazygrad/tools/command_line.h"
#include "lazygrad/tools/commands.h"
#include "lazygrad/tools/selftest/selftest.h"

namespace {

using lazygrad::Command;

std::atomic<bool> interrupted = false;

constexpr char kDataHelp[] =
    "DATA is a tensor file (.npy, .csv, .tsv, .txt, IDX), FILE.npz#NAME, or columns of a table "
    "such\n"
    "as iris.csv#0-3 or iris.csv#species. A .npz or .safetensors file alone feeds inputs by "
    "name.\n\n";

CLI::App& add_command(CLI::App& app, Command& command, const char* name, const char* summary,
                      const std::string& footer) {
  CLI::App& sub = *app.add_subcommand(name, summary)->footer(footer);
  sub.add_option("FILE", command.file, "The graph: .lgraph, .txtpb or .onnx")->required();
  lazygrad::add_device_options(sub, command.session);
  sub.add_flag("--verbose", command.session.verbose, "Log placements, allocations and transfers");
  sub.add_option("--threads", command.session.threads,
                 "By default, all the cores this process may use")
      ->check(CLI::Range(0, 1024));
  sub.add_flag("--check-finite", command.session.check_finite,
               "Fail at the first NaN or infinity, naming its node");
  sub.add_flag("--mixed-precision", command.session.mixed_precision,
               "Multiply large matrices in bf16, if the CPU can");
  return sub;
}

void add_data_option(CLI::App& sub, const char* name, std::vector<std::string>& arguments,
                     const char* help) {
  sub.add_option(name, arguments, help)->type_name("NAME=DATA")->allow_extra_args(false);
}

void add_run(CLI::App& app, Command& command) {
  CLI::App& run =
      add_command(app, command, "run", "Run an entry once and print or save its outputs",
                  std::string(kDataHelp) +
                      "Examples:\n  lazygrad run model.lgraph --input x=images.npy\n"
                      "  lazygrad run model.lgraph --entry test --input test.npz -o scores.npz");
  run.add_option("--entry", command.entry, "By default, predict");
  add_data_option(run, "--input", command.inputs, "The data for an input");
  run.add_option("-o,--output", command.output, "Save the outputs here instead of printing them");
}

void add_train(CLI::App& app, Command& command) {
  CLI::App& train = add_command(app, command, "train", "Train a saved graph by its entry 'train'",
                                std::string(kDataHelp) +
                                    "Ctrl-C saves and exits. Training the saved file with the same "
                                    "--epochs finishes the run.\n\n"
                                    "Examples:\n  lazygrad train iris.lgraph --input "
                                    "x=iris.csv#0-3 --input y=iris.csv#species -o trained.lgraph\n"
                                    "  lazygrad train model.lgraph --input train.npz --validation "
                                    "test.npz --epochs 5 -o model.lgraph");
  lazygrad::nn::FitOptions& fit = command.fit;
  const CLI::Range positive(1, INT32_MAX);
  add_data_option(train, "--input", command.inputs, "The data for an input");
  add_data_option(train, "--validation", command.validation,
                  "Data for the entry 'test', run after each epoch");
  train.add_option("--epochs", fit.epochs)->capture_default_str()->check(positive);
  train.add_option("--batch-size", fit.batch_size)->capture_default_str()->check(positive);
  train
      .add_option("--patience", fit.patience, "Stop after this many epochs without a better metric")
      ->check(positive);
  train.add_option("--monitor", fit.monitor,
                   "That metric; by default validation/loss, or else loss");
  train
      .add_option("--checkpoint-steps", fit.checkpoint_steps,
                  "Also save after each that many steps")
      ->check(positive);
  train.add_option("--metrics", fit.metrics_csv, "Write each epoch's metrics to this .csv file");
  train.add_option("--tensorboard", fit.tensorboard, "Write them to this folder for TensorBoard");
  train.add_option("-o,--output", command.output, "Saved after each epoch; it may be FILE")
      ->required();
  fit.progress = lazygrad::nn::Progress::always;
  fit.interrupt = &interrupted;
}

void add_bench(CLI::App& app, Command& command) {
  CLI::App& bench =
      add_command(app, command, "bench", "Time an entry on made-up data",
                  "Example:\n  lazygrad bench model.lgraph --entry train --dim batch=64 --profile");
  bench.add_option("--entry", command.entry, "By default train, or else predict");
  lazygrad::add_sizes_option(bench, command.sizes, "A named size; 64 unless given");
  bench.add_option("--seconds", command.seconds, "How long to measure")->capture_default_str();
  bench.add_flag("--profile", command.session.profile, "Show the time of each kernel");
}

void add_convert(CLI::App& app, Command& command) {
  CLI::App& convert =
      *app.add_subcommand("convert", "Convert between graph formats, or between tensor formats");
  convert.footer(
      "Examples:\n  lazygrad convert model.lgraph model.txtpb\n"
      "  lazygrad convert model.lgraph model.onnx --entry predict\n"
      "  lazygrad convert model.lgraph weights.safetensors\n  lazygrad convert data.csv data.npy");
  convert.add_option("IN", command.file)->required();
  convert.add_option("OUT", command.output)->required();
  convert.add_option("--entry", command.entry,
                     "Keep only this entry of a graph, or this tensor of several");
}

void add_devices(CLI::App& app, Command& command) {
  app.add_subcommand("devices", "List the devices, their memory, and why any is unavailable");
  app.add_subcommand("selftest", "Check every op and a short training run on a device")
      ->footer("Example:\n  lazygrad selftest --device ascend:0")
      ->add_option("--device", command.session.device, "One that 'lazygrad devices' lists")
      ->capture_default_str();
}

// A later signal ends the process at once. One right after the first does not, since timeout(1)
// sends two.
void save_on_interrupt() {
  struct sigaction action{};
  action.sa_handler = [](int) {
    static std::atomic<time_t> first = 0;
    if (!interrupted.exchange(true)) first = time(nullptr);
    if (first != 0 && time(nullptr) > first + 1) _exit(lazygrad::kExitInterrupted);
  };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Runs, trains and converts saved lazygrad graphs.", "lazygrad");
  app.require_subcommand(1)->footer(
      "Examples:\n  lazygrad train model.lgraph --input train.npz --epochs 5 -o model.lgraph\n"
      "  lazygrad run model.lgraph --input x=images.npy\n  lazygrad train --help");
  Command command;
  for (const auto add : {add_run, add_train, add_bench, add_convert, add_devices})
    add(app, command);
  if (const std::optional<int> status = lazygrad::parse_arguments(app, argc, argv)) return *status;
  if (app.got_subcommand("run"))
    return lazygrad::report("lazygrad", run_command(command, std::cout));
  if (app.got_subcommand("bench"))
    return lazygrad::report("lazygrad", bench_command(command, std::cout));
  if (app.got_subcommand("convert")) return lazygrad::report("lazygrad", convert_command(command));
  if (app.got_subcommand("selftest"))
    return lazygrad::report("lazygrad", lazygrad::selftest(command.session, std::cout));
  if (app.got_subcommand("devices")) {
    lazygrad::devices_command(std::cout);
    return lazygrad::report("lazygrad", absl::OkStatus());
  }
  save_on_interrupt();
  return lazygrad::report("lazygrad", train_command(command));
}
