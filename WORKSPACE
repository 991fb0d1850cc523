workspace(name = "lazygrad")

load("//third_party:dependencies.bzl", "lazygrad_dependencies")
load("//third_party:openvino.bzl", "openvino_package")

lazygrad_dependencies()

openvino_package(name = "lazygrad_openvino")

# Bazel's built-in tools load these and would download them.
[
    local_repository(
        name = name,
        path = "third_party/bazel_rules",
    )
    for name in [
        "bazel_skylib",
        "remote_coverage_tools",
        "rules_cc",
        "rules_java",
        "rules_python",
    ]
]
