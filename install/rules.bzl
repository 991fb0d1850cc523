"""What packing needs of Bazel."""

def _linked_objects(ctx):
    inputs = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    objects = [file for input in inputs for library in input.libraries for file in library.pic_objects]
    return [DefaultInfo(files = depset(objects))]

# The object files of a library and of all that it depends on.
linked_objects = rule(_linked_objects, attrs = {"library": attr.label(providers = [CcInfo])})
