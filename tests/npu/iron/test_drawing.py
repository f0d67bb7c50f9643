import numpy as np
import pytest

from anytile.npu.iron.taplib import TensorAccessPattern, TensorTiler2D

pyplot = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("error")


def test_a_picture_has_the_order_the_counts_and_the_steps(tmp_path, monkeypatch):
    figures, close = [], pyplot.close
    monkeypatch.setattr(pyplot, "close", lambda figure: (figures.append(figure), close(figure)))
    pattern = TensorAccessPattern((2, 3), 1, [2, 2], [1, 3])
    pattern.visualize(title="$\\bad$", file_path=tmp_path / "é.png", show_plot=False, plot_access_count=True)
    order, count = figures[0].axes
    assert [(each.get_position(), each.get_text()) for each in order.texts] == [
        ((1, 0), "0"),
        ((2, 0), "2"),
        ((1, 1), "1"),
        ((2, 1), "3"),
    ]
    assert count.images[0].get_array().filled(0).tolist() == [[0, 1, 1], [0, 1, 1]]
    arrows = order.collections[0]
    assert np.array_equal([arrows.U, arrows.V], [[0, 1, 0], [1, -1, 1]])
    assert (tmp_path / "é.png").read_bytes().startswith(b"\x89PNG")


def test_an_animation_has_a_frame_for_each_pattern():
    page = TensorTiler2D.simple_tiler((2, 4), (2, 2)).animate().to_jshtml()
    assert page.count("data:image/png") == 2
