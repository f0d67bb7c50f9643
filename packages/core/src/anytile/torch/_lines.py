"""Where in the user's source, and in which module, a node comes from."""

import functools
import re

import torch
from torch.fx import Graph, Node

_IN_MODULE = "\n  in the module "
_NO_MODULES = frozenset({"", "L", "G", "self", "fn", "getattr", "_modules", "_orig_mod"})


def note_lines(graph: Graph) -> None:
    for node in graph.nodes:
        node.meta["line"] = user_line(node)


def user_line(node: Node) -> str:
    """It ends with the module, which `module_of` finds again."""
    stack = node.meta.get("nn_module_stack", {}).values()
    paths = [path for path, _ in stack if not path.startswith("G['__import")]  # a library's own helpers
    return _line_in(node.meta.get("stack_trace") or "") + _in_module(paths[-1] if paths else "")


@functools.lru_cache(1024)  # layers repeat
def _line_in(stack: str) -> str:
    frames = re.findall(r'File "(.*)", line (\d+), in .*\n *(.*)', stack)
    own = [frame for frame in frames if not frame[0].startswith(f"{torch.__path__[0]}/")] or frames
    return "\n  {}:{}: {}".format(*own[-1]) if own else ""


@functools.lru_cache(1024)
def _in_module(expression: str) -> str:
    """Dynamo has the Python that reaches it, such as `L['self'].layers[0].mlp`."""
    names = [name for name in re.findall(r"args'\]\[\d+|(\w+)", expression) if name not in _NO_MODULES]
    return _IN_MODULE + ".".join(names) if names else ""


def module_of(line: str) -> str:
    return line.partition(_IN_MODULE)[2]
