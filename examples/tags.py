"""One rule gives the loss and the best sequence of a CRF with hard BIO constraints.

It is compared with the package `pytorch-crf`, on 32 sequences of 128 tags.
"""

import timeit

import torch
from common import rules, share
from torchcrf import CRF

from ruleengine.neural import Reasoner


def main() -> dict[str, float]:
    reasoner, crf = Reasoner(rules("tags.rules")), CRF(9, batch_first=True).requires_grad_(False)
    for scores in crf.parameters():
        scores.zero_()
    for inside in (2, 4, 6, 8):
        crf.start_transitions[inside] = crf.transitions[:, inside] = -1e4
        crf.transitions[[inside - 1, inside], inside] = 0.0
    logits = torch.randn(32, 128, 9, requires_grad=True)
    tags = reasoner(tag=logits).given().sample(1)["tag"][0]

    losses = (
        lambda: -reasoner(tag=logits).given().log_prob(tag=tags),
        lambda: -crf(logits, tags, reduction="none"),
    )
    decoders = (
        lambda: reasoner(tag=logits).given().mode()["tag"].tolist(),
        lambda: crf.decode(logits.detach()),
    )
    steps = [lambda loss=loss: loss().sum().backward() for loss in losses]
    for name, runs in [("loss and gradient", steps), ("best sequence", decoders)]:
        ours, theirs = (1e3 * min(timeit.repeat(run, number=1, repeat=10)) for run in runs)
        print(f"{name}: {ours:.1f} ms, and pytorch-crf {theirs:.1f} ms")
    return {
        "same loss": share(torch.isclose(losses[0](), losses[1](), atol=1e-3)),
        "same best sequence": float(decoders[0]() == decoders[1]()),
    }


if __name__ == "__main__":
    print(main())
