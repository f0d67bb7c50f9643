"""Mechanical mistakes in a kernel's text: a call dropped, doubled or swapped, or an index moved by one."""

import ast
import itertools
import re
from typing import NamedTuple

import tree_sitter_cpp
from tree_sitter import Language, Parser

_INDEX_KINDS = ("number_literal", "identifier", "binary_expression")


class Span(NamedTuple):
    start: int
    end: int


class Mutant(NamedTuple):
    kind: str
    line: int
    subject: str
    """The call that was changed, or the line that has the index."""
    text: bytes


def mutants(name, source):
    """`name` says which language it is in. In Python, the kernels are the functions inside a design."""
    runs, indices = _python_sites(source) if name.endswith(".py") else _cpp_sites(source)
    separator = b"; " if name.endswith(".py") else b" "

    def mutant(kind, span, replacement, subject=None):
        line = source.count(b"\n", 0, span.start)
        subject = subject or source[span.start : span.end]
        text = source[: span.start] + replacement + source[span.end :]
        return Mutant(kind, line + 1, " ".join(subject.decode().split()), text)

    for run in runs:
        for call in run:
            text = source[call.start : call.end]
            is_cpp = text.endswith(b";")
            yield mutant("drop", call, b";" if is_cpp else b"pass")
            yield mutant("double", call, b"{ %s %s }" % (text, text) if is_cpp else text + separator + text)
        for first, second in itertools.pairwise(run):
            parts = (source[a:b] for a, b in (second, (first.end, second.start), first))
            yield mutant("swap", Span(first.start, second.end), b"".join(parts))
    for index in indices:
        text = source[index.start : index.end]
        line = source[source.rfind(b"\n", 0, index.start) + 1 : source.find(b"\n", index.end)]
        yield mutant(f"{text.decode()} + 1", index, b"(%s + 1)" % text, line)


def _cpp_sites(source, offset=0):
    """Runs of statements that are calls, one after another; and arguments, subscripts and loops' bounds."""

    def span(node):
        return Span(node.start_byte + offset, node.end_byte + offset)

    def is_call(node):
        return node.type == "expression_statement" and node.named_children[0].type == "call_expression"

    runs, indices = [], []
    pending = [Parser(Language(tree_sitter_cpp.language())).parse(source).root_node]
    while pending:
        node = pending.pop()
        children = [child for child in node.named_children if child.type != "comment"]
        pending += reversed(children)
        runs += [list(map(span, run)) for calls, run in itertools.groupby(children, is_call) if calls]
        if node.type in ("argument_list", "subscript_argument_list"):
            indices += [span(child) for child in children if child.type in _INDEX_KINDS]
        elif node.type == "for_statement":
            indices.append(span(node.child_by_field_name("condition").child_by_field_name("right")))
    return runs, indices


def _python_sites(source):
    starts = [0, *(match.end() for match in re.finditer(b"\n", source))]

    def span(node):
        return Span(
            starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
        )

    def is_call(node):
        return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)

    runs, indices = [], []
    tree = ast.parse(source)
    designs = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.decorator_list]
    kernels = [node for design in designs for node in design.body if isinstance(node, ast.FunctionDef)]
    for node in (node for kernel in kernels for node in ast.walk(kernel)):
        if isinstance(body := getattr(node, "body", None), list):
            runs += [list(map(span, run)) for calls, run in itertools.groupby(body, is_call) if calls]
        if isinstance(node, ast.Subscript):
            indices.append(span(node.slice))
        elif isinstance(node, ast.Call):
            counts = isinstance(node.func, ast.Name) and node.func.id.startswith("range")
            indices += [
                span(each) for each in node.args if counts or isinstance(each, ast.Constant | ast.BinOp)
            ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and "#include" in str(node.value):
            start = source.index(cpp := node.value.encode())
            more_runs, more_indices = _cpp_sites(cpp, start)
            runs, indices = runs + more_runs, indices + more_indices
    return runs, indices
