"""`aie.utils.ml`. AMD's convolutions, which need its checkout, run `run_conv_torch_test`."""

import numpy as np
import pytest

from anytile.npu.iron._utils.ml import CSVLogger, CSVLoggerError, DataShaper, load_class_label


def test_channels_go_in_groups():
    image = np.arange(4 * 2 * 3).reshape(4, 2, 3)
    want = image.reshape(2, 2, 2, 3).transpose(2, 0, 3, 1).ravel()
    assert np.array_equal(DataShaper().reorder_mat(image, "YCXC2", "CYX"), want)


def test_a_log_keeps_its_columns(tmp_path):
    for row in ({"a": 1, "b": 2}, {"b": 3, "c": 4}):
        with CSVLogger(tmp_path / "log.csv", sep=";") as log:
            log.append(row)
            with pytest.raises(CSVLoggerError, match="has the columns a, b"):
                log.set_columns("xy")
    assert (tmp_path / "log.csv").read_text() == "a;b\n1;2\n-;3\n"


def test_labels_come_in_order(tmp_path):
    (tmp_path / "labels.json").write_text('{"1": "é", "0": "cat", "2": "dog"}', encoding="utf-8-sig")
    assert load_class_label(tmp_path / "labels.json", 2) == ["cat", "é"]
