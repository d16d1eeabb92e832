"""`--encoder` on pictures, with tiny models that are made here, and a network's `picture_size`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from second_device import second_device

from ruleengine import Error
from ruleengine.neural import load_run
from ruleengine.neural.networks import PretrainedPictureReader, open_grey

MEAN, SPREAD = [0.2, 0.4, 0.6], [0.5, 0.25, 0.125]
TRAIN = ("train", "hue.rules", "--data", "table.csv", "--out", "run")


def saved_model(kind, seed=0):
    """Its processor would cut 16 pixels out of 24, as those of many real models cut."""
    torch.manual_seed(seed)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 8, "image_size": 16, "patch_size": 8}
    config = {
        "vit": lambda: transformers.ViTConfig(**sizes),
        "resnet": lambda: transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1]),
        "clip": lambda: transformers.CLIPConfig(text_config=sizes, vision_config=sizes),
        "mae": lambda: transformers.ViTMAEConfig(**sizes | {"patch_size": 2}),
    }[kind]()
    (model := transformers.AutoModel.from_config(config)).save_pretrained(kind)
    processor = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 24}}
    processor |= {"crop_size": 16, "image_mean": MEAN, "image_std": SPREAD}
    Path(kind, "preprocessor_config.json").write_text(json.dumps(processor))
    return model.eval()


@pytest.fixture(autouse=True)
def hues(write, monkeypatch, tmp_path):
    """Wide pictures, whose colour shows only at the left edge."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write("neural hue -> {red, green, blue}. output hue/1.", "hue.rules")
    lines, dice = ["hue,answer"], np.random.default_rng(0)
    for number in range(60):
        pixels = dice.integers(0, 40, (20, 100, 3), np.uint8)
        pixels[:, :20, number % 3] = 255
        Image.fromarray(pixels).save(f"{number}.png")
        lines.append(f"{number}.png,{['red', 'green', 'blue'][number % 3]}")
    write("\n".join(lines), "table.csv")


@pytest.mark.parametrize("kind", ["vit", "resnet", "clip"])
def test_the_model_sees_the_whole_picture_at_its_own_size_and_scale(kind):
    model = saved_model(kind)
    small = np.asarray(Image.open("0.png").resize((16, 16), Image.Resampling.BICUBIC)) / 255
    pixels = torch.tensor((small - MEAN) / SPREAD).permute(2, 0, 1)[None].float()
    states = getattr(model, "vision_model", model)(pixels).last_hidden_state[0]
    expected = states.mean((1, 2)) if kind == "resnet" else torch.cat([states[0], states.mean(0)])
    found = PretrainedPictureReader(kind, 3)._features(["0.png"])[0]
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=2e-3)


def test_a_run_learns_and_each_picture_is_encoded_once(cli, monkeypatch):
    saved_model("vit")
    seen, forward = [], transformers.ViTModel.forward

    def counting(model, pixel_values):
        seen.append(len(pixel_values))
        return forward(model, pixel_values)

    monkeypatch.setattr(transformers.ViTModel, "forward", counting)
    status, _, errors = cli(*TRAIN, "--encoder", "vit", "--epochs", 12)
    assert status == 0, errors
    assert json.loads(Path("run/metrics.json").read_text())["test_accuracy"] == 1
    run, trials = load_run("run"), 2  # a model is tried out on two pictures when it is loaded
    assert run.evaluate("table.csv").accuracy == 1 and sum(seen) == 60 + 2 * trials
    assert not [name for name in run._learner.state_dict() if "embeddings" in name]
    Image.open("1.png").rotate(1).save("0.png")
    assert run.predict({"hue": ["0.png"]})[0].predicted == "green"


def test_other_weights_under_the_same_name_are_noticed():
    saved_model("vit")
    reader = PretrainedPictureReader("vit", 3)
    before = reader._features(["0.png"])
    saved_model("vit", seed=1)
    other = PretrainedPictureReader("vit", 3)
    assert not torch.allclose(other._features(["0.png"]), before)
    with pytest.raises(Error, match="the encoder vit has changed since training"):
        other.load_state_dict(reader.state_dict())


def test_the_reader_works_on_a_second_device():
    saved_model("resnet")
    with second_device() as fake:
        reader = PretrainedPictureReader("resnet", 3).to(fake.device)
        reader.fit(["0.png", "1.png"])
        assert reader(["2.png"]).device.type == fake.device.type


def test_a_model_that_cannot_serve_is_refused_by_name(cli, write):
    saved_model("mae")
    with pytest.raises(Error, match=r"cannot use the encoder mae.*other features each time"):
        PretrainedPictureReader("mae", 3)
    transformers.BertConfig().save_pretrained("bert")
    assert "--encoder reads text" in cli(*TRAIN, "--encoder", "bert")[2]
    write("hue,answer\n" + "a rose,red\n" * 9, "table.csv")
    assert "--encoder reads pictures" in cli(*TRAIN, "--encoder", "mae")[2]


@pytest.mark.parametrize(("size", "pixels"), [("96", 96 * 96), ("(5, 70)", 350), ("'big'", 0)])
def test_a_network_asks_for_its_size(cli, write, monkeypatch, size, pixels):
    code = f"from torch.nn import *\nclass Net(Sequential):\n picture_size = {size}\n"
    code += f" def __init__(self, n): super().__init__(Flatten(), Linear(3 * {pixels or 1}, n))"
    write(code, "net.py")
    status, _, errors = cli(*TRAIN, "--network", "net.py:Net", "--epochs", 1)
    assert status == 0 if pixels else "expected the network's `picture_size`" in errors


@pytest.mark.parametrize("mode", ["L", "RGB", "I;16"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_a_turned_tiff_is_read_upright(mode, orientation, turns):
    pixels = np.arange(0, 256, 17, np.uint8).reshape(2, 8)
    Image.fromarray(pixels).convert(mode).save("turned.tif", tiffinfo={274: orientation})
    assert np.array_equal(open_grey(Path("turned.tif")), np.rot90(pixels, turns))
