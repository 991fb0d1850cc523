// The training loop.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>

#include "lazygrad/runtime/session.h"

namespace lazygrad::nn {

enum class Progress {
  on_terminal,  // A bar on standard error if that is a terminal, and otherwise nothing.
  always,       // The same, but otherwise a plain line for each epoch.
  never,
};

struct FitOptions {
  int epochs = 1;
  int64_t batch_size = 64;
  Tensors validation = {};
  std::filesystem::path checkpoint = {};  // Saved after each epoch.
  // Gets the epoch, from 0, and its metrics. False stops.
  std::function<bool(int epoch, const Tensors& metrics)> on_epoch = {};
  bool shuffle = true;  // By the graph's seed and the number of epochs trained so far.
  // Stops after this many epochs without a new best `monitor`: by default the validation loss if
  // there is one, and otherwise the loss. Lower is better, unless the name has "accuracy" in it.
  std::optional<int> patience = {};
  std::string monitor = {};
  int64_t checkpoint_steps = 0;  // If set, also saves after each that many steps.
  std::filesystem::path metrics_csv = {}, tensorboard = {};  // A file, and a folder.
  Progress progress = Progress::on_terminal;
  const std::atomic<bool>* interrupt =
      nullptr;         // Once true, fit saves and gives a Cancelled error.
  bool alone = false;  // Under mpirun, a run of this rank's own and not a share of one.
};

// This process's number under mpirun, and otherwise 0. Only rank 0 of a run logs and saves.
int rank();

// Runs the entry "train" over shuffled batches of data's rows, and "test" over validation. Returns
// each scalar output's mean per epoch, under its own name, or "validation/NAME".
//
// Data is converted to each input's dtype, and scalars are fed whole. A run that was cut short is
// part of the session and its checkpoints: asking for the same number of epochs again finishes it,
// with the same bits as if it had never stopped.
absl::StatusOr<Tensors> fit(Session& session, const Tensors& data, const FitOptions& options = {});

// The mean of each scalar output of an entry, over data's rows.
absl::StatusOr<Tensors> evaluate(Session& session, const Tensors& data,
                                 std::string_view entry = "test", int64_t batch_size = 256);

}  // namespace lazygrad::nn
