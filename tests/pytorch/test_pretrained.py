"""Real weights, from the Hugging Face hub. The benchmarks' topic `models` runs these at full size."""

import pytest

import anytile as at
from benchmarks import models

# On a simulator the cost is in compiling each kind of launch, and later layers add only other sizes.
SIZES = {
    models.smollm: ({"count": 4, "num_hidden_layers": 2}, {"count": 4, "num_hidden_layers": 1}),
    models.bert: ({"num_hidden_layers": 1}, {"num_hidden_layers": 1}),
    models.resnet: ({"side": 32}, {"side": 32, "stages": 2}),
}


@pytest.mark.parametrize("spec", models.DEVICES)
@pytest.mark.parametrize("check", SIZES)
def test_logits_align_with_float32(check, spec):
    on_cpu, on_simulator = SIZES[check]
    with at.device(spec) as device:
        assert check(device, **on_cpu if spec == "cpu" else on_simulator).cosine >= models.LEAST_COSINE
