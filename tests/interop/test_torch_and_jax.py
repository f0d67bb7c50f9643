import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile.testing import assert_ulp, reference

torch_types = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)


@pytest.fixture(scope="module", params=["cpu", "tenstorrent"])
def dev(request):
    with at.device(request.param) as device:
        yield device


def address(array):
    return np.asarray(array).__array_interface__["data"][0]


@torch_types
def test_tensors_go_in_and_come_out(dev, dtype):
    a, b = torch.arange(48, dtype=dtype).reshape(2, 4, 6)
    assert torch.equal(torch.from_dlpack(dev.kernel(np.add)(a, b.T.contiguous().T)), a + b)
    out = torch.zeros(6, 4, dtype=dtype).T
    assert dev.kernel(np.add)(a, b, out=out) is out
    assert torch.equal(out, a + b)


@torch_types
def test_a_tensor_shares_a_buffer_and_keeps_it_alive(dev, dtype):
    buffer = dev.buffer(torch.ones(5000, dtype=dtype))
    tensor = torch.from_dlpack(buffer)
    assert (tensor.data_ptr(), tensor.dtype) == (address(buffer), dtype)
    del buffer
    others = [dev.buffer(torch.zeros(5000, dtype=dtype)) for _ in range(4)]
    assert (tensor == 1).all() and not np.asarray(others[0]).any()


@torch_types
def test_the_cpu_uses_tensors_in_place(dtype, monkeypatch):
    with at.device("cpu") as cpu:
        monkeypatch.setattr(cpu, "allocate", lambda *_: pytest.fail("a tensor was staged"))
        x = torch.linspace(-4, 4, 1000).to(dtype)
        want = reference(ops.silu, x)
        cpu.kernel(ops.silu)(x, out=x)
        np.testing.assert_allclose(
            x.float(), want.astype(np.float32), rtol=1e-5 if x.itemsize == 4 else 2**-7
        )


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_jax_arrays_go_in_and_come_out(dev, dtype):
    x = jnp.arange(24, dtype=dtype).reshape(4, 6)
    buffer = dev.kernel(np.add)(x, x)
    result = jax.dlpack.from_dlpack(buffer)
    assert result.dtype == dtype and result.unsafe_buffer_pointer() == address(buffer)
    assert_ulp(result, x + x)


def test_autograd_notices_a_write_to_a_saved_tensor(dev):
    def double(x):
        x *= 2

    scale, in_place = dev.kernel(lambda x: x * 10), dev.kernel(double)
    for write in (lambda x: scale(x, out=x), lambda x: scale(x, out=x), in_place):
        weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
        loss = (weight * saved).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        x = torch.ones(3)
        assert scale(x, out=x).tolist() == [10, 10, 10]


@torch_types
def test_a_kernel_runs_inside_torch_compile(dev, dtype):
    silu = dev.kernel(ops.silu)

    def model(x):
        hidden = torch.from_dlpack(silu(dev.buffer(x + 1))) * 2
        return dev.kernel(np.add)(hidden, x, out=torch.empty_like(x))

    compiled = torch.compile(model, backend="eager")
    for length in (64, 64, 100):
        x = torch.randn(4, length).to(dtype)
        assert torch.equal(compiled(x), model(x))


@torch_types
def test_an_exported_copy_is_a_copy(dev, dtype):
    buffer = dev.buffer(torch.ones(5, dtype=dtype))
    for options in ({}, {"max_version": (1, 0)}):
        tensor = torch.from_dlpack(buffer.__dlpack__(copy=True, **options))
        assert tensor.dtype == dtype and (tensor == 1).all() and tensor.data_ptr() != address(buffer)


def test_tensors_that_cannot_be_used(dev):
    exp, x = dev.kernel("exp"), torch.ones(4, dtype=torch.bfloat16)
    with pytest.raises(ValueError, match=r"input 1 requires gradients.*detach\(\)"):
        exp(x.clone().requires_grad_())
    with pytest.raises(ValueError, match="out= requires gradients"):
        exp(x, out=x.clone().requires_grad_())
    with pytest.raises(ValueError, match=r"lives on meta, not in host memory; pass tensor.cpu\(\)"):
        exp(x.to("meta"))
    with pytest.raises(ValueError, match="out= is broadcast"):
        exp(x, out=x[:1].expand(4))
    with pytest.raises(TypeError, match="not float64; cast it"):
        exp(x.double())
    with pytest.raises(TypeError, match="out= is a JAX array, which is immutable"):
        exp(x, out=jnp.ones(4, bfloat16))
    with pytest.raises(TypeError, match="call the kernel outside"):
        jax.jit(lambda y: exp(y))(jnp.ones(4))
