"""Runs `examples/vocabulary.py` with a tiny encoder that has learnt nothing."""

import importlib
import re
from pathlib import Path

import torch


def test_the_scorer_is_tuned_from_answers(monkeypatch, tmp_path):
    import transformers

    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    example = importlib.import_module("vocabulary")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *re.findall(r"\w+", str(example.THINGS))]
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys(words))}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(vocabulary), intermediate_size=8, **sizes)
    encoder = transformers.BertModel(config)
    encoder.embeddings.word_embeddings.weight.data[5:] *= 50  # so that the words stand out
    encoder.save_pretrained(tmp_path)
    # Such an encoder cannot know a new word, so it is tested on new lists of the same few.
    shopping = example.shopping
    monkeypatch.setattr(example, "shopping", lambda count, _: shopping(min(count, 100), slice(2)))
    figures = example.main(str(tmp_path), steps=120)
    assert figures["after tuning"] > max(figures["before tuning"], figures["always no"]) + 0.1
