"""Pretrained models through `torch.compile` on each device, against transformers in float32."""

import copy
import functools
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import psutil
import torch
import transformers
from matplotlib import cbook, image

import anytile as at
import anytile.torch
from anytile import _text
from benchmarks._harness import Case

DEVICES = "cpu", "npu:npu2", "tenstorrent"
LEAST_COSINE = 0.999
_TEXT = "A systolic array is a grid of small processors, each of which passes its results on to a neighbour."


class Decoding(NamedTuple):
    tokens_a_second: float
    launches: int
    design_changes: int
    memory: float
    """What the processes grew by, over the weights' bytes."""

    @property
    def is_met(self) -> bool:
        return self.tokens_a_second >= 1 and self.design_changes <= 4 and self.memory < 3

    def __str__(self) -> str:
        return "{:.3g} tokens a second, of {} launches and {} design changes; memory {:.2g}x".format(*self)


class Outcome(NamedTuple):
    """Rows of logits: anytile's, and PyTorch's in bfloat16 and in float32."""

    ours: Any
    narrow: Any
    exact: Any
    decoding: Decoding | None = None

    @property
    def cosine(self) -> float:
        return float(torch.cosine_similarity(self.ours.float(), self.exact, -1).min())

    def agreements(self, logits: Any) -> int:
        return int((logits.argmax(-1) == self.exact.argmax(-1)).sum())


def _load(kind: Any, name: str, **changes: Any) -> Any:
    return kind.from_pretrained(name, dtype=torch.float32, **changes)


def _outcome(model: Any, device: Any, logits: Callable[[Any, Any], Any]) -> Outcome:
    narrow = copy.deepcopy(model).bfloat16()
    ours = torch.compile(narrow, backend="anytile", fullgraph=True, options={"device": device})
    return Outcome(logits(ours, torch.bfloat16), logits(narrow, torch.bfloat16), logits(model, torch.float32))


def bert(device: Any, **changes: Any) -> Outcome:
    name = "google-bert/bert-base-uncased"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(_TEXT, return_tensors="pt")
    model = _load(transformers.BertForMaskedLM, name, **changes)
    return _outcome(model, device, lambda model, _: model(**tokens).logits[0])


def resnet(device: Any, side: int = 224, stages: int = 4) -> Outcome:
    """With fewer stages, the classifier keeps its weights for as many features as are left."""
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        pixels = torch.tensor(image.imread(file)).permute(2, 0, 1)[None] / 255
    picture = (torch.nn.functional.interpolate(pixels, (side, side), mode="area").contiguous() - 0.45) / 0.225
    model = _load(transformers.ResNetForImageClassification, "microsoft/resnet-18")
    del model.resnet.encoder.stages[stages:]
    classifier = model.classifier[-1]
    classifier.weight.data = classifier.weight[:, : model.config.hidden_sizes[stages - 1]].contiguous()
    return _outcome(model, device, lambda model, dtype: model(picture.to(dtype)).logits)


def smollm(device: Any, count: int = 32, **changes: Any) -> Outcome:
    """PyTorch then reads the text that anytile generated, so that one difference does not lead to others."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(_TEXT, return_tensors="pt")
    exact = _load(transformers.AutoModelForCausalLM, name, **changes)
    model = copy.deepcopy(exact).bfloat16()
    compiled = torch.compile(model.forward, backend="anytile", dynamic=False, options={"device": device})
    steps, reports, plain, before = list[float](), list[at.Report](), copy.copy(model), _memory()

    def forward(*inputs: Any, **named: Any) -> Any:
        start, results = time.perf_counter(), []
        if len(steps) == 2:
            reports.append(anytile.torch.profile(lambda: results.append(compiled(*inputs, **named))))
        result = results[0] if results else compiled(*inputs, **named)
        steps.append(time.perf_counter() - start)
        return result

    model.forward = functools.wraps(model.forward)(forward)
    options = {"cache_implementation": "static", "output_logits": True, "return_dict_in_generate": True}
    generated = model.generate(
        **tokens, max_new_tokens=count, min_new_tokens=count, do_sample=False, **options
    )
    added = (_memory() - before) / sum(weight.nbytes for weight in model.parameters())
    decoding = Decoding(
        1 / statistics.median(steps[1:]), reports[0].launches, reports[0].design_changes, added
    )
    theirs = (each(generated.sequences).logits[0, -count - 1 : -1] for each in (plain, exact))
    return Outcome(torch.cat(generated.logits), next(theirs), next(theirs), decoding)


def _memory() -> int:
    """With the simulator's workers, and shared pages counted once."""
    own = psutil.Process()
    return sum(each.memory_full_info().pss for each in (own, *own.children(recursive=True)))


def _row(check: Callable[[Any], Outcome], spec: str) -> list[str]:
    with at.device(spec) as device, torch.no_grad():
        outcome = check(device)
    ours, theirs = map(outcome.agreements, (outcome.ours, outcome.narrow))
    is_met = outcome.cosine >= LEAST_COSINE and ours >= theirs
    is_met &= not outcome.decoding or outcome.decoding.is_met
    counts = (f"{count} of {len(outcome.exact)}" for count in (ours, theirs))
    verdict = "met" if is_met else "MISSED"
    return [check.__name__, spec, f"{outcome.cosine:.5f}", *counts, verdict, str(outcome.decoding or "")]


def cases() -> list[Case]:
    """These have bounds rather than peers, so this prints a table of its own and has no cases."""
    rows = [["model", "device", "least cosine", "agrees", "bfloat16 agrees", "", ""]]
    with ProcessPoolExecutor(
        1, max_tasks_per_child=1
    ) as pool:  # or memory that one freed would serve the next
        rows += (
            pool.submit(_row, check, spec).result() for check in (smollm, bert, resnet) for spec in DEVICES
        )
    print(_text.table(rows), flush=True)
    if any("MISSED" in row for row in rows):
        raise SystemExit(1)
    return []
