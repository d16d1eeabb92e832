import math
import re
from itertools import product

import pytest
import torch
import transformers

from ruleengine import Error, loads
from ruleengine.neural import Guide, Reasoner

HAS_KEY = "neural w(int) -> {other, key}. has :- w(_, key). evidence(has)."
LANGUAGES = {
    HAS_KEY: "a*b[ab]*",
    "neural w(int) -> {a, b}. never w(I, b), \\+ w(I - 1, a).": "(a|ab)*",
    # Only short texts are valid, and only those of even length.
    "neural w(int) -> {a, b}. never w(I, K), w(I + 1, K). never w(2, _). never size(w, 1).": (
        "|ab|ba"
    ),
}
WAYS = [{}, {"do_sample": True}, {"num_beams": 3}, {"num_beams": 3, "do_sample": True}]
END, KEY = 1, 7


def guide_to_key(**options):
    classes = [0] * KEY + [1]
    options = {"classes": classes, "length": 5, "end": END, "prompt_length": 1} | options
    return Guide(Reasoner(loads(HAS_KEY)), "w", **options)


@pytest.mark.parametrize(("rules", "pattern"), LANGUAGES.items())
def test_it_allows_exactly_the_tokens_that_lead_to_a_valid_text(rules, pattern):
    tokens = "aba$?$"  # two end tokens, and one that is beyond `classes`
    guide = Guide(
        Reasoner(loads(rules)), "w", classes=[0, 1, 0, 0], length=4, end=[3, 5], prompt_length=1
    )
    texts = ("".join(text) for n in range(5) for text in product("ab", repeat=n))
    valid = [text + "$" for text in texts if re.fullmatch(pattern, text)]
    for written in range(5):
        rows = list(product(range(6), repeat=written))
        scores, allowed = torch.randn(len(rows), 6), []
        for text in ("".join(tokens[token] for token in row) for row in rows):
            leads_on = [any(each.startswith(text + token) for each in valid) for token in tokens]
            allowed.append([True] * 6 if "$" in text else leads_on)
        found = guide(torch.tensor([[3, *row] for row in rows]), scores)
        assert torch.equal(found, scores.where(torch.tensor(allowed), -math.inf))


def test_without_an_end_token_every_text_has_the_whole_length():
    reasoner = Reasoner(loads("neural w(int) -> {a, b}. never \\+ (w(I, b), w(I + 2, b))."))
    guide = Guide(reasoner, "w", classes=[0, 1], length=4, end=None, prompt_length=0)
    found = guide(torch.tensor([[0], [1]]), torch.zeros(2, 2))
    assert found.isfinite().tolist() == [[False, True], [True, True]]
    with pytest.raises(Error, match="no text of 2 tokens"):
        Guide(reasoner, "w", classes=[0, 1], length=2, end=None, prompt_length=0)


def tiny(kind):
    torch.manual_seed(0)
    ids = {"vocab_size": 10, "eos_token_id": END, "pad_token_id": 0, "bos_token_id": 2}
    if kind == "gpt2":
        config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, **ids)
        return transformers.GPT2LMHeadModel(config).eval()
    layers = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 16}
    config = transformers.BartConfig(
        **layers, **ids, decoder_start_token_id=END, forced_eos_token_id=END
    )
    return transformers.BartForConditionalGeneration(config).eval()


@pytest.mark.parametrize("kind", ["gpt2", "bart"])
@pytest.mark.parametrize("options", WAYS)
def test_every_generated_text_is_valid(kind, options):
    ids = tiny(kind).generate(
        torch.randint(2, 7, (40, 1)), logits_processor=[guide_to_key()], max_new_tokens=8, **options
    )
    texts = [row[: row.index(END)] for row in ids[:, 1:].tolist()]
    assert all(KEY in text and len(text) <= 5 and max(text) <= KEY for text in texts)
    assert options != {"do_sample": True} or len(set(map(len, texts))) > 1


@pytest.mark.parametrize("way", WAYS[:3])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {"bad_words_ids": [[KEY]], "max_new_tokens": 6}),
        ("gpt2", {"min_new_tokens": 7, "max_new_tokens": 8}),
        ("bart", {"max_new_tokens": 5, "sequence_bias": [[[KEY], -50.0]]}),
    ],
)
def test_a_conflict_with_another_processor_is_an_error(kind, options, way):
    with pytest.raises(Error, match="conflicts with another logits processor"):
        tiny(kind).generate(
            torch.full((2, 1), 3), logits_processor=[guide_to_key()], **options, **way
        )


def is_valid(text):
    return END in text and KEY in text[: text.index(END)] and text.index(END) <= 5


@pytest.mark.parametrize("way", ["plain", "assistant", "lookup", "embeddings"])
def test_the_text_begins_where_the_caller_says(way):
    model, prompt = tiny("gpt2"), torch.tensor([[3, 4, KEY, 5, 3, 4]])
    for _ in range(3):  # each output is the next prompt
        options = {"input_ids": prompt, "attention_mask": torch.ones_like(prompt)}
        if way == "embeddings":
            options["inputs_embeds"] = model.get_input_embeddings()(options.pop("input_ids"))
        options |= {"assistant_model": tiny("gpt2")} if way == "assistant" else {}
        options |= {"prompt_lookup_num_tokens": 3} if way == "lookup" else {}
        before = 0 if way == "embeddings" else prompt.shape[1]
        guide = guide_to_key(prompt_length=before)
        ids = model.generate(**options, logits_processor=[guide], max_new_tokens=6)
        assert is_valid(ids[0, before:].tolist())
        prompt = ids[:, :-1]


def test_the_default_device_does_not_matter():
    ids, scores = torch.tensor([[3, 2, 2, 2, 2]]), torch.zeros(1, 10)
    with torch.device("meta"):
        found = guide_to_key()(ids, scores)
    assert found.isfinite().nonzero().tolist() == [[0, KEY]]


def test_mistakes_are_named():
    with pytest.raises(Error, match="expected `prompt_length` as the number of ids"):
        Guide(Reasoner(loads(HAS_KEY)), "w", classes=[0, 1], length=2, end=2)
    with pytest.raises(Error, match="`prompt_length`"):
        guide_to_key(prompt_length=0)(torch.tensor([[3] * 6]), torch.zeros(1, 10))
    with pytest.raises(Error, match="expected `end` as"):
        guide_to_key(end="</s>")
    options = {"classes": [0, 1], "length": 2, "end": 2, "prompt_length": 0}
    with pytest.raises(Error, match="also need `k`"):
        Guide(Reasoner(loads(HAS_KEY + " given k. never k, w(0, key).")), "w", **options)
    with pytest.warns(UserWarning, match="any text meets them"):
        Guide(Reasoner(loads("neural w(int) -> 0..1. output o/0. o :- w(_, 1).")), "w", **options)
