"""Makes a language model use three words in order, with sampling and with beams.

It needs the `text` extra, and downloads distilgpt2.
"""

import re
import time

import torch
from common import rules
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from ruleengine.neural import Guide, Reasoner

WORDS, LENGTH = ["dog", "river", "bread"], 16


def main(name: str = "distilbert/distilgpt2", texts: int = 4) -> dict[str, float]:
    tokenizer, model = (
        AutoTokenizer.from_pretrained(name),
        AutoModelForCausalLM.from_pretrained(name),
    )
    classes = torch.zeros(model.config.vocab_size, dtype=torch.long)
    for number, word in enumerate(WORDS, 1):
        [token] = tokenizer.encode(f" {word}")
        classes[token] = number
    prompt = tokenizer("On Sunday morning", return_tensors="pt")
    reasoner = Reasoner(rules("guided.rules"))
    end, before = tokenizer.eos_token_id, prompt["input_ids"].shape[1]
    guide = Guide(reasoner, "word", classes=classes, length=LENGTH, end=end, prompt_length=before)

    def timed(ids: Tensor, scores: Tensor) -> Tensor:
        started = time.perf_counter()
        scores = guide(ids, scores)
        seconds.append((time.perf_counter() - started) / len(ids))
        return scores

    figures = {}
    for way, options in [("sampling", {"do_sample": True}), ("beams", {"num_beams": texts})]:
        seconds: list[float] = []
        ids = model.generate(
            **prompt,
            **options,
            logits_processor=[timed],
            max_new_tokens=LENGTH + 1,
            num_return_sequences=texts,
            pad_token_id=end,
        )
        written = tokenizer.batch_decode(ids)
        print(f"{way}, {1e3 * sum(seconds) / len(seconds):.2f} ms a token: {written[0]!r}")
        pattern = re.compile(" " + ".* ".join(WORDS), re.DOTALL)
        figures[f"valid with {way}"] = sum(bool(pattern.search(text)) for text in written) / texts
    return figures


if __name__ == "__main__":
    print(main())
