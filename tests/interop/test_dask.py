import os

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import anytile as at
from anytile import ops
from anytile._jit import store
from anytile.testing import assert_ulp, reference
from anytile.testing._values import normal


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANYTILE_CACHE_DIR", str(tmp_path_factory.mktemp("shared cache")))
        with (
            LocalCluster(n_workers=3, host="127.0.0.1", dashboard_address=None) as cluster,
            Client(cluster) as client,
        ):
            yield client


def test_worker_processes_share_one_compile(client):
    x, before = normal(100), len(store.entries())
    kernel = at.device("cpu").kernel(lambda x: x * 3)
    results = client.run(lambda: (os.getpid(), kernel(x).numpy()))
    assert len({pid for pid, _ in results.values()} - {os.getpid()}) == 3
    for _, result in results.values():
        assert_ulp(result, reference(lambda x: x * 3, x))
    assert len(store.entries()) == before + 1


@pytest.mark.parametrize("spec", ["cpu", "npu"])
def test_map_blocks(client, example, spec):
    gate, up = normal(300_001), normal(300_001, seed=1)
    assert_ulp(example("dask_cluster").swiglu_in_blocks(spec, gate, up), reference(ops.swiglu, gate, up), 1)


def test_results_feed_another_kernel_and_then_dask(client):
    x = normal((60, 40), np.dtype(np.float32))
    double = at.device("cpu").kernel(lambda x: x * 2)
    y = da.from_array(x, chunks=(25, 15)).map_blocks(double).map_blocks(double).map_blocks(np.asarray)
    assert y.dtype == np.float32
    assert_ulp((y[3:, ::2].T + 1).compute(), (4 * x)[3:, ::2].T + 1)


def test_a_sweep_of_simulations(client, example):
    module, specs = example("dask_cluster"), ["npu:npu1_1col", "npu:npu2", "tenstorrent"]
    cycles = module.sweep(client, specs)
    assert cycles == {spec: module.vecadd_cycles(spec) for spec in specs}
    assert cycles["npu:npu2"] < cycles["npu:npu1_1col"]
