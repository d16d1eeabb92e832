"""Writes a few samples for every kind of task: enough to run it, and too few to learn it.

The runs in `stored/` were trained on exactly these, so add to them and change nothing.
"""

import json
import random

import numpy as np
from PIL import Image
from stories import write_clutrr, write_timebank

SYMBOLS = "123456789+-*/"
MIXED = """\
neural seen(int) -> 0..2.
neural said -> {no, yes}.
neural felt.
given how -> {add, keep}.
facts bonus(level, points) from "bonus.csv".
output total/1.

gain(P) :- said(yes), felt, bonus(high, P).
gain(0) :- said(no) ; \\+ felt.
total(S + P) :- how(add), S is sum(D, I : seen(I, D)), gain(P).
total(D) :- how(keep), seen(0, D).
"""
RELATIVES = """\
import "kinship".
type word = {gran, kid}.
type step = {grandparent, child}.
given first -> word.
given second -> word.
learned means(word) -> step.
output answer(kin).

grandparent(me, you) :- first(W), means(W, grandparent).
child(me, you) :- first(W), means(W, child).
child(you, them) :- second(W), means(W, child).
answer(R) :- kin(me, them, R).
"""
OWN_TASK = """\
import torch

import ruleengine
from ruleengine.neural import Adapter, Example, Task


class Order(Task):
    rules = "order.rules"

    def examples(self, data):
        examples = [Example(torch.eye(2)[[n % 2, n % 2]], n % 2 == 0) for n in range(12)]
        return examples[:10], examples[10:]

    def network(self):
        return Adapter(ruleengine.load(self.rules), "hop", torch.nn.Linear(2, 2))

    def read(self, arguments):
        return torch.eye(2)[list(map(int, arguments))]
"""
ORDER = """\
import "temporal/allen".
neural hop(0..1) -> {overlaps, during}.
output touches/0.

overlaps(I, I + 1) :- hop(I, overlaps).
during(I, I + 1) :- hop(I, during).
touches :- meets(0, 2).
"""


def write_all(folder):
    for name in ("stories", "events", "hwf", "table"):
        (folder / name).mkdir()
    write_clutrr(folder / "stories", train=12, test=2)
    write_timebank(folder / "events", train=2)
    write_handwriting(folder)
    write_tables(folder / "table")
    (folder / "order_task.py").write_text(OWN_TASK)
    (folder / "order.rules").write_text(ORDER)
    return folder


def blot(number, side):
    """Return dark blocks on white, in a pattern that depends on the number alone."""
    dice = random.Random(number)
    blocks = np.array([[dice.choice((0, 255)) for _ in range(4)] for _ in range(4)], np.uint8)
    size = side // 6
    pixels = blocks.repeat(size, 0).repeat(size, 1)
    return np.pad(pixels, (size, side - 5 * size), constant_values=255)


def write_handwriting(folder):
    labels = (np.arange(32) * 7 % 10).astype(np.uint8)
    pictures = np.stack([255 - blot(int(label), 28) for label in labels])
    parts = {"x_train": pictures[:24], "y_train": labels[:24]}
    np.savez(folder / "mnist.npz", **parts, x_test=pictures[24:], y_test=labels[24:])
    (symbols := folder / "hwf/Handwritten_Math_Symbols").mkdir()
    for number in range(len(SYMBOLS)):
        Image.fromarray(blot(number, 45)).save(symbols / f"{number}.png")
    texts = ["1+2", "3-4", "5*6", "7/8", "9"]
    entries = [
        {"expr": text, "res": eval(text), "img_paths": [f"{SYMBOLS.index(s)}.png" for s in text]}
        for text in texts
    ]
    for name in ("train", "test"):
        (folder / f"hwf/expr_{name}.json").write_text(json.dumps(entries))


def write_tables(folder):
    for number in range(3):
        Image.fromarray(blot(number, 12)).save(folder / f"{number}.png")
        Image.fromarray(blot(number, 12).astype(np.uint16) * 200).save(folder / f"deep{number}.png")
        np.save(folder / f"{number}.npy", np.eye(3)[number])
    lines = ["seen_0,seen_1,said,felt,how,answer"]
    for n in range(12):
        first, second, is_added = n % 3, n // 4, n % 2
        cells = [f"{first}.png", f"deep{second}.png", ("no", "yes")[second % 2], f"{first}.npy"]
        answer = first + second * is_added
        lines.append(",".join([*cells, ("keep", "add")[is_added], str(answer)]))
    (folder / "mixed.csv").write_text("\n".join(lines) + "\n")
    (folder / "mixed.rules").write_text(MIXED)
    (folder / "bonus.csv").write_text("level,points\nhigh,2\nlow,1\n")
    rows = "gran,kid,pibling\nkid,kid,grandchild\n" * 4
    (folder / "relatives.csv").write_text("first,second,answer\n" + rows)
    (folder / "relatives.rules").write_text(RELATIVES)


def write_encoders(folder):
    """Write Hugging Face models for text and pictures, whose weights follow from their shapes."""
    import torch
    import transformers

    letters = list("abcdefghijklmnopqrstuvwxyz.")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2}
    configs = {
        "bert": transformers.BertConfig(vocab_size=len(tokens), num_hidden_layers=3, **sizes),
        "vit": transformers.ViTConfig(image_size=16, patch_size=8, num_hidden_layers=1, **sizes),
    }
    for name, config in configs.items():
        model = transformers.AutoModel.from_config(config)
        for weights in model.parameters():
            places = torch.arange(weights.numel(), dtype=torch.float64).view(weights.shape)
            weights.data.copy_((places**2 % 101).cos() / 2)
        model.save_pretrained(folder / name)
    (folder / "bert/vocab.txt").write_text("\n".join(tokens))
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    (folder / "vit/preprocessor_config.json").write_text(json.dumps(processor))
