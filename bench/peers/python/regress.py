"""Train a tanh network with PyTorch's fused Adam, on one thread."""

import itertools
import math

import torch
from peer import read_work, serve

torch.set_num_threads(1)
torch.set_flush_denormal(True)
work = read_work()
layers = [
    (torch.tensor(w, requires_grad=True), torch.tensor(b, requires_grad=True))
    for w, b in zip(work["Net"]["Weights"], work["Net"]["Biases"])
]
optimiser = torch.optim.Adam(itertools.chain(*layers), fused=True)
# The batches are cut beforehand, so that a step fetches nothing.
inputs = torch.tensor(work["In"]).view(-1, work["Batch"], layers[0][0].shape[1])
labels = torch.tensor(work["Out"]).view(len(inputs), work["Batch"], -1)
batches = list(zip(inputs, labels))


def forward(x: torch.Tensor) -> torch.Tensor:
    for w, b in layers[:-1]:
        x = torch.nn.functional.linear(x, w, b).tanh_()
    return torch.nn.functional.linear(x, *layers[-1])


def step(x: torch.Tensor, y: torch.Tensor) -> None:
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(forward(x), y).backward()
    optimiser.step()


def turn() -> int:
    for batch in batches:
        step(*batch)
    return len(batches) * int(work["Batch"])


for k in range(work["CheckSteps"]):
    share = (1 + math.cos(math.pi * k / work["CheckSteps"])) / 2
    optimiser.param_groups[0]["lr"] = work["Rate"] * share
    step(*batches[0])
serve(forward(inputs[0]).flatten().tolist(), turn)
