"""`anytile hls` on a network that hls4ml generates, against the plain C simulation of the same sources."""

import contextlib
import io
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from anytile._dtypes import Array
from anytile._jit.compiler import BASE_FLAGS
from anytile.fpga._simulator.hls.build import Project
from anytile.fpga._testbench import Testbench
from benchmarks._harness import Case

_SIDE, _FILTERS, _CLASSES, _IMAGES = 16, 4, 10, 200
_FILES = (Path("firmware/myproject.cpp"), Path("myproject_test.cpp"))
_HEADERS = Path("firmware/ap_types")
_WEIGHTS = '"firmware/weights"'
_SEARCH_SECONDS = 60


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _generate_project()
        plain = ["c++", *BASE_FLAGS, "-std=c++14", "-w", f"-I{_HEADERS}", f"-DWEIGHTS_DIR={_WEIGHTS}"]
        subprocess.run([*plain, *_FILES, "-o", "sequential"], check=True)
        project = Project.checked(_FILES, "myproject", [_HEADERS], {"WEIGHTS_DIR": _WEIGHTS})
        with contextlib.closing(Testbench(project, [], timeout=60)) as testbench:

            def ours() -> None:
                with contextlib.redirect_stdout(io.StringIO()):
                    testbench.run(None, profile=False)

            def sequential() -> None:
                subprocess.run(["./sequential"], check=True, stdout=subprocess.DEVNULL)

            yield Case(
                f"hls4ml, {_IMAGES} images", ours, {"C simulation": sequential}, 1 / 1.5, answer=_take_log
            )

            # Too long to repeat, and it has no peer.
            start = time.perf_counter()
            depths = testbench.least_depths()
            seconds = time.perf_counter() - start
            print(f"hls4ml, least depths of {len(depths)} FIFOs: {seconds:.3g} s", flush=True)
            if seconds > _SEARCH_SECONDS:
                raise SystemExit(f"MISSED: the target is {_SEARCH_SECONDS} s")


def _take_log(_: object) -> list[Array]:
    log = Path("tb_data/csim_results.log")
    predictions = np.loadtxt(log)
    log.unlink()
    return [predictions]


def _generate_project() -> None:
    """Three convolutions, with a skip connection round two of them, then pooling and a classifier."""
    import hls4ml

    random = np.random.default_rng(0)

    def layer(kind: str, name: str, *inputs: str, **settings: Any) -> dict[str, Any]:
        return {"class_name": kind, "name": name, "inputs": list(inputs), **settings}

    def weights(*shape: int) -> dict[str, Any]:
        return {"weight_data": random.normal(0, 0.2, shape), "bias_data": random.normal(0, 0.1, shape[-1])}

    def window(kind: str, size: int, stride: int, pad: int) -> dict[str, Any]:
        sizes = {"in": _SIDE, "out": _SIDE // stride, kind: size, "stride": stride}
        settings = {f"{name}_{axis}": n for name, n in sizes.items() for axis in ("height", "width")}
        settings |= {f"pad_{side}": pad for side in ("top", "bottom", "left", "right")}
        return {**settings, "n_filt": _FILTERS, "data_format": "channels_last"}

    def convolution(name: str, source: str, channels: int) -> dict[str, Any]:
        settings = window("filt", 3, 1, 1) | weights(3, 3, channels, _FILTERS)
        return layer("Conv2D", name, source, n_chan=channels, **settings)

    features = (_SIDE // 4) ** 2 * _FILTERS
    layers = [
        {"class_name": "InputLayer", "name": "image", "input_shape": [_SIDE, _SIDE, 3]},
        convolution("first", "image", 3),
        layer("Activation", "skipped", "first", activation="relu"),
        convolution("second", "skipped", _FILTERS),
        layer("Activation", "rectified", "second", activation="relu"),
        convolution("third", "rectified", _FILTERS),
        layer("Merge", "joined", "third", "skipped", op="add"),
        layer("MaxPooling2D", "pooled", "joined", pool_op="Max", **window("pool", 4, 4, 0)),
        layer("Reshape", "flat", "pooled", target_shape=[features]),
        layer("Dense", "scores", "flat", n_in=features, n_out=_CLASSES, **weights(features, _CLASSES)),
        layer("Softmax", "classes", "scores", activation="softmax", axis=-1),
    ]
    np.save("images.npy", random.normal(size=(_IMAGES, _SIDE * _SIDE * 3)))
    np.save("labels.npy", np.zeros((_IMAGES, _CLASSES)))
    config = hls4ml.utils.config.create_config(output_dir=".", backend="Vitis", io_type="io_stream")
    config["HLSConfig"] = {"Model": {"Precision": "ap_fixed<16,6>", "ReuseFactor": 1, "Strategy": "Latency"}}
    config |= {"InputData": "images.npy", "OutputPredictions": "labels.npy"}
    hls4ml.model.ModelGraph.from_layer_list(config, layers).write()
