#include "lazygrad/io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "lazygrad/graph/status.h"

namespace lazygrad {
namespace {

// Smaller files are copied, which keeps them safe from a program that rewrites them in place.
constexpr int64_t kMapKeptBytes = 256 << 20, kMapBriefBytes = 16 << 20;

absl::Status system_error(const char* action) { return absl::ErrnoToStatus(errno, action); }

absl::Status write_all(int descriptor, std::string_view bytes, const FileCalls& calls) {
  while (!bytes.empty()) {
    const ssize_t written = calls.write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return system_error("cannot write");
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Bytes> Bytes::uninitialized(size_t size) {
  LG_ASSIGN_OR_RETURN(Memory memory,
                      allocate(static_cast<int64_t>(std::min<size_t>(size, INT64_MAX / 2))));
  return Bytes{std::move(memory), size};
}

absl::StatusOr<Bytes> read_file(const std::filesystem::path& path, Keeping lifetime) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return system_error("cannot open");
  const absl::Cleanup closer = [=] { close(descriptor); };
  struct stat info{};
  if (fstat(descriptor, &info) != 0) return system_error("cannot read");
  if (!S_ISREG(info.st_mode))
    return invalid(S_ISDIR(info.st_mode) ? "is a folder" : "is not a regular file");
  const size_t size = info.st_size;
  if (info.st_size >= (lifetime == Keeping::kept ? kMapKeptBytes : kMapBriefBytes)) {
    void* const mapped =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    if (mapped == MAP_FAILED) return system_error("cannot map");
    return Bytes{
        Memory(static_cast<std::byte*>(mapped), [size](std::byte* at) { munmap(at, size); }), size};
  }
  LG_ASSIGN_OR_RETURN(Bytes bytes, Bytes::uninitialized(size));
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(descriptor, bytes.data() + done, size - done);
    if (count == 0) return absl::DataLossError("it shrank while being read");
    if (count < 0 && errno != EINTR) return system_error("cannot read");
    done += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

absl::Status replace_file(const std::filesystem::path& path, const FillFile& fill,
                          const FileCalls& calls) {
  std::error_code ignored;
  const std::filesystem::path target = std::filesystem::is_symlink(path, ignored)
                                           ? std::filesystem::weakly_canonical(path, ignored)
                                           : path;
  struct stat old{};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    return invalid(S_ISDIR(old.st_mode) ? "is a folder" : "is not a regular file");
  const std::filesystem::path temporary =
      target.parent_path() / str(".lazygrad-", std::random_device()(), ".tmp");
  // A file without a name leaves nothing behind if the process is killed. Not every disk has those.
  const int mode = exists ? 0600 : 0666;
  const int unnamed =
      access("/proc/self/fd", X_OK) == 0
          ? open((target.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode)
          : -1;
  const int descriptor =
      unnamed >= 0 ? unnamed
                   : open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return system_error("cannot create");
  const std::filesystem::path written =
      unnamed >= 0 ? str("/proc/self/fd/", unnamed) : temporary.string();
  absl::Status status = fill(descriptor, written);
  if (status.ok() && exists) fchmod(descriptor, old.st_mode & 0777);
  if (status.ok() && calls.sync(descriptor) != 0) status = system_error("cannot sync");
  if (status.ok() && unnamed >= 0 &&
      linkat(AT_FDCWD, written.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
    status = system_error("cannot create");
  if (calls.close(descriptor) != 0) status.Update(system_error("cannot close"));
  if (status.ok() && rename(temporary.c_str(), target.c_str()) != 0)
    status = system_error("cannot replace");
  if (!status.ok()) {
    unlink(temporary.c_str());
    return status;
  }
  // The new name lasts through a power cut only once its folder is synced, where folders can be.
  if (const int folder = open((temporary.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC);
      folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return absl::OkStatus();
}

absl::Status write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces,
                        const FileCalls& calls) {
  const auto fill = [&](int descriptor, const std::filesystem::path&) {
    for (const std::string_view piece : pieces)
      LG_RETURN_IF_ERROR(write_all(descriptor, piece, calls));
    return absl::OkStatus();
  };
  return replace_file(path, fill, calls);
}

absl::Status append_to_file(const std::filesystem::path& path, std::string_view contents) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) return system_error("cannot open");
  const absl::Cleanup closer = [=] { close(descriptor); };
  const off_t size = lseek(descriptor, 0, SEEK_END);
  absl::Status status = write_all(descriptor, contents, {});
  if (!status.ok()) std::ignore = ftruncate(descriptor, size);
  return status;
}

std::string extension_of(const std::filesystem::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

}  // namespace lazygrad
