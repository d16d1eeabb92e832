"""Reads pictures through a frozen Hugging Face model."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from ... import Error
from ._frozen import FrozenModel
from ._hub import failing_as, loading, model_named
from ._picture_files import PictureFile

Pictures = Sequence[str | os.PathLike[str] | PictureFile]

_HIDDEN, _DROPOUT = 128, 0.5
_SCALE = 0.2  # the features are many, so at full size they would make the first steps too large


class PretrainedPictureReader(nn.Module):
    """Gives logits for the paths of pictures, from the features of a frozen Hugging Face model.

    The model sees each whole picture, at its own resolution and with its own normalisation. The
    features are kept in the user's cache, and `state_dict` holds none of the model's weights.

    Args:
        name: The model's name or folder.
        outputs: The number of logits.
    """

    __module__ = "ruleengine.neural.networks"
    mean: Tensor
    spread: Tensor
    probe: Tensor

    def __init__(self, name: str, outputs: int) -> None:
        super().__init__()
        self._name, self._frozen = name, _PictureModel(name)
        width = self._frozen.width
        self.register_buffer("probe", self._frozen.probe.clone())
        self.register_load_state_dict_post_hook(PretrainedPictureReader._require_the_same_model)  # type: ignore[no-untyped-call]
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.decide = nn.Sequential(
            nn.Dropout(_DROPOUT), nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, outputs)
        )

    def _require_the_same_model(self, unused_keys: object) -> None:
        """Weights that were trained on another model's features would give wrong answers."""
        then, now = self.probe.cpu().float(), self._frozen.probe
        if (then - now).norm() > 0.05 * now.norm():
            advice = "restore the model that was used, or train again"
            raise Error(f"the encoder {self._name} has changed since training; {advice}")

    def fit(self, pictures: Pictures) -> None:
        """Learn the scale of the features from some training pictures, before the first step."""
        spread, self.mean = torch.std_mean(self._features(pictures), 0, correction=0)
        # A feature that hardly varies here must not explode when it does later.
        self.spread = spread.clamp(min=0.1 * float(spread.mean()) or 1.0)

    def forward(self, pictures: Pictures) -> Tensor:
        logits: Tensor = self.decide(_SCALE * (self._features(pictures) - self.mean) / self.spread)
        return logits

    def _features(self, pictures: Pictures) -> Tensor:
        files = [p if isinstance(p, PictureFile) else PictureFile.at(Path(p)) for p in pictures]
        self._frozen.device = self.mean.device
        return torch.stack(self._frozen.features(files)).to(self.mean.device, self.mean.dtype)


class _PictureModel(FrozenModel):
    at_once = 8

    def __init__(self, name: str) -> None:
        with loading(name) as transformers:
            self.processor = transformers.AutoImageProcessor.from_pretrained(
                name, trust_remote_code=False
            )
            model = model_named(transformers, name)
        self.model, self.device = getattr(model, "vision_model", model).eval(), torch.device("cpu")
        with failing_as(f"cannot use the encoder {name}, a {type(self.model).__name__}"):
            self._try_out()
        super().__init__(self.processor.to_json_string() + name, self.model)

    def _try_out(self) -> None:
        picture = Image.linear_gradient("L").convert("RGB")
        height, width = self.processor([picture], return_tensors="pt").pixel_values.shape[-2:]
        self.size = width, height
        first, second = self._read([picture, picture]).half().float()
        if not torch.allclose(first, second, rtol=1e-2, atol=1e-2):
            raise Error("it gives the same picture other features each time")
        self.probe, self.width = first, len(first)

    def _contents(self, item: PictureFile) -> bytes:
        return item.digest()

    def _computed(self, items: Sequence[PictureFile]) -> Sequence[Tensor]:
        return list(self._read([file.opened() for file in items]))

    @torch.no_grad()
    def _read(self, pictures: Sequence[Image.Image]) -> Tensor:
        # The processor would cut off the edges, where the evidence may lie.
        whole = [
            each.convert("RGB").resize(self.size, Image.Resampling.BICUBIC) for each in pictures
        ]
        uncut = {"do_center_crop": False} if getattr(self.processor, "do_center_crop", 0) else {}
        pixels = self.processor(whole, do_resize=False, return_tensors="pt", **uncut).pixel_values
        if next(self.model.parameters()).device != self.device:
            self.model.to(self.device)
        states: Tensor = self.model(pixel_values=pixels.to(self.device)).last_hidden_state
        if states.dim() == 4:  # maps, from convolutions
            return states.mean((2, 3))
        return torch.cat([states[:, 0], states.mean(1)], 1)
