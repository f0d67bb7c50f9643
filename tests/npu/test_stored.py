import pickle
from pathlib import Path

import numpy as np


def test_pickles_of_format_version_1_open(check_stored):
    check_stored("version1-npu")


def test_a_design_of_format_version_1_keeps_its_pad_value():
    kernel = pickle.loads((Path(__file__).parents[1] / "stored/version1-npu-padded.pickle").read_bytes())
    x = np.arange(24, dtype=np.int16)
    np.testing.assert_array_equal(kernel(x).numpy(), np.pad(x, 2, constant_values=-7))
