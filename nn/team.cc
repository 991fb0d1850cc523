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

// With more ranks than rows, those left over run the first row, and count for nothing.
std::pair<int64_t, int64_t> Team::own_rows(int64_t begin, int64_t end) const {
  const int64_t rows = end - begin, shares = std::min<int64_t>(rows, size()),
                own = rank() < shares ? rank() : 0;
  return {begin + rows * own / shares, begin + rows * (own + 1) / shares};
}

// Every exchange starts with this one of a fixed size, which a rank that has failed can join.
absl::StatusOr<bool> Team::meet(bool has_failed, bool says, int64_t elements) {
  if (mpi_ == nullptr) return says;
  const auto check = static_cast<double>(elements % 10'007);
  std::array<double, 4> votes = {has_failed ? 1.0 : 0.0, says ? 1.0 : 0.0, check, check * check};
  mpi_->sum_doubles(votes.data(), votes.size());
  // Numbers have no variance only if they are all equal.
  is_over_ = votes[0] > 0 || votes[2] * votes[2] != votes[3] * size();
  if (is_over_)
    return votes[0] > 0 ? absl::AbortedError(kAnotherRankFailed)
                        : absl::InternalError("the ranks are out of step");
  return votes[1] > 0;
}

absl::StatusOr<bool> Team::any(bool says) { return meet(false, says); }

absl::Status Team::finish(const absl::Status& own) {
  const absl::Status others = is_over_ ? absl::OkStatus() : meet(!own.ok(), false).status();
  return own.ok() ? others : own;
}

// The narrow floats go in one buffer, as f32, and all else in another, as f64.
template <class T>
void Team::add_up(std::span<const Tensor> xs, std::span<Tensor> results, bool counts,
                  void (*sum)(T*, size_t)) {
  const auto size_here = [](const Tensor& x) {
    return (is_float(x.dtype()) && x.dtype() != DType::f64) == std::is_same_v<T, float> ? x.size()
                                                                                        : 0;
  };
  size_t count = 0;
  for (const Tensor& x : xs) count += size_here(x);
  buffer_.resize(std::max(buffer_.size(), count * sizeof(T)));
  T* const all = reinterpret_cast<T*>(buffer_.data());
  for (T* next = all; const Tensor& x : xs) {
    if (size_here(x) > 0) x.copy_to(std::exchange(next, next + x.size()), dtype_of<T>());
  }
  if (!counts) std::fill_n(all, count, 0);
  sum(all, count);
  for (T* next = all; Tensor & y : results) {
    if (size_here(y) > 0)
      Tensor::view(y.shape(), std::exchange(next, next + y.size())).copy_to(y.bytes(), y.dtype());
  }
}

Share Team::share_of(int64_t whole_rows) {
  if (mpi_ == nullptr) return {};
  const auto ranks = static_cast<int>(std::min<int64_t>(whole_rows, size()));
  return {rank(), ranks, whole_rows,
          [this, ranks](std::span<const Tensor> xs, std::span<Tensor> results) {
            int64_t elements = 0;
            for (const Tensor& x : xs) elements += x.size();
            LG_RETURN_IF_ERROR(meet(false, false, elements).status());
            add_up(xs, results, rank() < ranks, mpi_->sum_floats);
            add_up(xs, results, rank() < ranks, mpi_->sum_doubles);
            return absl::OkStatus();
          },
          own_rows(0, whole_rows).first};
}

absl::Status Team::start(Session& session, const std::string& job) {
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
