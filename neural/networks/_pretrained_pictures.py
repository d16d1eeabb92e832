"""Reads pictures through a frozen Hugging Face model."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from tqdm import tqdm

from ... import Error
from . import _feature_cache
from ._picture_files import PictureFile

Pictures = Sequence[str | os.PathLike[str] | PictureFile]

_PICTURES_AT_ONCE = 8
_KEPT_BYTES = 256 << 20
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
        self._name, self._frozen = name, _FrozenModel(name)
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
        return self._frozen(files, self.mean.device).to(self.mean.device, self.mean.dtype)


def reads_pictures(name: str) -> bool:
    """Return whether a Hugging Face model reads pictures, and not just text."""
    config = _config(name)
    return hasattr(config, "vision_config") or hasattr(config, "num_channels")


class _FrozenModel:
    """It is no module, so checkpoints hold none of its weights."""

    def __init__(self, name: str) -> None:
        self.processor, self.model = _loaded(name)
        try:
            self._try_out()
        except Exception as error:  # each architecture fails in its own way
            cause = f"cannot use the encoder {name}, a {type(self.model).__name__}"
            raise Error(f"{cause}: {error}".partition("\n")[0]) from None
        self._known: dict[PictureFile, Tensor] = {}
        # A folder's files may change under the same name.
        self._fingerprint = hashlib.sha256(self.processor.to_json_string().encode())
        self._fingerprint.update(name.encode())
        for part, weights in self.model.named_parameters():
            if "pooler" not in part:  # it is never read, and many models start it at random
                self._fingerprint.update(weights.detach().flatten()[-256:].numpy().tobytes())

    def _try_out(self) -> None:
        picture = Image.linear_gradient("L").convert("RGB")
        height, width = self.processor([picture], return_tensors="pt").pixel_values.shape[-2:]
        self.size = width, height
        first, second = self._computed([picture, picture], torch.device("cpu")).float()
        if not torch.allclose(first, second, rtol=1e-2, atol=1e-2):
            raise Error("it gives the same picture other features each time")
        self.probe, self.width = first, len(first)

    def __call__(self, files: Sequence[PictureFile], device: torch.device) -> Tensor:
        if 2 * self.width * len(self._known) > _KEPT_BYTES:
            self._known.clear()
        keys = {file: self._key(file) for file in files if file not in self._known}
        found = _feature_cache.recalled(keys.values())
        new = list({key: file for file, key in keys.items() if key not in found}.items())
        starts = range(0, len(new), _PICTURES_AT_ONCE)
        for low in tqdm(starts, "encoding pictures", leave=False, delay=2, disable=None):
            some = dict(new[low : low + _PICTURES_AT_ONCE])
            features = self._computed([file.opened() for file in some.values()], device)
            _feature_cache.store(computed := dict(zip(some, features, strict=True)))
            found |= computed
        self._known |= {file: found[key] for file, key in keys.items()}
        return torch.stack([self._known[file] for file in files])

    def _key(self, file: PictureFile) -> bytes:
        digest = self._fingerprint.copy()
        digest.update(file.digest())
        return digest.digest()

    @torch.no_grad()
    def _computed(self, pictures: Sequence[Image.Image], device: torch.device) -> Tensor:
        # The processor would cut off the edges, where the evidence may lie.
        whole = [
            each.convert("RGB").resize(self.size, Image.Resampling.BICUBIC) for each in pictures
        ]
        uncut = {"do_center_crop": False} if getattr(self.processor, "do_center_crop", 0) else {}
        pixels = self.processor(whole, do_resize=False, return_tensors="pt", **uncut).pixel_values
        if next(self.model.parameters()).device != device:
            self.model.to(device)
        states: Tensor = self.model(pixel_values=pixels.to(device)).last_hidden_state
        if states.dim() == 4:  # maps, from convolutions
            return states.mean((2, 3)).cpu().half()
        return torch.cat([states[:, 0], states.mean(1)], 1).cpu().half()


def _transformers(name: str) -> Any:
    try:
        import transformers
    except ImportError:
        advice = 'pip install "ruleengine-nesy[text]"'
        raise Error(f"the encoder {name} needs transformers: {advice}") from None
    # It would print a long warning about the classifier, which is not loaded.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _config(name: str) -> Any:
    transformers = _transformers(name)
    try:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        raise _unloadable(name, error) from None


def _loaded(name: str) -> tuple[Any, Any]:
    """Return a model's image processor, and the part that reads pictures. No code comes along."""
    transformers = _transformers(name)
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32
        )
    except Exception as error:  # the hub, the files and the architectures each fail their own way
        raise _unloadable(name, error) from None
    return processor, getattr(model, "vision_model", model).eval()


def _unloadable(name: str, error: Exception) -> Error:
    cause = str(error).strip().partition("\n")[0]
    return Error(
        f"cannot load the encoder {name}: {cause}\nexpected a Hugging Face model's name or folder"
    )
