"""Write the network on standard input to standard output, as an ONNX model."""

import sys

from onnx import TensorProto, helper
from peer import read_work

net = read_work()
nodes, tensors, value = [], [], "x"
for i, (weights, biases) in enumerate(zip(net["Weights"], net["Biases"])):
    # Inputs by outputs, so that Gemm transposes nothing.
    flat = [w for column in zip(*weights) for w in column]
    shape = [len(weights[0]), len(weights)]
    tensors.append(helper.make_tensor(f"w{i}", TensorProto.FLOAT, shape, flat))
    tensors.append(helper.make_tensor(f"b{i}", TensorProto.FLOAT, shape[1:], biases))
    last = i == len(net["Weights"]) - 1
    z = "y" if last else f"z{i}"
    nodes.append(helper.make_node("Gemm", [value, f"w{i}", f"b{i}"], [z]))
    if not last:
        value = f"h{i}"
        nodes.append(helper.make_node(net["Activation"].title(), [z], [value]))

x, y = (
    helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, width])
    for name, width in (("x", len(net["Weights"][0][0])), ("y", len(net["Biases"][-1])))
)
graph = helper.make_graph(nodes, "network", [x], [y], tensors)
model = helper.make_model_gen_version(
    graph, opset_imports=[helper.make_opsetid("", 17)]
)
sys.stdout.buffer.write(model.SerializeToString())
