"""The C++ rules with this project's flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

# Contracting a*b+c would make results depend on what the compiler inlines.
COPTS = ["-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Wno-subobject-linkage", "-ffp-contract=off"]

# Integer ops wrap, as NumPy's do. Eigen gets another name, since a program's own copy may be built
# with other flags, and the linker would mix the two.
_LIBRARY_COPTS = ["-fwrapv", "-fno-semantic-interposition", "-DEigen=LazygradEigen"]

# For code that builds graphs and does no arithmetic: it compiles in half the time.
QUICK = ["-O1"]

# A plugin exports only its entry.
PLUGIN = ["-fvisibility=hidden"]

def _as_one_file(name, srcs):
    """Joins sources, since most of a small file's build time goes to the same library headers."""
    folder = native.package_name()
    native.genrule(
        name = name + "_joined",
        outs = [name + ".joined.cc"],
        cmd = "printf '#include \"%s/%%s\"\\n' %s > $@" % (folder, " ".join(srcs)),
    )
    return [name + ".joined.cc"]

def lazygrad_library(name, srcs = [], copts = [], joined = True, **attributes):
    """A part of the library, whose headers are included as lazygrad/FOLDER/FILE.

    Unless `joined` is False, its sources compile as one file, so their private names must differ.
    """
    folder = native.package_name()
    cc_library(
        name = name,
        srcs = _as_one_file(name, srcs) if joined and srcs else srcs,
        textual_hdrs = srcs,
        copts = COPTS + _LIBRARY_COPTS + copts,
        include_prefix = "lazygrad/" + folder if folder else "lazygrad",
        local_defines = ["LAZYGRAD_INTERNAL"],
        alwayslink = True,
        **attributes
    )

def lazygrad_binary(name, copts = QUICK, **attributes):
    cc_binary(name = name, copts = COPTS + copts, linkopts = ["-Wl,--as-needed"], **attributes)

def lazygrad_test(name, srcs, deps = [], **attributes):
    cc_library(name = name + "_sources", testonly = True, textual_hdrs = srcs)
    cc_test(
        name = name,
        srcs = _as_one_file(name, srcs),
        copts = COPTS + ["-O0"],
        deps = deps + [name + "_sources", "//tests:support"],
        **attributes
    )
