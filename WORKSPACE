workspace(name = "lazygrad")

load("//third_party:dependencies.bzl", "lazygrad_dependencies")
load("//third_party:openvino.bzl", "openvino_package")

lazygrad_dependencies(offline = True)

openvino_package(name = "lazygrad_openvino")
