"""The enumerated worlds of random programs with inputs, as differentiable sums."""

import math
from functools import cache

import torch
from programs import RandomProgram

import ruleengine


@cache
def problem(seed, evidence=True, negation=True):
    """Return the rules, and each world that meets the evidence with its weight and answers."""
    program = RandomProgram(seed, True, negation and seed % 2, evidence, negation)
    worlds = [
        (c, w, {k for k in range(3) if ("out", (k,)) in true})
        for c, w, true, met in program.worlds()
        if met
    ]
    return ruleengine.loads(program.text), worlds


def logits(seed, size, scale=1.0):
    generator = torch.Generator().manual_seed(seed)
    shapes = {"c": (size, 2, 3), "b": (size, 2)}
    return {
        n: (torch.randn(s, generator=generator).double() * scale).requires_grad_()
        for n, s in shapes.items()
    }


def log_weights(worlds, inputs):
    """[batch, worlds]"""
    c = inputs["c"].log_softmax(-1)
    b = torch.nn.functional.logsigmoid(torch.stack([-inputs["b"], inputs["b"]], -1))
    z = torch.tensor([z[:4] for z, _, _ in worlds], dtype=torch.long).reshape(-1, 4).T
    priors = torch.tensor([math.log(w) for _, w, _ in worlds], dtype=torch.float64)
    return c[:, 0, z[0]] + c[:, 1, z[1]] + b[:, 0, z[2]] + b[:, 1, z[3]] + priors


def log_total(worlds, inputs, wanted):
    kept = torch.tensor([wanted(answers) for _, _, answers in worlds], dtype=torch.bool)
    return log_weights(worlds, inputs)[:, kept].logsumexp(1)


def gradients(values, inputs):
    weights = torch.linspace(-1, 2, values.numel()).view_as(values).masked_fill(values.isinf(), 0)
    total = (values.nan_to_num(neginf=0) * weights).sum() + sum(
        0 * x.sum() for x in inputs.values()
    )
    return torch.autograd.grad(total, list(inputs.values()), retain_graph=True)
