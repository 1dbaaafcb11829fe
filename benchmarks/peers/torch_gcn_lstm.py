"""Training steps of MTL-Recurrent GCN in PyTorch. Usage: torch_gcn_lstm.py pyg|fused PROBLEM.npz"""

import importlib.metadata
import json
import runpy
import statistics
import sys
import time
import warnings

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn import functional

side, data = sys.argv[1], np.load(sys.argv[2])
torch.set_num_threads(1)
warnings.filterwarnings("ignore", "Sparse")
weights = {name: torch.tensor(data[name], requires_grad=True) for name in data if "." in name}
features, ends, lead = (torch.tensor(data[name]) for name in ("features", "ends", "lead"))
graphs = [
    sp.csr_array((values, data["columns"], data["row_starts"]), copy=True)
    for values in data["values"]
]
for graph in graphs:
    graph.eliminate_zeros()


def pyg_encoder():
    # The package itself needs torch_sparse to import, and this one file does not.
    package = importlib.metadata.distribution("torch-geometric-temporal")
    source = package.locate_file("torch_geometric_temporal/nn/recurrent/gconv_lstm.py")
    cell = runpy.run_path(str(source))["GConvLSTM"](32, 32, 3)
    for number, gate in enumerate("ifco"):
        for kind, name in (("x", "graph.input.weight"), ("h", "graph.hidden")):
            conv = getattr(cell, f"conv_{kind}_{gate}")
            conv.bias.requires_grad_(False)  # the paper has one bias a gate
            for linear, block in zip(
                conv.lins, weights[name].chunk(4, 1)[number].chunk(3), strict=True
            ):
                linear.weight.data.copy_(block.T)
    for gate, peephole in zip("ifo", weights["graph.peephole"], strict=True):
        getattr(cell, f"w_c_{gate}").data.copy_(peephole)
    edges = [torch.tensor(np.array(graph.nonzero()), dtype=torch.long) for graph in graphs]

    def encode():
        hidden = memory = None
        for index in edges:
            hidden, memory = cell(features, index, H=hidden, C=memory, lambda_max=torch.tensor(2.0))
        return hidden[ends]

    return encode, list(cell.parameters())


class SymmetricProduct(torch.autograd.Function):
    @staticmethod
    def forward(context, matrix, x):
        context.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(context, gradient):
        return None, context.matrix @ gradient.contiguous()


def fused_encoder():
    """It spares itself all that `graph_lstm` does, and drops the edges that are not yet made."""

    def basis(matrix, x, rows=slice(None)):
        first = -SymmetricProduct.apply(matrix, x)
        own, second = x[rows], SymmetricProduct.apply(matrix, first)[rows]
        return torch.cat([own, first[rows], -2 * second - own], 1)

    matrices = [torch.sparse_csr_tensor(g.indptr, g.indices, g.data, g.shape) for g in graphs]
    bases = [basis(matrix, features) for matrix in matrices]
    weight, bias = weights["graph.input.weight"], weights["graph.input.bias"]
    no_forgetting = torch.cat([torch.arange(32), torch.arange(64, 128)])

    def encode():
        peephole = weights["graph.peephole"]
        i, c, o = torch.addmm(bias[no_forgetting], bases[0], weight[:, no_forgetting]).chunk(3, 1)
        memory = i.sigmoid() * c.tanh()
        hidden = o.addcmul(peephole[2], memory).sigmoid() * memory.tanh()
        for matrix, inputs in zip(matrices[1:], bases[1:], strict=True):
            rows = ends if matrix is matrices[-1] else slice(None)
            gates, memory = torch.addmm(bias, inputs[rows], weight), memory[rows]
            gates.addmm_(basis(matrix, hidden, rows), weights["graph.hidden"])
            i, f, c, o = gates.chunk(4, 1)
            kept = f.addcmul(peephole[1], memory).sigmoid() * memory
            memory = kept.addcmul(i.addcmul(peephole[0], memory).sigmoid(), c.tanh())
            hidden = o.addcmul(peephole[2], memory).sigmoid() * memory.tanh()
        return hidden

    return encode, []


def dense(name, x):
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def loss():
    nodes = dense("node", encode().relu()).relu()
    outputs = dense(
        "heads", dense("shared", dense("pair", torch.cat(nodes.chunk(2), 1)).relu()).relu()
    )
    link_loss = functional.binary_cross_entropy_with_logits(outputs[:, 0], (lead < 4).float())
    return 0.6 * link_loss + 0.4 * functional.cross_entropy(outputs[:, 2:], lead)


encode, parameters = pyg_encoder() if side == "pyg" else fused_encoder()
optimiser = torch.optim.Adam([*parameters, *weights.values()], 0.001)
losses, seconds = [], []
for _ in range(1 if side == "pyg" else 8):
    start = time.process_time()
    optimiser.zero_grad()
    (value := loss()).backward()
    optimiser.step()
    seconds.append(time.process_time() - start)
    losses.append(value.item())
print(json.dumps({"losses": losses[:2], "step_seconds": statistics.median(seconds[1:] or seconds)}))
