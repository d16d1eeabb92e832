"""Reads CLEVR's scenes and questions, and describes each object by a frozen picture model."""

import gzip
import json
import tarfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from ruleengine import Term

ENCODER = "facebook/dinov2-small"
CROP, PATCHES = 84, 6  # the side of an object's crop, in pixels and in the encoder's patches
CELL, CELLS = 6, 7  # the side of a cell of mean colour in pixels, and of their grid in cells
MOST_OBJECTS = 10


class Question(NamedTuple):
    scene: int  # its place among the scenes
    term: Term
    answer: Any
    steps: int
    kind: str  # the program's last function


def read_scenes(folder: Path) -> list[dict[str, Any]]:
    with gzip.open(folder / "scenes.json.gz") as file:
        return sorted(json.load(file)["scenes"], key=lambda scene: scene["image_index"])


def read_questions(folder: Path, scenes: list[dict[str, Any]]) -> list[Question]:
    places = {scene["image_index"]: place for place, scene in enumerate(scenes)}
    with gzip.open(folder / "questions.jsonl.gz") as file:
        records = [json.loads(line) for line in file]
    return [
        Question(
            places[each["image_index"]],
            as_term(each["program"]),
            each["answer"],
            len(each["program"]),
            each["program"][-1]["function"],
        )
        for each in records
    ]


def as_term(program: list[dict[str, Any]]) -> Term:
    """A step such as `filter_color` with the value `red` becomes `filter(color, red, Input)`."""
    terms: list[Any] = []
    for step in program:
        name, _, attribute = step["function"].partition("_")
        if name not in ("filter", "same", "query"):
            attribute = ""
        arguments = [*attribute.split(), *step["value_inputs"], *(terms[n] for n in step["inputs"])]
        terms.append(Term(name, arguments) if arguments else name)
    return terms[-1]


def centres(scenes: list[dict[str, Any]]) -> Tensor:
    """Return each object's x and y in the picture, `[scenes, objects, 2]`."""
    return padded([torch.tensor([o["pixel_coords"][:2] for o in s["objects"]]) for s in scenes])


def padded(by_scene: list[Tensor]) -> Tensor:
    return torch.stack([pad(own, [0, 0, 0, MOST_OBJECTS - len(own)]) for own in by_scene]).float()


@torch.no_grad()
def looks(folder: Path, scenes: list[dict[str, Any]]) -> Tensor:
    """Return, for a crop around each object, the encoder's features and then the cells."""
    from transformers import AutoModel

    encoder, described = AutoModel.from_pretrained(ENCODER).eval(), []
    mean, spread = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    with tarfile.open(folder / "images.tar.gz") as archive:
        files = {Path(each.name).name: each for each in archive}
        for scene in scenes:
            file = archive.extractfile(files[f"CLEVR_train_{scene['image_index']:06}.jpg"])
            crops = _crops(Image.open(file).convert("RGB"), scene)
            tokens = encoder(((crops - mean) / spread).movedim(-1, 1)).last_hidden_state
            middle = _middle(tokens[:, 1:].unflatten(1, (PATCHES, PATCHES)), 2)
            described.append(
                torch.cat([tokens[:, 0], middle.flatten(1, 2).mean(1), _cells(crops)], 1)
            )
    return padded(described)


def _crops(picture: Image.Image, scene: dict[str, Any]) -> Tensor:
    half, points = CROP // 2, [each["pixel_coords"][:2] for each in scene["objects"]]
    crops = [picture.crop((x - half, y - half, x + half, y + half)) for x, y in points]
    return torch.tensor(np.stack(crops)) / 255


def _cells(crops: Tensor) -> Tensor:
    """Return the logarithms of each cell's mean red, green and blue."""
    means = avg_pool2d(_middle(crops, CELL * CELLS).movedim(-1, 1), CELL)
    return (means + 0.02).log().movedim(1, -1).flatten(1)


def _middle(squares: Tensor, side: int) -> Tensor:
    start = (squares.shape[1] - side) // 2
    return squares[:, start : start + side, start : start + side]
