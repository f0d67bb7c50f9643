"""MiniLM through examples/embed.py: the median of three runs, and the cosine with `transformers`."""

import functools
import statistics
import timeit

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from anytile import _text
from benchmarks._harness import Case
from examples import embed

_SENTENCE = "The quick brown fox jumps over the lazy dog, and then it naps."
_LEAST_COSINE = 0.999


def cases() -> list[Case]:
    """The simulators have no peer here, so this prints a table of its own and has no cases."""
    tokens = AutoTokenizer.from_pretrained(embed.MODEL)(_SENTENCE, return_tensors="pt")
    with torch.no_grad():
        wanted = AutoModel.from_pretrained(embed.MODEL)(**tokens).last_hidden_state[0].mean(0).numpy()
    folder = str(embed.find_model(embed.MODEL))
    rows = [["device", "seconds", "cosine"]]
    for spec in ("cpu", "npu", "tenstorrent"):
        run = functools.partial(embed.embed, [_SENTENCE], spec, folder)
        (got,) = run()
        cosine = got @ wanted / np.linalg.norm(got) / np.linalg.norm(wanted)
        if not cosine >= _LEAST_COSINE:
            raise SystemExit(f"{spec} and transformers disagree: the cosine is {cosine}")
        seconds = statistics.median(timeit.repeat(run, number=1, repeat=3))
        rows.append([spec, f"{seconds:.2g}", f"{cosine:.5f}"])
    print(_text.table(rows), flush=True)
    return []
