#include "lazygrad/runtime/offload/loader.h"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lazygrad/graph/status.h"
#include "lazygrad/graph/thread_pool.h"

namespace lazygrad {
namespace {

namespace fs = std::filesystem;

std::map<std::string, fs::path> installed_plugins() {
  std::map<std::string, fs::path> plugins;
  std::error_code ignored;
  for (const fs::path& folder : plugin_folders()) {
    for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
      if (file.extension() == ".so") plugins.emplace(file.stem(), file);
    }
  }
  return plugins;
}

absl::StatusOr<fs::path> locate(const std::string& name) {
  if (name.find('/') != std::string::npos || name.ends_with(".so")) return fs::absolute(name);
  const std::map<std::string, fs::path> plugins = installed_plugins();
  if (plugins.contains(name)) return plugins.at(name);
  if (name == "openvino")
    return absl::NotFoundError(
        "the plugin openvino.so is not installed; './dev openvino' builds it");
  std::string names = "cpu, reference";
  for (const auto& [other, path] : plugins) names += ", " + other;
  return absl::NotFoundError(str("no device is named '", name, "'; there are: ", names));
}

// A plugin is never unloaded, since drivers leave threads behind.
absl::StatusOr<const lg_plugin*> load(const fs::path& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return absl::UnavailableError(str("cannot load ", path, ": ", dlerror()));
  auto* const entry =
      reinterpret_cast<decltype(&lazygrad_plugin)>(dlsym(library, "lazygrad_plugin"));
  const lg_plugin* const plugin = entry != nullptr ? entry() : nullptr;
  if (plugin == nullptr) return invalid(path, " is no plugin: it does not export lazygrad_plugin");
  if (plugin->version != LG_PLUGIN_VERSION) {
    return absl::FailedPreconditionError(
        str(path, " is for version ", plugin->version, " of the plugin interface, and this is ",
            "version ", LG_PLUGIN_VERSION, "; build it again with this lazygrad/plugin.h"));
  }
  if (!(plugin->list && plugin->open && plugin->close && plugin->allocate && plugin->free &&
        plugin->takes && plugin->compile && plugin->release && plugin->upload && plugin->download &&
        plugin->launch && plugin->wait))
    return invalid(path, " leaves out a function of lg_plugin");
  return plugin;
}

absl::StatusOr<std::vector<PluginDevice>> devices_of(const std::string& plugin_name) {
  LG_ASSIGN_OR_RETURN(const fs::path path, locate(plugin_name));
  LG_ASSIGN_OR_RETURN(const lg_plugin* plugin, load(path));
  std::vector<PluginDevice> devices;
  auto add = [&](const lg_device_info& info) {
    const auto text = [](const char* given) { return std::string(given != nullptr ? given : ""); };
    devices.push_back({plugin,
                       text(info.instance),
                       {str(path.stem().string(), ":", text(info.instance)), text(info.description),
                        info.memory_bytes, info.max_allocation_bytes, text(info.precision),
                        text(info.unavailable)}});
  };
  const auto found = [](void* f, const lg_device_info* info) {
    (*static_cast<decltype(add)*>(f))(*info);
  };
  if (const lg_error error = plugin->list(found, &add)) return absl::UnavailableError(error);
  if (devices.empty()) return absl::UnavailableError("its plugin finds no device");
  return devices;
}

}  // namespace

std::vector<fs::path> plugin_folders() {
  std::vector<fs::path> folders;
  if (const char* const given = secure_getenv("LAZYGRAD_PLUGIN_PATH")) {
    for (const auto folder : absl::StrSplit(given, ':', absl::SkipEmpty()))
      folders.emplace_back(std::string(folder));
  }
  if (Dl_info library; dladdr(reinterpret_cast<void*>(&plugin_folders), &library) != 0 &&
                       std::string_view(library.dli_fname).find(".so") != std::string_view::npos)
    folders.push_back(fs::path(library.dli_fname).replace_filename("lazygrad"));
  std::error_code ignored;
  const fs::path program = fs::read_symlink("/proc/self/exe", ignored);
  folders.insert(folders.end(), {program.parent_path() / "../lib/lazygrad",
                                 program.string() + ".runfiles/lazygrad/plugins",
                                 "/usr/local/lib/lazygrad", "/usr/lib/lazygrad"});
  return folders;
}

absl::StatusOr<std::vector<DeviceRequest>> parse_devices(const std::string& text) {
  std::vector<DeviceRequest> requests;
  for (const auto piece : absl::StrSplit(text, ',')) {
    const std::string item(absl::StripAsciiWhitespace(piece));
    const size_t equals = item.find('=');
    if (item.empty() || (equals != std::string::npos && requests.empty()))
      return invalid("'", text,
                     "' is not a list of devices, each followed by its NAME=VALUE settings");
    if (equals == std::string::npos) {
      requests.push_back({item});
    } else {
      requests.back().settings[item.substr(0, equals)] = item.substr(equals + 1);
    }
  }
  return requests;
}

absl::StatusOr<PluginDevice> find_device(const std::string& name) {
  const size_t colon = name.find(':', name.rfind('/') + 1);
  const auto devices = devices_of(name.substr(0, colon));
  if (absl::IsNotFound(devices.status())) return devices.status();
  LG_RETURN_IF_ERROR(in_context(str("device '", name, "'"), devices.status()));
  std::vector<std::string> names;
  for (const PluginDevice& device : *devices) {
    names.push_back(device.info.name);
    if (colon != std::string::npos && device.instance != name.substr(colon + 1)) continue;
    if (device.info.unavailable.empty()) return device;
    return absl::UnavailableError(
        str("device '", device.info.name, "': ", device.info.unavailable));
  }
  return absl::NotFoundError(
      str("no device is named '", name, "'; its plugin has: ", absl::StrJoin(names, ", ")));
}

std::vector<DeviceInfo> list_devices() {
  const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::vector<DeviceInfo> all = {
      {"cpu", str("SIMD kernels on ", available_cores(), " cores"), memory},
      {"reference", "Plain kernels in f64, to compare with", memory}};
  std::set<std::string> plugins = {"openvino"};
  for (const auto& [name, path] : installed_plugins()) plugins.insert(name);
  for (const std::string& name : plugins) {
    const auto devices = devices_of(name);
    if (!devices.ok())
      all.push_back({.name = name, .unavailable = std::string(devices.status().message())});
    for (const PluginDevice& device : devices.value_or(std::vector<PluginDevice>()))
      all.push_back(device.info);
  }
  return all;
}

}  // namespace lazygrad
