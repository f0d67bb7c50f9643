"""The names of AIE2's trace events. They have no effect here, but a wrong one fails as it does upstream."""

import difflib
import enum
import itertools
import re
from typing import Any

from anytile.backend.support import user_line

__all__ = [
    "CoreEvent",
    "MemEvent",
    "MemTileEvent",
    "MemTilePortEvent",
    "PortEvent",
    "ShimTileEvent",
    "ShimTilePortEvent",
]

# Braces expand as in a shell.
_EVERYWHERE = """NONE TRUE GROUP_0 TIMER_{SYNC,VALUE_REACHED} COMBO_EVENT_{0..3} EDGE_DETECTION_EVENT_{0,1}
    USER_EVENT_{0,1}"""
_BROADCASTS = "GROUP_{BROADCAST,USER_EVENT} BROADCAST_{0..15}"
_PORTS = "GROUP_STREAM_SWITCH PORT_{IDLE,RUNNING,STALLED,TLAST}_{0..7} {CONTROL_PKT,AXI_MM_SLAVE}_ERROR"
_BANKS = "GROUP_{WATCHPOINT,MEMORY_CONFLICT} DM_ECC_ERROR_{SCRUB_CORRECTED,SCRUB_2BIT,1BIT,2BIT}"


def _dma(channels: str) -> str:
    events = """GROUP_{DMA_ACTIVITY,LOCK,ERRORS} LOCK_ERROR DMA_TASK_TOKEN_STALL
        DMA_{S2MM,MM2S}_#_{START_TASK,FINISHED_BD,FINISHED_TASK,STALLED_LOCK}
        DMA_S2MM_#_{STREAM_STARVATION,MEMORY_BACKPRESSURE}
        DMA_MM2S_#_{STREAM_BACKPRESSURE,MEMORY_STARVATION}"""
    return events.replace("#", channels)


def _choices(braced: str) -> list[str]:
    first, dots, last = braced.partition("..")
    return [str(n) for n in range(int(first), int(last) + 1)] if dots else braced.split(",")


class _Events(enum.EnumType):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in cls.__members__:
            return cls[name]
        near = difflib.get_close_matches(name, list(cls.__members__), 1)
        hint = f"; did you mean {near[0]}?" if near else ""
        raise AttributeError(f"{cls.__name__} has no event {name}{hint}{user_line()}")


class _Event(enum.Enum, metaclass=_Events):
    pass


def _events(kind: str, *groups: str) -> Any:
    patterns = (re.split("[{}]", word) for word in " ".join((_EVERYWHERE, *groups)).split())
    names = ("".join(parts) for pattern in patterns for parts in itertools.product(*map(_choices, pattern)))
    make: Any = _Event
    return make(kind, list(names), module=__name__)


CoreEvent = _events(
    "CoreEvent",
    _BROADCASTS,
    _PORTS,
    """PERF_CNT_{0..3} USER_EVENT_{2,3} GROUP_{PC_EVENT,STALL,PROGRAM_FLOW,ERRORS_0,ERRORS_1} PC_{0..3}
    PC_RANGE_{0_1,2_3} {MEMORY,STREAM,CASCADE,LOCK,ECC_ERROR,ECC_SCRUBBING}_STALL DEBUG_HALTED ACTIVE DISABLED
    INSTR_{EVENT_0,EVENT_1,CALL,RETURN,VECTOR,LOAD,STORE,WARNING,ERROR,DECOMPRSN_ERROR}
    INSTR_{STREAM,CASCADE}_{GET,PUT} INSTR_LOCK_{ACQUIRE,RELEASE}_REQ {SRS,UPS}_OVERFLOW FP_{HUGE,INVALID,INF}
    INT_FP_0 PM_REG_ACCESS_FAILURE STREAM_{PKT,SWITCH_PORT}_PARITY_ERROR {DM,PM}_ADDRESS_OUT_OF_RANGE
    PM_ECC_ERROR_{SCRUB_CORRECTED,SCRUB_2BIT,1BIT,2BIT} {DM,LOCK}_ACCESS_TO_UNAVAILABLE
    DECOMPRESSION_UNDERFLOW PROCESSOR_BUS_ERROR""",
)
MemEvent = _events(
    "MemEvent",
    _BROADCASTS,
    _BANKS,
    _dma("{0,1}"),
    """PERF_CNT_{0,1} USER_EVENT_{2,3} WATCHPOINT_{0,1} LOCK_SEL{0..7}_{ACQ_EQ,ACQ_GE,EQUAL_TO_VALUE}
    LOCK_{0..7}_REL CONFLICT_DM_BANK_{0..7} DM_PARITY_ERROR_BANK_{2..7} DMA_{S2MM,MM2S}_{0,1}_ERROR""",
)
MemTileEvent = _events(
    "MemTileEvent",
    _BROADCASTS,
    _PORTS,
    _BANKS,
    _dma("SEL{0,1}"),
    """PERF_CNT{0..3}_EVENT WATCHPOINT_{0..3} LOCK_SEL{0..7}_{ACQ_EQ,ACQ_GE,REL,EQUAL_TO_VALUE}
    CONFLICT_DM_BANK_{0..15} DMA_{S2MM,MM2S}_ERROR STREAM_{SWITCH_PARITY,PKT}_ERROR""",
)
ShimTileEvent = PLEvent = _events(
    "ShimTileEvent",
    _PORTS,
    _dma("{0,1}"),
    """PERF_CNT_{0,1} LOCK_{0..5}_{ACQ_EQ,ACQ_GE,REL,EQUAL_TO_VALUE} STREAM_SWITCH_PARITY_ERROR
    AXI_MM_{DECODE_NSU,SLAVE_NSU,BYTE_STROBE}_ERROR
    AXI_MM_{UNSUPPORTED_TRAFFIC,UNSECURE_ACCESS_IN_SECURE_MODE}
    DMA_{S2MM,MM2S}_ERROR GROUP_BROADCAST_A BROADCAST_A_{0..15}""",
)


class PortEvent:
    """The arguments that name the port changed in 2026, and are unused."""

    _kind = CoreEvent

    def __init__(self, code: Any, *port: object, **named: object) -> None:
        if not isinstance(code, self._kind) or not code.name.startswith("PORT_"):
            raise ValueError(
                f"{type(self).__name__} takes an event such as {self._kind.PORT_RUNNING_0}, "
                f"not {code}{user_line()}"
            )
        self.code = code


class MemTilePortEvent(PortEvent):
    _kind = MemTileEvent


class ShimTilePortEvent(PortEvent):
    _kind = ShimTileEvent
