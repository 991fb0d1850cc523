#include "lazygrad/runtime/session.h"

#include "lazygrad/c.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/graph/version.h"

struct lg_session : lazygrad::Session {};  // NOLINT(readability-identifier-naming)

namespace lazygrad {
namespace {

struct Outputs : lg_outputs {
  explicit Outputs(Tensors given) : lg_outputs{}, owned(std::move(given)) {
    for (const auto& [name, tensor] : owned) {
      described.push_back({name.c_str(), static_cast<lg_dtype>(tensor.dtype()),
                           tensor.shape().rank(), sizes.emplace_back(tensor.shape().sizes()).data(),
                           tensor.bytes()});
    }
    count = static_cast<int32_t>(described.size());
    tensors = described.data();
  }

  Tensors owned;
  std::vector<Ints> sizes;
  std::vector<lg_tensor> described;
};

// No exception may reach a caller in C.
lg_error as_error(bool has_arguments, const std::function<absl::Status()>& f) {
  thread_local std::string message;
  try {
    const absl::Status status = has_arguments ? f() : invalid("an argument is null");
    if (status.ok()) return nullptr;
    message = std::string(status.message());
  } catch (const std::exception& error) {
    message = error.what();
  }
  return message.c_str();
}

absl::StatusOr<Tensors> borrow(std::span<const lg_tensor> given) {
  Tensors tensors;
  for (const auto& [name, dtype, rank, sizes, data] : given) {
    if (name == nullptr || static_cast<unsigned>(dtype) >= kDTypeCount || rank < 0 ||
        rank > kMaxRank || (rank > 0 && sizes == nullptr))
      return invalid("feed ", tensors.size(), " needs a name, a dtype, and a size for each axis");
    const Shape shape = Ints(sizes, sizes + rank);
    if (data == nullptr && shape.count() != 0) return invalid("feed '", name, "' has no data");
    tensors.set(name, Tensor::over(shape, static_cast<DType>(dtype), data, {}, true));
  }
  return tensors;
}

}  // namespace
}  // namespace lazygrad

using lazygrad::as_error, lazygrad::Outputs, lazygrad::Session, lazygrad::Tensors;

const char* lg_version() { return lazygrad::kVersion; }

lg_error lg_load(const char* path, const char* device, int32_t threads, lg_session** session) {
  if (session != nullptr) *session = nullptr;
  return as_error(path && session, [&]() -> absl::Status {
    const lazygrad::SessionOptions options = {.device = device != nullptr ? device : "cpu",
                                              .threads = threads};
    LG_ASSIGN_OR_RETURN(Session loaded, Session::load(path, options));
    *session = new lg_session{std::move(loaded)};
    return absl::OkStatus();
  });
}

lg_error lg_save(const lg_session* session, const char* path) {
  return as_error(session && path, [&] { return session->save(path); });
}

void lg_close(lg_session* session) { delete session; }

lg_error lg_run(lg_session* session, const char* entry, const lg_tensor* feeds, int32_t feed_count,
                const lg_outputs** outputs) {
  if (outputs != nullptr) *outputs = nullptr;
  return as_error(session && entry && outputs && (feeds || feed_count <= 0), [&]() -> absl::Status {
    LG_ASSIGN_OR_RETURN(const Tensors borrowed,
                        lazygrad::borrow({feeds, static_cast<size_t>(std::max(feed_count, 0))}));
    LG_ASSIGN_OR_RETURN(Tensors results, session->run(entry, borrowed));
    *outputs = new Outputs(std::move(results));
    return absl::OkStatus();
  });
}

void lg_free_outputs(const lg_outputs* outputs) { delete static_cast<const Outputs*>(outputs); }
