# shellcheck shell=bash
# What the tests of the packages share. Each works in an empty folder, with the checkout at $root.
set -euo pipefail
root=$PWD
cd "${TEST_TMPDIR:?}"

# The code blocks of one language in a page.
blocks() { awk -v start="\`\`\`$1" '/^```/ { inside = $0 == start; next } inside' "$root/$2"; }

# Row i has a one at pixel i % 10, and that as its label.
write_training_data() {
  python3 - <<'PROGRAM'
import struct, zipfile
with zipfile.ZipFile("train.npz", "w") as archive:
    for name, dtype, code, shape, values in [
        ("x", "<f4", "f", (200, 784), [float(j == i % 10) for i in range(200) for j in range(784)]),
        ("y", "<i8", "q", (200,), [i % 10 for i in range(200)]),
    ]:
        header = repr({"descr": dtype, "fortran_order": False, "shape": shape}).ljust(117) + "\n"
        archive.writestr(name + ".npy", b"\x93NUMPY\1\0\x76\0" + header.encode() + struct.pack(f"<{len(values)}{code}", *values))
PROGRAM
}

# After a program has trained model.lgraph and reloaded it, the command $1 finishes the job.
expect_a_model_that_learns() {
  "$1" train model.lgraph --input train.npz --epochs 30 -o model.lgraph 2>/dev/null
  [[ $("$1" run model.lgraph --input train.npz) == "label: [0 1 2 3 4 5 6 7 8 9 0 1"* ]]
}
