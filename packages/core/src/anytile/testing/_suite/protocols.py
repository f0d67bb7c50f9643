"""Devices, buffers and calls: shapes, `out=`, errors, threads and forks."""

import multiprocessing
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

import anytile as at
from anytile._dtypes import BFLOAT16, ELEMENT_TYPES, DType
from anytile.testing._reference import assert_ulp, reference
from anytile.testing._suite import Subject
from anytile.testing._values import normal


class Protocols(Subject):
    def test_objects_satisfy_the_protocols(self, dev: at.Device) -> None:
        kernel, buffer = dev.kernel("exp"), dev.empty(3, BFLOAT16)
        assert isinstance(dev, at.Device) and isinstance(kernel, at.Kernel) and isinstance(buffer, at.Buffer)
        assert kernel.name == "exp" and kernel.device is dev and buffer.device is dev
        assert all(isinstance(tile, at.Tile) for tile in dev.tiles)
        assert any(tile.kind is at.TileKind.COMPUTE for tile in dev.tiles)
        assert len({(tile.col, tile.row) for tile in dev.tiles}) == len(dev.tiles)

    @pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)
    def test_a_buffer_holds_a_copy(self, dev: at.Device, dtype: DType) -> None:
        x = normal((5, 7), dtype)
        source = x.copy()
        buffer = dev.buffer(source)
        source[...] = 0
        buffer.numpy()[...] = 0
        assert (buffer.shape, buffer.dtype, buffer.nbytes) == (x.shape, dtype, x.nbytes)
        assert_ulp(buffer, x)
        buffer.write(x[::-1])
        assert_ulp(buffer.numpy(), x[::-1])

    def test_a_buffer_exports_dlpack(self, dev: at.Device) -> None:
        x = normal((5, 7), np.dtype(np.float32))
        assert_ulp(np.from_dlpack(dev.buffer(x)), x)

    @pytest.mark.parametrize(
        "shape", [(0,), (1,), (1023,), (1025,), (2**20 + 1,), (), (3, 5, 7), (4, 0)], ids=str
    )
    def test_any_shape(self, dev: at.Device, shape: tuple[int, ...]) -> None:
        a, b = normal(shape), normal(shape, seed=1)
        assert_ulp(dev.kernel("vecadd")(dev.buffer(a), b), reference(np.add, a, b))
        assert_ulp(dev.kernel("exp")(a), reference(np.exp, a))

    def test_strided_and_read_only_inputs(self, dev: at.Device) -> None:
        a, b = normal((40, 60))[::-2, ::3], normal((20, 20), seed=1).T
        b.flags.writeable = False
        assert_ulp(dev.kernel("vecadd")(a, b), reference(np.add, a, b))

    def test_out_is_filled_and_returned(self, dev: at.Device) -> None:
        x, whole = normal(1500), np.zeros(3001, BFLOAT16)
        for out in (dev.empty(1500, BFLOAT16), np.empty(1500, BFLOAT16), whole[1::2]):
            assert dev.kernel("exp")(x, out=out) is out
            assert_ulp(out, reference(np.exp, x))
        assert not whole[::2].any()

    def test_out_may_be_an_input(self, dev: at.Device) -> None:
        x = normal(70_001)
        for both in (dev.buffer(x), x.copy()):
            dev.kernel("vecadd")(both, both, out=both)
            assert_ulp(both, reference(np.add, x, x))

    def test_out_may_overlap_an_input(self, dev: at.Device) -> None:
        x = normal(5000)
        want = reference(np.exp, x[:-1])
        dev.kernel("exp")(x[:-1], out=x[1:])
        assert_ulp(x[1:], want)

    def test_wrong_arguments_are_refused(self, dev: at.Device) -> None:
        add, x = dev.kernel("vecadd"), normal(8)
        with pytest.raises(ValueError, match=r"one shape, not \(8,\) and \(9,\)"):
            add(x, normal(9))
        with pytest.raises(TypeError, match="one element type, not bfloat16, float32"):
            add(x, x.astype(np.float32))
        with pytest.raises(TypeError, match=r"not float64; cast it with x.astype\(np.float32\)"):
            dev.buffer(np.zeros(8))
        with pytest.raises(TypeError, match="takes 2 inputs, not 1"):
            add(x)
        with pytest.raises(ValueError, match=r"result's shape, \(8,\), not \(9,\)"):
            add(x, x, out=normal(9))
        with pytest.raises(ValueError, match="read-only"):
            add(x, x, out=np.frombuffer(bytes(16), BFLOAT16))
        with pytest.raises(TypeError, match="no option colour="):
            dev.kernel("exp", colour=1)
        with pytest.raises(at.ResourceError, match="cannot allocate 2 TiB"):
            dev.empty(2**40, BFLOAT16)
        assert_ulp(add(x, x), reference(np.add, x, x))

    def test_other_and_closed_devices_are_refused(self, dev: at.Device) -> None:
        x = normal(8)
        with self.open() as other:
            foreign, kernel = other.buffer(x), other.kernel("exp")
            with pytest.raises(ValueError, match="buffer of another device"):
                dev.kernel("exp")(foreign)
        with pytest.raises(ValueError, match="is closed"):
            kernel(x)
        with pytest.raises(ValueError, match="is closed"):
            other.buffer(x)
        assert_ulp(foreign.numpy(), x)

    def test_postprocess_decides_what_runs(self, dev: at.Device) -> None:
        x, seen = normal(100), {}
        plain = dev.kernel("exp").sources(x)

        def record(name: str, text: str) -> str:
            seen[name] = text
            return text

        assert_ulp(dev.kernel("exp", postprocess=record)(x), reference(np.exp, x))
        assert "Makefile" in plain
        assert seen == {name: text for name, text in plain.items() if name != "Makefile"}
        with pytest.raises(at.CompileError):
            dev.kernel("exp", postprocess=lambda name, text: f"this is no source }}\n{text}")(x)

    def test_postprocess_changes_a_generated_kernel(self, dev: at.Device) -> None:
        def times(factor: int) -> Callable[[Any], Any]:
            return lambda x: x * factor

        x = normal(100)
        others = dev.kernel(times(5)).sources(x)
        assert_ulp(dev.kernel(times(3), postprocess=lambda name, _: others[name])(x), reference(times(5), x))

    def test_profile(self, dev: at.Device) -> None:
        kernel, x = dev.kernel("exp"), normal(8192)
        report = kernel.profile(x)
        assert report.seconds > 0 and dev.name in str(report)
        assert report == kernel.profile(x)
        if report.cycles is not None:
            assert report.cycles > 0 and any(actor.busy > 0 for actor in report.actors.values())
            assert all(channel.high_water <= channel.depth for channel in report.channels.values())

    def test_threads_share_a_device(self, dev: at.Device) -> None:
        kernel, inputs = dev.kernel("exp"), [normal(40_000 + 7 * seed, seed=seed) for seed in range(8)]
        with ThreadPoolExecutor(2) as pool:
            for x, y in zip(inputs, pool.map(kernel, inputs), strict=True):
                assert_ulp(y, reference(np.exp, x))

    @pytest.mark.filterwarnings("ignore:.*fork")
    def test_a_forked_child_and_its_parent_both_go_on(self, dev: at.Device) -> None:
        x = normal(200_000)
        kernel, buffer, want = dev.kernel("exp"), dev.buffer(x), reference(np.exp, x)
        assert_ulp(kernel(buffer), want)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: assert_ulp(kernel(buffer), want), daemon=True
        )
        child.start()
        assert_ulp(kernel(-x), reference(np.exp, -x))
        child.join(120)
        assert child.exitcode == 0

    @pytest.mark.filterwarnings("ignore:.*fork")
    def test_writes_do_not_cross_a_fork(self, dev: at.Device) -> None:
        x, context = normal(5000), multiprocessing.get_context("fork")
        add, parent_wrote = dev.kernel("vecadd"), context.Event()
        childs, parents, viewed = dev.buffer(x), add(x, np.zeros_like(x)), dev.buffer(x)

        def write_and_check() -> None:
            add(childs, childs, out=childs)
            viewed.write(-x)
            assert parent_wrote.wait(120)
            assert_ulp((childs, parents, add(viewed, viewed)), (x + x, x, -x - x))

        child = context.Process(target=write_and_check, daemon=True)
        child.start()
        add(parents, parents, out=parents)
        parent_wrote.set()
        child.join(120)
        assert child.exitcode == 0
        assert_ulp((childs, parents, viewed), (x, x + x, x))

    def test_a_kernel_pickles_by_description(self, dev: at.Device) -> None:
        x = normal(100)
        kernel, buffer = pickle.loads(pickle.dumps((dev.kernel("exp"), dev.buffer(x))))
        with kernel.device as reopened:
            assert (reopened.name, reopened.runtime) == (dev.name, dev.runtime)
            assert_ulp(kernel(buffer), reference(np.exp, x))
