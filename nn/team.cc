#include "lazygrad/nn/team.h"

#include <dlfcn.h>

#include "lazygrad/graph/status.h"
#include "lazygrad/nn/fit.h"
#include "lazygrad/runtime/offload/loader.h"

namespace lazygrad::nn {
namespace {

int from_mpirun(const char* name, int otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : otherwise;
}

}  // namespace

int rank() { return from_mpirun("OMPI_COMM_WORLD_RANK", 0); }

absl::StatusOr<Team> Team::gather() {
  if (from_mpirun("OMPI_COMM_WORLD_SIZE", 1) < 2) return Team();
  std::string problem = "it is not installed";
  for (const std::filesystem::path& folder : plugin_folders()) {
    if (std::error_code ignored; !exists(folder / kCollectivesLibrary, ignored)) continue;
    // Open MPI's own plugins need its symbols to be global.
    if (void* const library =
            dlopen((folder / kCollectivesLibrary).c_str(), RTLD_NOW | RTLD_GLOBAL))
      return Team(reinterpret_cast<decltype(&lazygrad_collectives)>(
          dlsym(library, "lazygrad_collectives"))());
    problem = dlerror();
  }
  return absl::UnavailableError(
      str("training under mpirun needs ", kCollectivesLibrary, ": ", problem));
}

std::pair<int64_t, int64_t> Team::take_share(int64_t begin, int64_t end) {
  // Batch norm needs two rows. A rank that is left over runs the first share, and counts for
  // nothing.
  const int64_t rows = end - begin, shares = std::clamp<int64_t>(rows / 2, 1, size());
  const int64_t own = rank() < shares ? rank() : 0;
  const int64_t first = rows * own / shares, last = rows * (own + 1) / shares;
  share_ = rank() < shares ? static_cast<double>(last - first) / static_cast<double>(rows) : 0;
  return {begin + first, begin + last};
}

// Every exchange starts with this one of a fixed size, which a rank that has failed can join.
absl::StatusOr<bool> Team::meet(bool has_failed, bool says) {
  if (mpi_ == nullptr) return says;
  std::array<float, 2> votes = {has_failed ? 1.0F : 0.0F, says ? 1.0F : 0.0F};
  mpi_->sum_floats(votes.data(), votes.size());
  is_over_ = votes[0] > 0;
  if (is_over_) return absl::AbortedError("another rank has failed");
  return votes[1] > 0;
}

absl::StatusOr<bool> Team::any(bool says) { return meet(false, says); }

absl::Status Team::finish(const absl::Status& own) {
  const absl::Status others = is_over_ ? absl::OkStatus() : meet(!own.ok(), false).status();
  return own.ok() ? others : own;
}

template <class T>
void Team::average_as(std::span<const Tensor> xs, std::span<Tensor> results,
                      void (*sum)(T*, size_t)) {
  size_t count = 0;
  for (const Tensor& x : xs) count += x.size();
  buffer_.resize(std::max(buffer_.size(), count * sizeof(T)));
  const std::span<T> all(reinterpret_cast<T*>(buffer_.data()), count);
  for (T* next = all.data(); const Tensor& x : xs)
    x.copy_to(std::exchange(next, next + x.size()), dtype_of<T>());
  const auto share = static_cast<T>(share_);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) all[i] *= share;
  if (share == 0) std::ranges::fill(all, 0);
  sum(all.data(), count);
  for (T* next = all.data(); Tensor & y : results)
    Tensor::view(y.shape(), std::exchange(next, next + y.size())).copy_to(y.bytes(), y.dtype());
}

Averaging Team::averaging() {
  if (mpi_ == nullptr) return {};
  return {rank(), [this](std::span<const Tensor> xs, std::span<Tensor> results) {
            LG_RETURN_IF_ERROR(any(false).status());
            const bool is_wide =
                std::ranges::any_of(xs, [](const Tensor& x) { return x.dtype() == DType::f64; });
            is_wide ? average_as(xs, results, mpi_->sum_doubles)
                    : average_as(xs, results, mpi_->sum_floats);
            return absl::OkStatus();
          }};
}

absl::Status Team::average(std::vector<double>& values) {
  if (mpi_ == nullptr) return absl::OkStatus();
  Tensor all = Tensor::view({values.size()}, values.data());
  return averaging().average({&all, 1}, {&all, 1});
}

absl::Status Team::start(Session& session, const std::string& job) {
  if (mpi_ == nullptr) return absl::OkStatus();
  LG_ASSIGN_OR_RETURN(const Tensors variables, session.variables());
  std::string all = job;
  for (const auto& [name, value] : variables) all += str(name, value.dtype(), value.shape());
  const size_t own = std::hash<std::string>()(all);
  size_t first = own;
  LG_RETURN_IF_ERROR(any(false).status());
  mpi_->copy_from_first(reinterpret_cast<std::byte*>(&first), sizeof(first));
  LG_ASSIGN_OR_RETURN(const bool differs, any(own != first));
  if (differs) {
    return absl::FailedPreconditionError(
        "the ranks have different graphs, data, options or checkpoints; for a run of each rank's "
        "own, set FitOptions::alone");
  }
  for (const auto& [name, value] : variables)
    mpi_->copy_from_first(value.bytes(), value.byte_size());
  return session.set_variables(variables);
}

}  // namespace lazygrad::nn
