// Finds plugins, and the devices that they have.
#pragma once

#include <filesystem>
#include <map>

#include "lazygrad/plugin.h"
#include "lazygrad/runtime/devices.h"

namespace lazygrad {

std::vector<std::filesystem::path> plugin_folders();  // In the order of searching.

// One item of SessionOptions::device, with the settings that follow it.
struct DeviceRequest {
  std::string name;
  std::map<std::string, std::string> settings = {};
};
absl::StatusOr<std::vector<DeviceRequest>> parse_devices(const std::string& text);

struct PluginDevice {
  const lg_plugin* plugin = nullptr;
  std::string instance;
  DeviceInfo info;
};
// By PLUGIN or PLUGIN:INSTANCE, where PLUGIN is a name or a path. It must be available.
absl::StatusOr<PluginDevice> find_device(const std::string& name);

}  // namespace lazygrad
