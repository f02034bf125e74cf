"""Evaluate a policy's bare law u(t, x) with nothing but msgpack.

Usage: python3 evaluate.py POLICY < states.csv

Like `ebbctl eval`, it reads a header of t and the state names, and writes one row
of inputs for each row, for the policy's own goal. The file format is described in
docs/policy.md.
"""

import csv
import hashlib
import math
import operator
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgpack

Record = dict[str, Any]

# Any other op is the function of that name in math.
OPS: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "min": lambda a, b: a if a < b or math.isnan(a) else b,
    "max": lambda a, b: a if a > b or math.isnan(a) else b,
    "round": lambda a: round(a, 0),
    "sign": lambda a: math.copysign(1, a) if abs(a) > 0 else a,
    "select": lambda cond, a, b: a if cond > 0 else b,
    "detach": lambda a: a,
}

ACTIVATIONS: dict[str, Callable[[float], float]] = {
    "relu": lambda z: max(z, 0.0),
    "tanh": math.tanh,
    "silu": lambda z: z * (1 + math.tanh(z / 2)) / 2,
}


def load(path: Path) -> Record:
    data = path.read_bytes()
    if hashlib.sha256(data[:-32]).digest() != data[-32:]:
        raise ValueError(f"{path} is damaged, or is not a policy file")
    file = msgpack.unpackb(data)
    if (file["format"], file["version"]) != ("ebbctl-policy", 1):
        raise ValueError(f"{path} is not a policy file of version 1")
    policy: Record = file["policy"]
    return policy


def run_listing(listing: Record, inputs: list[float]) -> list[float]:
    values = list(inputs)
    for node in listing["nodes"] or []:
        if node["op"] == "const":
            values.append(node.get("value", 0.0))
            continue
        op = OPS.get(node["op"]) or getattr(math, node["op"])
        try:
            values.append(op(*(values[i] for i in node["args"])))
        except (ArithmeticError, ValueError):  # a later select may discard it
            values.append(math.nan)
    return [values[i] for i in listing["outputs"]]


def run_network(network: Record, x: list[float]) -> list[float]:
    for depth, layer in enumerate(network["layers"]):
        if depth > 0:
            x = [ACTIVATIONS[network["activation"]](z) for z in x]
        rows = struct.iter_unpack(f"<{len(x)}f", layer["weights"])
        biases = struct.iter_unpack("<f", layer["biases"])
        x = [
            bias + sum(map(operator.mul, row, x))
            for row, (bias,) in zip(rows, biases, strict=True)
        ]
    return x


def evaluate(policy: Record, t: float, x: list[float]) -> list[float]:
    law = policy["law"]
    if law["timed"] and t >= policy["horizon"] - 1e-6 / policy["rate"]:
        u = run_listing(law["holder"], x + x) if law["holder"] else policy["rest"]
    else:
        moves = enumerate(policy["moves"]["states"] or [])
        target = [policy["goal"][i] for i, m in moves if m["kind"] == "set-point"]
        args = [max(t, 0.0), *x, *target, *policy["rest"]]
        if policy["network"]:
            features = run_listing(law["features"], args)
            args += features + run_network(policy["network"], features)
        u = run_listing(law["output"], args)
    return [
        min(max(v, low), high) if math.isfinite(v) else math.nan
        for v, low, high in zip(u, policy["low"], policy["high"], strict=True)
    ]


def main() -> None:
    policy = load(Path(sys.argv[1]))
    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(policy["inputs"])
    for row in csv.DictReader(sys.stdin):
        x = [float(row[name]) for name in policy["states"]]
        out.writerow(evaluate(policy, float(row["t"]), x))


if __name__ == "__main__":
    main()
