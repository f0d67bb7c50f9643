"""A use of each of ATen's core operators that is supported, against PyTorch in eager mode."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close


def elementwise(x, y, i):
    unary = "abs asinh atan ceil cos cosh erf exp expm1 floor isinf isnan neg relu round sigmoid"
    unary += " exp2 sign signbit sin sinh tanh trunc"
    positive = "acosh log log10 log1p log2 reciprocal rsqrt sqrt"
    binary = "atan2 copysign div eq fmod ge gt hypot le logical_and logical_or logical_xor lt maximum minimum"
    binary += " mul ne remainder"
    return (
        [getattr(torch, name)(x) for name in unary.split()],
        [getattr(torch, name)(x.abs() + 1) for name in positive.split()],
        [getattr(torch, name)(x.tanh() / 2) for name in ("acos", "asin", "atanh", "tan")],
        [getattr(torch, name)(x, y) for name in binary.split()],
        [
            torch.add(x, y, alpha=2),
            torch.sub(x, y, alpha=3),
            x.abs() ** y,
            2**x,
            x.clamp(-1, 0.5),
            x.clamp(min=y),
        ],
        [F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.elu(x), F.hardtanh(x), F.leaky_relu(x)],
        [
            ~i,
            i & 5,
            i | 1,
            i ^ 3,
            i << 2,
            i >> 1,
            i / 2,
            i * 0.5,
            torch.logical_not(i),
            torch.where(x > 0, i, 7),
            x.bfloat16().float(),
        ],
        [torch.full_like(x, 0.1).bfloat16() == 0.1, (i / 10).half() <= 0.3, (i + 255).bfloat16() > 257],
        [torch.div(a, b, rounding_mode=mode) for a, b in [(x, y), (i - 2, 2)] for mode in ("trunc", "floor")],
    )


def reductions(x, y, i):
    return (
        [
            x.sum(),
            x.sum((0, 2), keepdim=True),
            x.mean(1),
            x.prod(-1),
            x.amax((0, 1)),
            x.amin(0),
            (i > 1).sum(),
            x.max(),
        ],
        [
            x.argmax(),
            x.argmin(1),
            *x.max(1),
            *x.min(0, keepdim=True),
            (i > 2).any(1),
            x.var(1),
            x.var(2, correction=0),
        ],
        [x.cumsum(1), x.softmax(1), x.log_softmax(-1), *x.sort(1, descending=True), *i.sort(stable=True)],
        [F.normalize(x), x.norm(), x.norm(1, (0, 2)), x.norm(torch.inf, -1, True), x.cumprod(-1)],
        [*x.topk(2), *x.topk(2, 1, largest=False), torch.cdist(x, y, 1.0), F.pdist(x[0])],
    )


def movement(x, y, i):
    assigned = x.clone()
    assigned[:, 1::2], assigned[0] = 1.5, y[1]
    return (
        [
            x.permute(2, 0, 1) + 1,
            x[1:, ::2, -1] * 2,
            x[:, None].expand(-1, 2, -1, -1).flatten(1),
            x.flip(0, 2),
            assigned,
        ],
        [
            torch.cat([x, y], 1),
            *(each + 1 for each in x.split([1, 4], 2)),
            x.repeat(2, 1, 1, 2),
            x.diagonal(1, 1, 2) + 1,
        ],
        [F.pad(x, (1, -2, 0, 1), value=3), F.pad(x, (2, 1), "reflect"), F.pad(x, (1, 1, 2, 0), "replicate")],
        [
            x + torch.arange(5) + torch.full((4, 1), 0.5),
            torch.ones_like(i),
            x[:1].squeeze(0) + 1,
            x.tril(),
            x.roll(1, 1),
            x.unfold(-2, 2, 2) + 1,
        ],
    )


def indices(x, y, i):
    masked = x.clone()
    masked[y > 0] = 2.0
    masked[y[..., 0] > 0] = y[0, 0]
    masked[:, y[0, :, 0] > 0] = y[:, :1]
    masked[y[:, 0, 0] > y[:, 0, 0].min()] = y[:2]
    return (
        [
            x[:, i[0, 0]],
            x[i[0] % 3, i[1]],
            x.gather(2, i[:2]),
            x.index_select(1, i[0, 0]),
            F.embedding(i, x[0]),
            masked,
        ],
        [
            x.scatter(2, y.argsort()[..., :2], y),
            x.scatter(1, i, 1.5),
            x.scatter(1, i, 1.5, reduce="multiply"),
            x.scatter_add(1, i, y),
            x.masked_scatter(y > 0, y),
        ],
        [x.scatter_reduce(1, i, y, way, include_self=own) for way, own in [("amax", False), ("mean", True)]],
        [x.index_copy(1, i[0, 0, :1], y[:, :1]), x.index_put((i[0, 0] % 3,), y[0], accumulate=True)],
    )


def layers(x, y, i):
    image, gain = x[None], y[:, 0, 0]
    return (
        [
            x @ y.mT,
            torch.addmm(y[0, 0, :4], x[0], y[1].T, beta=2, alpha=3),
            F.layer_norm(x, [4, 5], y[0], y[1]),
        ],
        [F.group_norm(image, 3, gain, gain), F.batch_norm(image, gain, gain.abs(), gain, gain)],
        [F.scaled_dot_product_attention(image[:, :, :n], y[None], y[None], is_causal=True) for n in (4, 2)],
        [
            F.conv2d(image, y[:, None, :3, :3], gain, 2, 1, groups=3),
            F.conv1d(x, y[..., :2], padding=1, dilation=2),
        ],
        [
            F.conv_transpose2d(image, y[:, None, :2, :3], None, 2, 1, 1),
            F.conv3d(image[None], y[None, None, :2, :2]),
        ],
    )


def pools(x, y, i):
    image = x[None]
    return (
        [
            *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            *F.max_pool3d(image, 2, return_indices=True),
        ],
        [F.avg_pool2d(x, 3, 2, 1, True, counts) for counts in (True, False)],
        [F.avg_pool3d(image, 2), F.adaptive_avg_pool2d(x, (3, 2)), F.adaptive_avg_pool3d(image, (2, 3, 2))],
        [F.interpolate(image, (6, 7), mode=mode) for mode in ("nearest", "bilinear")],
        [F.grid_sample(image, y[None, ..., :2].tanh(), align_corners=True)],
    )


def bags(x, y, i):
    rows, starts = i.flatten()[:9], torch.tensor([0, 2, 2, 7])
    return (
        [F.embedding_bag(rows, x[0], starts, mode=mode, padding_idx=1) for mode in ("mean", "max")],
        F.embedding_bag(rows, x[0], starts, mode="sum", per_sample_weights=y.flatten()[:9]),
        x.scatter_reduce(1, i, y, "prod", include_self=False),
    )


def spectra(x, y, i):
    spectrum = torch.fft.rfft2(x, norm="ortho")
    filtered = spectrum * torch.view_as_complex(y[..., None].expand(-1, -1, -1, 2)[:, :, :3].contiguous())
    return (
        spectrum.abs(),
        filtered[1:] - 1j,
        torch.fft.irfft2(filtered, (4, 5)),
        torch.fft.ifft(spectrum, dim=0),
    )


@pytest.mark.parametrize("uses", [elementwise, reductions, movement, indices, layers, pools, bags, spectra])
def test_against_eager_mode(uses):
    torch.manual_seed(0)
    inputs = torch.randn(3, 4, 5), torch.randn(3, 4, 5), torch.randint(4, (3, 4, 5))
    found, wanted = torch.compile(uses, backend="anytile", fullgraph=True)(*inputs), uses(*inputs)
    assert_close(found, wanted, rtol=2e-5, atol=2e-5)


def test_a_complex_input():
    def rotate(x, turns):
        return torch.view_as_real(torch.view_as_complex(x) * turns)

    inputs = torch.randn(3, 4, 2), torch.randn(4, dtype=torch.complex64).conj()
    assert_close(torch.compile(rotate, backend="anytile", fullgraph=True)(*inputs), rotate(*inputs))


def test_random_numbers_follow_the_seed():
    def draws(x):
        return x + torch.rand(5) - torch.rand(5), x * torch.randn_like(x * 2), x[torch.randperm(5)]

    x, found = torch.arange(5.0), []
    for function in torch.compile(draws, backend="anytile", fullgraph=True), draws:
        torch.manual_seed(1)
        found.append([function(x), function(x)])
    assert_close(*found)
    kept = torch.compile(lambda x: F.dropout(x, 0.25), backend="anytile")(torch.ones(4000))
    assert_close(kept.unique(), torch.tensor([0, 4 / 3]))
    assert abs(kept.mean() - 1) < 0.05


def test_no_core_operator_is_missing():
    from anytile.torch import _aten, _complex, _host, _translator

    known = {*_translator.OPERATORS, *_complex.OPERATORS, *_host._RANDOM, *_host._OF_LAYOUT}
    names = (
        name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if "aten::" in name
    )
    missing = set()
    for name, _, overload in (name.partition(".") for name in names):
        operator = getattr(getattr(torch.ops.aten, name), overload or "default")
        is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(
            operator.name(), "CompositeImplicitAutograd"
        )
        if torch.Tag.core in operator.tags and not (is_composite or operator in _aten._decompositions()):
            missing |= {name} - known
    assert {name for name in missing if "_backward" not in name} == {
        "_local_scalar_dense",
        "nonzero",
        "resize_",
    }


def test_as_strided_counts_its_offset_from_the_storage():
    window, x = torch.compile(lambda x: x.as_strided((2,), (2,), 1) * 2, backend="anytile"), torch.arange(8.0)
    assert window(x[:6].clone()).tolist() == [2, 6]
    with pytest.raises(Exception, match="as_strided has an offset"):
        window(x[2:])
