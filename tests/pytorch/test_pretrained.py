"""Real weights, from the Hugging Face hub. The benchmarks' topic `models` runs these at full size."""

import pytest

import anytile as at
from benchmarks import models


@pytest.mark.parametrize("spec", models.DEVICES)
@pytest.mark.parametrize(
    ("check", "size"),
    [
        (models.smollm, {"count": 4, "num_hidden_layers": 2}),
        (models.bert, {"num_hidden_layers": 1}),
        (models.resnet, {"side": 32}),
    ],
    ids=["smollm", "bert", "resnet"],
)
def test_logits_align_with_float32(check, size, spec):
    with at.device(spec) as device:
        assert check(device, **size).cosine >= models.LEAST_COSINE
