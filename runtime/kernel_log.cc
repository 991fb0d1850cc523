#include "lazygrad/runtime/kernel_log.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "lazygrad/graph/walk.h"

namespace lazygrad {
namespace {

constexpr size_t kItemsShown = 12;

std::string list_distinct(const std::vector<std::string>& items) {
  std::vector<std::string> shown;
  std::string text;
  for (const std::string& item : items) {
    if (item.empty() || std::find(shown.begin(), shown.end(), item) != shown.end()) continue;
    if (shown.size() == kItemsShown) return text + " ...";
    text += (shown.empty() ? "" : " ") + escaped(item);
    shown.push_back(item);
  }
  return text;
}

std::string line_of(const KernelRecord& record) {
  return absl::StrFormat("%-9s %*s%-9s %s -> %s%s%s\n", record.device, 2 * record.depth, "",
                         record.kernel, record.ops, record.types,
                         record.sources.empty() ? "" : "  # ", record.sources);
}

}  // namespace

KernelRecord* KernelLog::add(std::string device, std::string kernel,
                             const std::vector<NodePtr>& nodes) {
  std::vector<std::string> ops, types, sources;
  for (const NodePtr& node : nodes) {
    for (const Type& type : node->results) types.push_back(str(type));
    const bool is_group = node->is("fused");
    for (const NodePtr& part :
         is_group ? topological_order(node->regions[0].results) : std::vector{node}) {
      if (is_group && part->operands.empty()) continue;
      ops.emplace_back(part->op->name);
      sources.push_back(
          str(part->source, part->is_backward && part->source.file != nullptr ? "'" : ""));
    }
  }
  const std::scoped_lock lock(mutex_);
  KernelRecord& record = records_.emplace_back();
  record.device = std::move(device);
  record.kernel = std::move(kernel);
  record.ops = list_distinct(ops);
  record.types = list_distinct(types);
  record.sources = list_distinct(sources);
  record.depth = depth;
  return &record;
}

void KernelLog::note(const std::string& line) {
  const std::scoped_lock lock(mutex_);
  notes_ += escaped(line) + '\n';
}

std::string KernelLog::listing() const {
  const std::scoped_lock lock(mutex_);
  std::string text;
  for (const KernelRecord& record : records_) text += line_of(record);
  return text + notes_;
}

std::string KernelLog::profile() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::pair<int64_t, const KernelRecord*>> ran;
  int64_t total = 0;
  for (const KernelRecord& record : records_) {
    if (record.calls > 0) total += ran.emplace_back(record.nanoseconds, &record).first;
  }
  std::stable_sort(ran.begin(), ran.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::string text =
      " share   us/call     calls  device    kernel    ops -> results  # lines (' is backward)\n";
  for (const auto& [nanoseconds, record] : ran) {
    const auto time = static_cast<double>(nanoseconds);
    const int64_t calls = record->calls;
    text += absl::StrFormat("%5.1f%% %9.2f %9d  %s",
                            100 * time / static_cast<double>(std::max<int64_t>(total, 1)),
                            time / 1e3 / static_cast<double>(calls), calls, line_of(*record));
  }
  return text;
}

}  // namespace lazygrad
