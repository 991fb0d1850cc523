"""The C++ rules with this project's flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

# Contracting a*b+c would make results depend on what the compiler inlines.
COPTS = ["-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-ffp-contract=off"]

# Integer ops wrap, as NumPy's do.
_LIBRARY_COPTS = ["-fwrapv", "-fno-semantic-interposition"]

# For code that builds graphs and does no arithmetic: it compiles in half the time.
QUICK = ["-O1"]

def lazygrad_library(name, copts = [], **attributes):
    """A part of the library, whose headers are included as lazygrad/FOLDER/FILE."""
    folder = native.package_name()
    cc_library(
        name = name,
        copts = COPTS + _LIBRARY_COPTS + copts,
        include_prefix = "lazygrad/" + folder if folder else "lazygrad",
        local_defines = ["LAZYGRAD_INTERNAL"],
        alwayslink = True,
        **attributes
    )

def lazygrad_binary(name, copts = QUICK, **attributes):
    cc_binary(name = name, copts = COPTS + copts, **attributes)

def lazygrad_test(name, deps = [], **attributes):
    cc_test(name = name, copts = COPTS + ["-O0"], deps = deps + ["//tests:support"], **attributes)
