"""Pictures of access patterns, as `aie.helpers.taplib.visualization2d`. They need Matplotlib."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anytile.backend.support import user_line
from anytile.npu._source import PathLike

__all__ = ["animate_from_accesses", "visualize_from_accesses"]

_MOST_LABELS = 1024
"""More elements than this get neither numbers nor, unless they are asked for, arrows."""
_WIDTH_INCHES = 8


def visualize_from_accesses(
    access_order_tensor: NDArray[Any],
    access_count_tensor: NDArray[Any] | None,
    title: str = "Access Visualization",
    show_arrows: bool | None = None,
    file_path: PathLike | None = None,
    show_plot: bool = True,
) -> None:
    pyplot, figure, panels = _figure(access_order_tensor, access_count_tensor is not None, title)
    _draw(panels, access_order_tensor, access_count_tensor)
    if access_order_tensor.size < _MOST_LABELS if show_arrows is None else show_arrows:
        _draw_arrows(panels[0], np.atleast_2d(access_order_tensor))
    if file_path is not None:
        figure.savefig(file_path)
    if show_plot and pyplot.get_backend().lower() != "agg":  # which has no screen, and would warn
        pyplot.show()
    pyplot.close(figure)


def animate_from_accesses(
    access_order_tensors: Sequence[NDArray[Any]],
    access_count_tensors: Sequence[NDArray[Any]] | None,
    title: str = "Animated Access Visualization",
) -> Any:
    """Matplotlib's `FuncAnimation`, with a frame for each."""
    orders, counts = access_order_tensors, access_count_tensors
    if not len(orders) or (counts is not None and len(counts) != len(orders)):
        raise ValueError(
            f"an animation needs an order for each frame, and as many counts or none{user_line()}"
        )
    pyplot, figure, panels = _figure(orders[0], counts is not None, title)
    from matplotlib.animation import FuncAnimation

    def frame(number: int) -> None:
        _draw(panels, orders[number], None if counts is None else counts[number])

    pyplot.close(figure)  # or a notebook would show a still picture too
    return FuncAnimation(figure, frame, frames=len(orders), interval=400)


def _figure(order: NDArray[Any], has_counts: bool, title: str) -> tuple[Any, Any, Sequence[Any]]:
    if order.ndim > 2:
        raise ValueError(
            f"only a tensor of one or two dimensions can be drawn, not {order.shape}{user_line()}"
        )
    if find_spec("matplotlib") is None:
        raise ModuleNotFoundError(
            f"drawing an access pattern needs Matplotlib: pip install matplotlib{user_line()}"
        )
    from matplotlib import pyplot

    rows, columns = np.atleast_2d(order).shape
    height = (1 + has_counts) * (1 + _WIDTH_INCHES * min(rows / columns, 1))
    figure, panels = pyplot.subplots(
        1 + has_counts, squeeze=False, figsize=(_WIDTH_INCHES, height), layout="constrained"
    )
    figure.suptitle(title, parse_math=False, fontsize="medium")
    return pyplot, figure, panels[:, 0]


def _draw(panels: Sequence[Any], order: NDArray[Any], count: NDArray[Any] | None) -> None:
    """Elements that are never visited stay white."""
    shown = [("Access order", np.ma.masked_less(np.atleast_2d(order), 0))]
    shown += [] if count is None else [("Access count", np.ma.masked_less(np.atleast_2d(count), 1))]
    for panel, (name, values) in zip(panels, shown, strict=True):
        panel.clear()
        panel.set_title(name)
        panel.locator_params(integer=True)
        panel.imshow(values, cmap="summer", interpolation="nearest")
        for row, column in np.argwhere(~np.ma.getmaskarray(values)) if values.size < _MOST_LABELS else ():
            size = min(10, 200 / max(values.shape))
            panel.text(column, row, str(values[row, column]), ha="center", va="center", fontsize=size)


def _draw_arrows(panel: Any, order: NDArray[Any]) -> None:
    rows, columns = np.nonzero(order >= 0)
    turns = np.argsort(order[rows, columns])
    x, y = columns[turns], rows[turns]
    if len(turns) > 1:
        steps = x[:-1], y[:-1], np.diff(x), np.diff(y)
        panel.quiver(*steps, angles="xy", scale_units="xy", scale=1, width=0.003, alpha=0.4)
