"""Hugin's NET language. In a table the node changes fastest, and the first parent slowest."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.files.networks.draft import NUMBERED, PLAIN, Draft, Shape
from uvar.files.networks.text import Text, numbers
from uvar.files.networks.written import Written, spelled

_STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
_COMMENT = re.compile(rf'({_STRING}|"(?s:.*))|%.*')
_BLOCK = re.compile(r"\s*+(?:(\w[^{};=]*+)\{|\Z)")
_ATTRIBUTE = re.compile(rf'\s*+(\w++)\s*+=((?:[^;"=]++|{_STRING}|=(?==)=|(?<=[<>!])=)*+);')
_CLOSE = re.compile(r"\s*+\}")
_END = re.compile(r"\s*+\}?\s*+\Z")
_CLASS = re.compile(r"\s*+class\s[^{};]*+\{", re.IGNORECASE)
_NODE = re.compile(r"(?:discrete\s+)?node\s+(\S+)", re.IGNORECASE)
_POTENTIAL = re.compile(r"potential\s*\(\s*([^\s|()]+)\s*+(?:\|([^|()]*))?\)", re.IGNORECASE)
_OTHER = re.compile(
    r"(?:discrete\s+)?(continuous|decision|utility|function|instance|temporal)\b", re.IGNORECASE
)
_STATE = re.compile(rf'({_STRING})|([^\s(),"]+)')
_ROW = re.compile(r"\(([^()]*+)\)")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LABEL = re.compile(r'[^"\\\r\n]*')


def read(file: Text) -> Draft:
    if "%" in file.text:
        file.drop_comments(_COMMENT)
    draft = Draft(file.fail)
    in_class = file.take(_CLASS)  # one class with no instances is a plain network
    while in_class and file.take(_ATTRIBUTE):
        pass
    while not (in_class and file.take(_END)):
        block = file.need(_BLOCK, "a net, node or potential block")
        if not block[1]:
            break
        at, head, attributes = block.start(), block[1].strip(), {}
        if other := _OTHER.match(head):
            raise file.fail(at, f"{head!r:.60} declares a node of the kind {other[1].lower()}; {PLAIN}")
        while attribute := file.take(_ATTRIBUTE):
            attributes[attribute[1].lower()] = attribute[2]
        file.need(_CLOSE, "an attribute, as in name = value;, or '}'")
        if node := _NODE.fullmatch(head):
            draft.declare(at, node[1], _states(attributes), NUMBERED in attributes)
        elif potential := _POTENTIAL.fullmatch(head):
            parents = (potential[2] or "").replace(",", " ").split()
            draft.define(at, potential[1], parents, functools.partial(_table, attributes))
        elif head.lower() != "net":
            raise file.fail(
                at, f"expected net, node NAME or potential (NAME | PARENTS), but found {head!r:.60}"
            )
    return draft


def _states(attributes: dict[str, str]) -> list[str]:
    """Numbered, interval and boolean nodes may leave their labels empty."""
    labels = [
        re.sub(r'\\(["\\])', r"\1", quoted[1:-1]) if "\\" in quoted else quoted[1:-1] or bare
        for quoted, bare in _STATE.findall(attributes.get("states", ""))
    ]
    if any(labels):
        return labels
    values = [value for _, value in _STATE.findall(attributes.get("state_values", ""))]
    return {
        "boolean": ["false", "true"],
        "number": values,
        "interval": [f"{lo} - {hi}" for lo, hi in itertools.pairwise(values)],
    }.get(attributes.get("subtype", "").strip().lower(), labels if len(labels) < 2 else [])


def _table(attributes: dict[str, str], shape: Shape) -> Floats:
    # Any data beside an expression is only what it gave when it was last run.
    if attributes.get("model_data", "").strip("() \t\n"):
        raise InputError(f"its table comes from an expression (model_data); {PLAIN}")
    if "data" not in attributes:
        raise InputError("its potential has no data")
    values = numbers(attributes["data"].replace("(", " ").replace(")", " ").replace(",", " ").split())
    if values.size != math.prod(shape):
        return values
    inner = _ROW.search(attributes["data"])
    if inner and (size := len(inner[1].replace(",", " ").split())) % shape[-1]:
        raise InputError(f"its rows have {size} entries, but it has {shape[-1]} states; is it transposed?")
    # Hugin lets rows be counts, and starts them as all ones. Neither can be misplaced probabilities.
    rows, top = values.reshape(-1, shape[-1]), values.max()
    is_counts = (1 < top < 2**53 or top == 1 == values.min()) and (values == abs(values.round())).all()
    return rows / rows.sum(axis=1, keepdims=True) if is_counts and rows.any(axis=1).all() else rows


def write(nodes: Sequence[Written]) -> Iterator[str]:
    yield "net\n{\n}\n"
    for node in nodes:
        name = spelled(node.name, _NAME, "a name in NET is a letter or _, then letters, digits and _")
        rule = "a state in NET has no double quote, backslash or line break"
        states = " ".join(f'"{spelled(label, _LABEL, rule)}"' for label in node.labels())
        yield f"node {name}\n{{\n  states = ({states});\n"
        yield f'  {NUMBERED} = "true";\n' * node.is_numbered + "}\n"
    for node in nodes:
        groups = [f"({row})" for row in node.rows(" ")]
        for size in reversed(node.table.shape[:-1]):
            groups = ["(" + "\n    ".join(groups[k : k + size]) + ")" for k in range(0, len(groups), size)]
        given = f" | {' '.join(node.parents)}" if node.parents else ""
        yield f"potential ({node.name}{given})\n{{\n  data = {groups[0]};\n}}\n"
