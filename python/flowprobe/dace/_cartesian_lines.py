"""Carries the user's lines from gt4py.cartesian's stencils and functions through to the graph.

GT4Py counts lines from the start of each function, and forgets the function when it inlines it. So the nodes of Python's
syntax tree get their file and line as they are parsed, and pass them on to GT4Py's nodes. A tasklet holds many
statements, and names the line of each in its code.
"""

from __future__ import annotations

import ast
import collections
import copy
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any

from flowprobe.dace import _options, _patch

Original = Callable[..., Any]

_FRONT_END = "gt4py.cartesian.frontend.gtscript_frontend"
_TASKLETS = "gt4py.cartesian.gtc.dace.oir_to_tasklet"
#: GT4Py and DaCe put the address of a Python object in these labels, and the stencil's id where it is inlined.
_LABEL = re.compile(r"(?P<stem>.*?)(?:____dace.*|__[hv]_(?:map|loop))?_\d{12,}(?:_\d+)*")
_STEMS = {"he": "assign", "masklet": "test"}


def install() -> None:
    """Patch gt4py.cartesian if and when it is imported."""
    _patch.when_imported("gt4py.cartesian.utils.meta", "get_ast", _get_ast)
    _patch.when_imported(_FRONT_END, "GTScriptParser.run", _parse)
    _patch.when_imported(_FRONT_END, "IRMaker.visit", _translate)
    _patch.when_imported(_TASKLETS, "OIRToTasklet.visit_AssignStmt", _add_statement)
    _patch.when_imported(_TASKLETS, "OIRToTasklet.visit_CodeBlock", _make_tasklet)


def _mark(tree: Any, function: Any) -> None:
    """`tree` is the module that holds only the function's definition, with or without its decorators."""
    try:
        lines, first = inspect.getsourcelines(function)
        file = inspect.getsourcefile(function)
        offset = first - 1 + ast.parse(textwrap.dedent("".join(lines))).body[0].lineno - tree.body[0].lineno
    except (OSError, TypeError, SyntaxError):
        return  # It has no file.
    for node in ast.walk(tree):
        if file and hasattr(node, "lineno"):
            vars(node)["flowprobe_position"] = (file, node.lineno + offset)


def _get_ast(original: Original, given: Any, *args: Any, **kwargs: Any) -> Any:
    tree = original(given, *args, **kwargs)
    if _options.current() and callable(given):
        _mark(tree, given)
    return tree


def _parse(original: Original, parser: Any, *args: Any, **kwargs: Any) -> Any:
    if _options.current():
        _mark(parser.ast_root, parser.definition)
    return original(parser, *args, **kwargs)


def _translate(original: Original, maker: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
    made = original(maker, node, *args, **kwargs)
    if _options.current() and isinstance(node, ast.stmt | ast.expr):
        # What GT4Py makes of a `return` has no position itself.
        parts = (node, *ast.walk(node.value)) if isinstance(node, ast.Assign) else (node,)
        if position := next(filter(None, (vars(part).get("flowprobe_position") for part in parts)), None):
            for own in made if isinstance(made, list) else [made]:
                if old := getattr(own, "loc", None):
                    own.loc = type(old)(line=position[1], column=max(old.column, 1), scope=position[0])
    return made


def _position(node: Any) -> tuple[str, int] | None:
    places = (getattr(part, "loc", None) for part in node.pre_walk_values())
    return next(((own.filename, own.line) for own in places if own and _is_file(own.filename)), None)


def _is_file(name: str) -> bool:
    """GT4Py's own positions have the stencil's name there."""
    return not name.isidentifier() and name != "<source>"


def _add_statement(original: Original, visitor: Any, node: Any, ctx: Any, **kwargs: Any) -> Any:
    if _options.current() and (position := _position(node)):
        ctx.code.append(repr(f"#line {position[1]} {position[0]}"))
    return original(visitor, node, ctx, **kwargs)


def _make_tasklet(original: Original, visitor: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
    made = original(visitor, node, *args, **kwargs)
    if _options.current() and (position := next(filter(None, map(_position, node.body)), None)):
        from dace.dtypes import DebugInfo

        made[0].debuginfo = DebugInfo(position[1], filename=position[0])
    return made


def fingerprint(definition: Any) -> list[Any]:
    """Where the statements of a stencil, and of the functions that it calls, lie."""
    functions = [definition, *definition._gtscript_["externals"].values()]
    codes = (function.__code__ for function in functions if inspect.isfunction(function))
    return [(code.co_filename, code.co_firstlineno, [line for _, _, line in code.co_lines()]) for code in codes]


def relabel(sdfg: Any) -> None:
    """Give what comes from stencils its first line, also as its name, so that two runs can be compared."""
    taken: collections.Counter[tuple[int, str]] = collections.Counter()
    for node, parent in sdfg.all_nodes_recursive():
        owner = getattr(node, "map", node)
        if (found := _LABEL.fullmatch(str(getattr(owner, "label", "")))) and type(node).__name__ not in (
            "MapExit",
            "AccessNode",
        ):
            inside = _held(parent.scope_subgraph(node).nodes() if owner is not node else [node])
            places = (each.debuginfo for each in inside if hasattr(each, "code") and each.debuginfo)
            first = min(
                (place for place in places if place.start_line), key=lambda place: place.start_line, default=None
            )
            if first and owner is not node:
                node.debuginfo = copy.copy(first)
            label = f"{_STEMS.get(found['stem'], found['stem'])}_{first.start_line if first else 0}"
            earlier = taken[id(parent), label]
            taken[id(parent), label] += 1
            owner.label = f"{label}_{earlier}" if earlier else label


def _held(nodes: list[Any]) -> list[Any]:
    """The nodes or blocks, and all that is in them."""
    graphs = (node.sdfg if hasattr(node, "symbol_mapping") else node for node in nodes)
    return [
        *nodes,
        *(each for own in graphs if hasattr(own, "all_nodes_recursive") for each, _ in own.all_nodes_recursive()),
    ]
