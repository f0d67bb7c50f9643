"""Checks keyword options against the signature that will take them."""

import inspect
from collections.abc import Callable, Mapping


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
