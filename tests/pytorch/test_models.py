"""What the back end promises beyond its operators, on small models with random weights."""

import copy
import re

import pytest
import torch
import transformers
from torch.nn import functional as F
from torch.testing import assert_close

import anytile.torch
from anytile.torch import _tensors

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}


def compiled(function, spec="cpu", **options):
    return torch.compile(function, backend="anytile", options={"device": spec}, **options)


def pair(model):
    narrow = model.eval().bfloat16()
    return narrow, copy.deepcopy(narrow).float()


def assert_aligned(found, wanted):
    assert torch.cosine_similarity(found.float(), wanted, -1).min() > 0.999


def test_an_encoder_at_several_lengths():
    model, exact = pair(transformers.BertModel(transformers.BertConfig(vocab_size=50, **SIZES)))
    model = compiled(model)
    for length in 6, 10, 8:
        tokens, mask = torch.randint(50, (2, length)), torch.arange(length) < torch.tensor([[length], [3]])
        assert_aligned(model(tokens, mask).last_hidden_state, exact(tokens, mask).last_hidden_state)


@pytest.mark.parametrize("spec", ["cpu", "npu:npu2", "tenstorrent"])
def test_a_weight_that_changes_is_placed_again(spec):
    layer, x = torch.nn.Linear(32, 32, bias=False).bfloat16(), torch.eye(32).bfloat16()
    model = compiled(layer, spec)
    before = model(x)
    layer.weight.data *= 2  # which PyTorch does not count as a new version
    assert_close((before * 2, model(x)), (layer.weight.T, layer.weight.T), rtol=0, atol=0)


def test_tenstorrent_takes_weights_as_tiles():
    def function(x, weight, also_added):
        return x @ weight.T, x @ also_added.T + also_added

    inputs = [torch.randn(32, 32).bfloat16() for _ in range(3)]
    with anytile.device("tenstorrent") as device:
        assert_close(compiled(function, device)(*inputs), function(*inputs), rtol=2**-6, atol=2**-4)
        assert [_tensors._placed[device][each].row_major for each in inputs] == [True, False, True]


@pytest.mark.parametrize(("middle", "axis", "is_fused"), [(4, -1, True), (3, -1, False), (4, 0, False)])
def test_only_a_rotation_by_halves_is_one_launch(middle, axis, is_fused):
    def rotate(x, cos, sin):
        first, second = x.narrow(axis, 0, middle), x.narrow(axis, middle, 8 - middle)
        return x * cos + torch.cat((-second, first), axis) * sin

    model, inputs = compiled(rotate), (torch.randn(8, 8), torch.randn(8), torch.randn(8))
    assert_close(model(*inputs), rotate(*inputs))
    assert (anytile.torch.profile(model, *inputs).launches == 1) == is_fused


def test_a_rotation_may_be_scaled_by_a_size():
    def rotate(x, sin):
        return x * len(x) + torch.cat((-x[:, 4:8], x[:, 0:4]), -1) * sin

    inputs = torch.randn(5, 8), torch.randn(8)
    torch._dynamo.mark_dynamic(inputs[0], 0)
    assert_close(compiled(rotate)(*inputs), rotate(*inputs))


def test_a_result_has_the_strides_of_eager_mode():
    x = torch.randn(2, 3, 4)
    assert compiled(lambda x: x.transpose(0, 2) * 2)(x).stride() == (x.transpose(0, 2) * 2).stride()


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_that_are_views_of_one_tensor_share_its_memory(dynamic):
    def views(x, weight):
        y = F.linear(x, weight)
        return y, y[0], *y.mT.chunk(2, 1), y.flatten()[1:]

    inputs = torch.randn(2, 3, 8), torch.randn(4, 8)
    found, wanted = compiled(views, dynamic=dynamic)(*inputs), views(*inputs)
    for each in *found[1:], *wanted[1:]:
        each += 1
    assert_close(found, wanted)


def test_equal_results_that_the_host_makes_share_no_memory():
    row, column = compiled(lambda: (torch.arange(3)[None], torch.arange(3)[:, None]), "tenstorrent")()
    row += 1
    assert column.flatten().tolist() == [0, 1, 2]


def test_the_host_finds_indices_by_way_of_floats():
    def buckets(table, distances):
        return F.embedding(distances.float().log2().long(), table) * 2

    inputs = torch.randn(8, 32).bfloat16(), torch.tensor([1, 5, 100])
    assert_close(compiled(buckets, "npu:npu2")(*inputs), buckets(*inputs))


def test_an_assertion_is_checked():
    one_hot = compiled(lambda x: F.one_hot(x, 3))
    assert one_hot(torch.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(RuntimeError, match="smaller than num_classes"):
        one_hot(torch.tensor([3, 0]))


def test_a_mask_must_pick_as_many_as_its_values():
    with pytest.raises(IndexError, match="its 2 values"):
        compiled(lambda x, values: x.index_put((x > 0,), values))(torch.ones(3), torch.ones(2))


def test_a_view_as_another_type_is_no_reshape():
    with pytest.raises(Exception, match=r"(?s)lacks these.*aten.view.dtype"):
        compiled(lambda x, w: (x.view(torch.float32) @ w).view(2, 2))(torch.eye(2).int(), torch.eye(2))


def test_an_index_out_of_range_is_an_error():
    with pytest.raises(IndexError, match="negative"):
        compiled(torch.nn.Embedding(4, 8))(torch.tensor([1, -1]))


def test_gradients_are_refused():
    with torch.enable_grad(), pytest.raises(Exception, match=r"needs gradients.*torch.no_grad"):
        compiled(torch.nn.Linear(2, 2))(torch.ones(2))


def test_every_missing_operator_is_listed_with_its_line():
    def function(x):
        noise = torch.digamma(x)
        return torch.lgamma(x) + noise

    with pytest.raises(
        Exception, match=r"(?s)aten.digamma.*noise = torch.digamma.*aten.lgamma.*return torch.lgamma"
    ):
        compiled(function)(torch.ones(3))


@pytest.mark.parametrize("spec", ["cpu", "npu:npu2", "tenstorrent"])
def test_rows_of_a_cache_are_assigned_where_the_indices_say(spec):
    def assign(cache, index, rows):
        cache.index_copy_(1, index, rows * 2)

    step, rows = compiled(assign, spec, dynamic=False), torch.randn(2, 2, 32).bfloat16()
    found = torch.randn(2, 8, 32).bfloat16()
    wanted = found.clone()
    for index in [[0, 1], [6, 7], [3, 4], *[[5, 2]] * (spec == "cpu")]:
        step(found, torch.tensor(index), rows)
        assign(wanted, torch.tensor(index), rows)
        assert_close(found, wanted, rtol=0, atol=0)
    with pytest.raises(IndexError, match="starts at index 7 runs past"):
        step(found, torch.tensor([7, 8]), rows)
    assert_close(found, wanted, rtol=0, atol=0)


def test_a_full_window_slides():
    def slide(cache, row):
        rolled = cache.roll(-1, 1)
        rolled[:, torch.tensor([-1])] = row
        return cache.copy_(rolled) * 2

    cache, row = torch.randn(2, 6, 32).bfloat16(), torch.randn(2, 1, 32).bfloat16()
    other = cache.clone()
    assert_close((compiled(slide, "npu:npu2")(cache, row), cache), (slide(other, row), other))


def test_a_parameter_may_be_replaced_by_a_view_of_itself():
    layer, x = torch.nn.Linear(8, 8, bias=False), torch.randn(2, 8)
    model = compiled(layer)
    model(x)
    layer.weight.data = layer.weight.data.T
    assert_close(model(x), layer(x))


@pytest.mark.parametrize("spec", ["cpu", "tenstorrent"])
def test_a_report_has_each_module(spec):
    layers = [torch.nn.Linear(32, 32), torch.nn.ReLU(), torch.nn.Linear(32, 32)]
    model = compiled(torch.nn.Sequential(torch.nn.Sequential(*layers)).bfloat16(), spec)
    report = anytile.torch.profile(model, torch.randn(4, 32).bfloat16())
    assert {path: part.launches for path, part in report.modules.items()} == {"0.0": 1, "0.2": 1}
    assert report.launches == 2
    assert report.cycles == (None if spec == "cpu" else sum(part.cycles for part in report.modules.values()))
    assert re.search(r"0\.\* +2 .*100.0%", str(report))
    with pytest.raises(ValueError, match="launched nothing"):
        anytile.torch.profile(layers[1], torch.ones(1))


def test_a_stored_graph_serves_another_device_and_any_length(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    counts, layer = torch._dynamo.utils.counters["aot_autograd"], torch.nn.Linear(32, 32).bfloat16()
    for spec, hits in ("cpu", 0), ("tenstorrent", 1):
        torch.compiler.reset()
        before, model = counts["autograd_cache_hit"], compiled(layer, spec, dynamic=True)
        for x in torch.randn(5, 32).bfloat16(), torch.randn(7, 32).bfloat16():
            assert_aligned(model(x), layer(x).float())
        assert counts["autograd_cache_hit"] - before == hits
        assert spec in anytile.torch.profile(model, x).title


def test_a_new_length_compiles_nothing(monkeypatch):
    config = transformers.LlamaConfig(vocab_size=50, num_key_value_heads=1, **SIZES)
    model, exact = pair(transformers.LlamaForCausalLM(config))
    model = compiled(model, dynamic=True)
    for length in 19, 2, 12, 301:
        tokens, cache = torch.randint(50, (1, length)), transformers.StaticCache(config, length + 40)
        assert_aligned(model(tokens, cache=cache).logits, exact(tokens).logits)
        monkeypatch.setattr(
            "anytile.cpu._project.build", lambda name, files: pytest.fail(files["kernel.cpp"])
        )
