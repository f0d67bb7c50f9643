"""Options: those that a signature takes as keywords, and those that a command sets for its children."""

import inspect
import os
from collections.abc import Callable, Mapping

CHECK_VARIABLE = "ANYTILE_CHECK"
JSON_VARIABLE = "ANYTILE_REPORTS_AS_JSON"
DEBUG_VARIABLE = "ANYTILE_DEBUG"


def checks_all(check: object = None) -> bool:
    """What `check=` means. None leaves it to the environment."""
    name = "check" if check is not None else CHECK_VARIABLE
    if check is None:
        check = os.environ.get(CHECK_VARIABLE) or "default"
    if not isinstance(check, str) or check.strip().lower() not in ("default", "all"):
        raise ValueError(f"device: {name} must be 'default' or 'all', not {check!r}")
    return check.strip().lower() == "all"


def is_debugging() -> bool:
    """Whether this is under `anytile debug`."""
    return bool(os.environ.get(DEBUG_VARIABLE))


def check_options(operation: str, taker: Callable[..., object], options: Mapping[str, object]) -> None:
    if not options:
        return
    parameters = inspect.signature(taker).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return
    known = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    for name in options:
        if name not in known:
            remedy = f"its options are {', '.join(known)}" if known else "leave it out"
            raise TypeError(f"{operation} takes no option {name}=; {remedy}")
