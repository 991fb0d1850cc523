// NumPy's .npz: a zip archive of .npy files.
#include <minizip/unzip.h>
#include <minizip/zip.h>

#include "absl/cleanup/cleanup.h"
#include "lazygrad/io/formats.h"
#include "lazygrad/io/raw_tensor.h"

namespace lazygrad {
namespace {

constexpr size_t kChunk = 1 << 30;  // What minizip takes in one call.
constexpr uLong kUtf8Names = 1 << 11;
constexpr std::string_view kSuffix = ".npy";

absl::StatusOr<Tensor> read_member(unzFile archive, const unz_file_info64& info,
                                   uint64_t& bytes_left) {
  const absl::Status damaged = absl::DataLossError("its data is damaged or cut short");
  if (info.uncompressed_size > bytes_left || unzOpenCurrentFile(archive) != UNZ_OK) return damaged;
  bytes_left -= info.uncompressed_size;
  LG_ASSIGN_OR_RETURN(const Bytes bytes, Bytes::uninitialized(info.uncompressed_size));
  for (size_t done = 0; done < bytes.size;) {
    const int count =
        unzReadCurrentFile(archive, bytes.data() + done, std::min(bytes.size - done, kChunk));
    if (count <= 0) return damaged;
    done += count;
  }
  if (unzCloseCurrentFile(archive) != UNZ_OK) return damaged;
  return parse_npy(bytes);
}

absl::Status write_member(zipFile archive, const std::string& name, const Tensor& tensor) {
  LG_ASSIGN_OR_RETURN(const std::string header, npy_header(tensor));
  const zip_fileinfo info{
      .tmz_date = {.tm_mday = 1, .tm_year = 1980}};  // The same tensors give the same bytes.
  bool is_written = zipOpenNewFileInZip4_64(archive, str(name, kSuffix).c_str(), &info, nullptr, 0,
                                            nullptr, 0, nullptr, 0, 0, 0, 0, 0, 0, nullptr, 0, 0,
                                            kUtf8Names, tensor.byte_size() > INT32_MAX) == ZIP_OK;
  for (const std::string_view piece : {std::string_view(header), bytes_of(tensor)}) {
    for (size_t done = 0; done < piece.size() && is_written; done += kChunk) {
      is_written = zipWriteInFileInZip(archive, piece.data() + done,
                                       std::min(piece.size() - done, kChunk)) == ZIP_OK;
    }
  }
  return is_written && zipCloseFileInZip(archive) == ZIP_OK
             ? absl::OkStatus()
             : absl::ErrnoToStatus(errno, "cannot write");
}

}  // namespace

absl::StatusOr<Tensors> read_npz(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot open");
  constexpr uint64_t kEmptyArchiveBytes = 22;
  if (size == kEmptyArchiveBytes) {  // Which minizip does not open.
    LG_ASSIGN_OR_RETURN(const Bytes file, read_file(path));
    if (file.view().starts_with("PK\5\6")) return Tensors();
  }
  unzFile archive = unzOpen64(path.c_str());
  if (archive == nullptr) return absl::DataLossError("it is not a zip archive, or is cut short");
  const absl::Cleanup closer = [=] { unzClose(archive); };
  Tensors tensors;
  std::string name;
  uint64_t bytes_left = size * kMaxExpansion;  // For all members, since they may share their data.
  int next = unzGoToFirstFile(archive);
  for (; next == UNZ_OK; next = unzGoToNextFile(archive)) {
    unz_file_info64 info{};
    unzGetCurrentFileInfo64(archive, &info, nullptr, 0, nullptr, 0, nullptr, 0);
    name.resize(info.size_filename);
    unzGetCurrentFileInfo64(archive, &info, name.data(), name.size(), nullptr, 0, nullptr, 0);
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    if (tensors.contains(name)) return invalid("it has two arrays named '", name, "'");
    LG_ASSIGN_OR_RETURN(Tensor tensor, in_context(str("array '", name, "'"),
                                                  read_member(archive, info, bytes_left)));
    tensors.set(name, std::move(tensor));
  }
  if (next != UNZ_END_OF_LIST_OF_FILE) return absl::DataLossError("its list of arrays is damaged");
  return tensors;
}

absl::Status write_npz(const Tensors& tensors, const std::filesystem::path& path) {
  return replace_file(path, [&](int, const std::filesystem::path& temporary) {
    zipFile archive = zipOpen64(temporary.c_str(), APPEND_STATUS_CREATE);
    if (archive == nullptr) return absl::ErrnoToStatus(errno, "cannot create");
    absl::Status status;
    for (const auto& [name, tensor] : tensors) {
      if (status.ok())
        status = in_context(str("tensor '", name, "'"), write_member(archive, name, tensor));
    }
    if (zipClose(archive, nullptr) != ZIP_OK)
      status.Update(absl::ErrnoToStatus(errno, "cannot write"));
    return status;
  });
}

}  // namespace lazygrad
