#include "lazygrad/io/event_log.h"

#include <isa-l/crc.h>

#include <bit>
#include <chrono>

#include "lazygrad/graph/status.h"
#include "lazygrad/io/file.h"
#include "lazygrad/proto/events.pb.h"

namespace lazygrad {
namespace {

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// A record's length and its data are each followed by a masked CRC-32C.
std::string with_checksum(std::string bytes) {
  const uint32_t crc = ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()),
                                    static_cast<int>(bytes.size()), ~0U);
  return bytes + bytes_of<uint32_t>(std::rotr(crc, 15) + 0xA282EAD8);
}

internal::proto::Event event_now() {
  internal::proto::Event event;
  event.set_wall_time(
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  return event;
}

}  // namespace

absl::StatusOr<EventLog> EventLog::create(const std::filesystem::path& folder) {
  std::error_code reported_on_writing;
  std::filesystem::create_directories(folder, reported_on_writing);
  internal::proto::Event first = event_now();
  first.set_file_version("brain.Event:2");
  EventLog log;
  log.path_ = folder / str("events.out.tfevents.", std::fixed, first.wall_time(), ".lazygrad");
  LG_RETURN_IF_ERROR(log.write_record(first.SerializeAsString()));
  return log;
}

absl::Status EventLog::add(int64_t step, const Tensors& scalars) {
  internal::proto::Event event = event_now();
  event.set_step(step);
  for (const auto& [name, value] : scalars) {
    internal::proto::Event::Summary::Scalar& scalar = *event.mutable_summary()->add_value();
    scalar.set_tag(name);
    scalar.set_simple_value(value.item<float>());
  }
  return write_record(event.SerializeAsString());
}

absl::Status EventLog::write_record(const std::string& bytes) {
  return in_context(path_.string(),
                    append_to_file(path_, with_checksum(bytes_of<uint64_t>(bytes.size())) +
                                              with_checksum(bytes)));
}

}  // namespace lazygrad
