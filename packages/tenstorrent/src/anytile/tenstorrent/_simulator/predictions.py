"""What a report needs to turn modelled cycles into a time on the card."""

from anytile.backend.sim import CardModel
from anytile.tenstorrent._models import Model

# From one program's end to the next one's start, in a recorded trace.
_DISPATCH_CYCLES = 4000

_ACCURACY = {
    "wormhole": "On published matmuls that it was not fitted to, the model is off by 13% at the median and "
    "17% at worst. With every core on DRAM it may be off by 46%, and its costs for the SFPU are estimates.",
    "blackhole": "The model's transfers are fitted to published timings, and are off by up to 49% with every "
    "core on DRAM. Nothing has checked its arithmetic.",
}


def card_model(model: Model) -> CardModel:
    return CardModel(
        model.clock_hz,
        compute_units=len(model.cores),
        launch_seconds=_DISPATCH_CYCLES / model.clock_hz,
        host_bytes_per_second=model.pcie_bytes_per_second,
        accuracy=_ACCURACY[model.name],
    )
