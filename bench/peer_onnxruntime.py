"""Times the infer workload in ONNX Runtime."""

from collections.abc import Iterator

import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from peer import BATCHES, Runner, Workload, check, load_workload, report


def runners(workload: Workload) -> Iterator[tuple[str, Runner]]:
    nodes, value = [], "x"
    for i in range(3):
        nodes.append(
            helper.make_node(
                "Gemm", [value, f"{i}.weight", f"{i}.bias"], [value := f"z{i}"], transB=1
            )
        )
        if i < 2:
            nodes.append(helper.make_node("Tanh", [value], [value := f"h{i}"]))
    graph = helper.make_graph(
        nodes,
        "infer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 16])],
        [helper.make_tensor_value_info(value, TensorProto.FLOAT, [1, 46])],
        [numpy_helper.from_array(x, name) for name, x in workload.weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = workload.threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    plain = Runner(lambda i: session.run([value], workload.batches[i % BATCHES])[0])
    check(workload, plain)
    yield "onnxruntime", plain

    row, result = workload.batches[0]["x"].copy(), workload.outputs[0].copy()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", onnxruntime.OrtValue.ortvalue_from_numpy(row))
    binding.bind_ortvalue_output(value, onnxruntime.OrtValue.ortvalue_from_numpy(result))
    yield "onnxruntime bound", Runner(lambda _: session.run_with_iobinding(binding))


if __name__ == "__main__":
    loaded = load_workload()
    report(loaded, runners(loaded))
