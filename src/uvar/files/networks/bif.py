"""BIF, the Interchange Format for Bayesian Networks, version 0.15."""

import functools
import itertools
import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

from uvar.compiled import Floats
from uvar.errors import InputError, suggest
from uvar.files.networks.draft import NUMBERED, PLAIN, Draft, PlacedError, Shape, wrong_size
from uvar.files.networks.text import Text, numbers
from uvar.files.networks.written import Written, spelled

Row = re.Match[str]  # its groups are the labels, or else the keyword, and the numbers


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\s*+(?:{pattern})", re.IGNORECASE)


_STRING = r'"[^"\n]*+"'
_LABELS = rf'\(([^()"]*+(?:{_STRING}[^()"]*+)*+)\)'
_COMMENT = re.compile(rf"({_STRING})|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_BLOCK = _token(rf'(network|variable|probability)\b\s*+((?:[^{{}}";]++|{_STRING})*+)\{{|\Z')
_CLOSE = _token(r"\}\s*+;?")
# Some tools leave out the semicolon, so a line that starts another entry ends a property too.
_PROPERTY = _token(
    rf"property\b((?:{_STRING}|\{{[^{{}}]*+\}}|[^;{{}}\n]"
    r"|\n(?![ \t]*+(?:\(|(?:property|type|table|default)\b)))*+);?"
)
_TYPE = _token(r"type\s++(\w+)")
_STATES = _token(rf'\[\s*+(\d{{1,9}})\s*+\]\s*+\{{((?:[^{{}}"]++|{_STRING})*+)\}}\s*+;?')
_DISCRETE = _token(rf"type\s++discrete{_STATES.pattern}")
_ROW = re.compile(rf"\s*+(?:{_LABELS}|(?i:(table|default))\b)([^;]*+);|")  # or else nothing, just there
_IS_ROW = operator.attrgetter("lastindex")
_FUNCTION = re.compile(r'[\s"]*function\b[\s="]*(\w+)', re.IGNORECASE)
_WORD = re.compile(r'"([^"\n]*)"|([^\s,"|]+)')
_BARE = re.compile(r'(?:(?!//|/\*)[^\s,;"|(){}])+')
_QUOTABLE = re.compile(r'[^"\r\n]*')


def read(file: Text) -> Draft:
    if "//" in file.text or "/*" in file.text:
        file.drop_comments(_COMMENT)
    draft = Draft(file.fail)
    while (block := file.need(_BLOCK, "a network, variable or probability block"))[1]:
        kind, at, head = block[1].lower(), block.start(), block[2].strip()
        if kind == "variable":
            _variable(file, draft, at, head.strip('"'))
        elif kind == "probability":
            _probability(file, draft, at, head)
        else:
            _last_properties(file, kind)
    return draft


def _last_properties(file: Text, kind: str) -> list[str]:
    """Up to the end of the block."""
    if file.take(_CLOSE):
        return []
    found = _properties(file)
    file.need(_CLOSE, f"an entry of the {kind} block that ends in ';', or '}}'")
    return found


def _properties(file: Text) -> list[str]:
    found = []
    while match := file.take(_PROPERTY):
        found.append(match[1])
    return found


def _variable(file: Text, draft: Draft, at: int, name: str) -> None:
    properties = []
    if not (listed := file.take(_DISCRETE)):
        properties = _properties(file)
        if (kind := file.need(_TYPE, "'type discrete'")[1]).lower() != "discrete":
            raise file.fail(at, f"node {name!r} is of type {kind}; {PLAIN}")
        listed = file.need(_STATES, "states, as in [ 2 ] { yes, no }")
    if len(states := _words(listed[2], count := int(listed[1]))) != count:
        raise file.fail(listed.start(), f"node {name!r} declares {count} states, but lists {len(states)}")
    draft.declare(at, name, states, NUMBERED in "".join(properties + _last_properties(file, "variable")))


def _probability(file: Text, draft: Draft, at: int, head: str) -> None:
    if not (head.startswith("(") and head.endswith(")") and (names := _words(head[1:-1]))):
        raise file.fail(at, "expected the node and its parents, as in probability ( Slip | Road, Speed )")
    own, bar, _ = head[1:-1].partition("|")
    if bar and '"' not in head and own.strip() != names[0] and len(_words(own)) != 1:
        raise file.fail(at, f"a table needs one node before the '|', but has {own.strip()!r}")
    rows: list[Row] = []
    while True:
        rows += itertools.takewhile(_IS_ROW, _ROW.finditer(file.text, file.at))
        file.at = max(file.at, rows[-1].end() if rows else 0)
        if file.take(_CLOSE):
            break
        found = file.need(_PROPERTY, "an entry of the probability block that ends in ';', or '}'")
        if function := _FUNCTION.match(found[1]):
            cause = f"node {names[0]!r} is a noisy-{function[1]} gate ('property function {function[1]}')"
            raise file.fail(found.start(), f"{cause}, whose rows are not its table; {PLAIN}")
    draft.define(at, names[0], names[1:], functools.partial(_table, draft, names[1:], rows))


def _words(text: str, count: int = 0) -> list[str]:
    """Spaces separate words as commas do, unless commas alone give the `count` that is expected."""
    if '"' in text:
        return [quoted or bare for quoted, bare in _WORD.findall(text)]
    if count and len(words := text.split(",")) == count and all(words := [*map(str.strip, words)]):
        return words
    return text.replace(",", " ").replace("|", " ").split()


def _table(draft: Draft, parents: Sequence[str], rows: Sequence[Row], shape: Shape) -> Floats:
    """Labelled rows come in any order. In a `table` the node changes slowest, and the last parent fastest."""
    count, size = math.prod(shape[:-1]), shape[-1]
    if len(rows) == 1 and (rows[0][2] or "").lower() == "table":
        if (values := numbers(rows[0][3].replace(",", " ").split())).size != count * size:
            raise wrong_size(values.size, shape)
        return values.reshape(size, count).T
    if not rows:
        raise InputError("its table is empty")
    states = [draft.states[parent] for parent in parents]
    # Labels that are spaced as usual need no parsing.
    by_label, usual = {row[1]: row[3] for row in rows}, map(", ".join, itertools.product(*states))
    if len(by_label) != count or len(rows) != count or None in (texts := [*map(by_label.get, usual)]):
        texts = _ordered(rows, parents, states, size)
    return _parsed(texts, rows, size)


def _ordered(
    rows: Sequence[Row], parents: Sequence[str], states: Sequence[Sequence[Any]], size: int
) -> list[Any]:
    """The text of the numbers for each choice of the parents' states."""
    known, texts = [{*own} for own in states], dict[Any, str]()
    for row in rows:
        if (keyword := (row[2] or "").lower()) == "table":
            raise PlacedError(row.start(), "it has a 'table' and other rows too")
        labels = () if keyword else (*_words(row[1], len(parents)),)
        if not keyword and len(labels) != len(parents):
            raise PlacedError(row.start(), f"the row names {len(labels)} states, for {len(parents)} parents")
        for k, label in enumerate(labels):
            if label not in known[k]:
                cause = f"its parent {parents[k]!r} has no state {label!r}; {suggest(label, states[k])}"
                raise PlacedError(row.start(), cause)
        if (keyword or labels) in texts:
            raise PlacedError(row.start(), f"the row ({keyword or row[1]}) is given twice")
        texts[keyword or labels] = row[3]
    if "default" not in texts:
        for labels in itertools.filterfalse(texts.__contains__, itertools.product(*states)):
            _check(rows, size)  # with no semicolon, one row swallows the next
            raise InputError(f"it has no row ({', '.join(labels)}), and no default")
    return [*map(texts.get, itertools.product(*states), itertools.repeat(texts.get("default")))]


def _parsed(texts: Sequence[Any], rows: Sequence[Row], size: int) -> Floats:
    """Large tables repeat their rows, so each is parsed once. Only a fault is looked for row by row."""
    places = dict.fromkeys(texts)
    words = " ; ".join(places).replace(",", " ").split()
    try:
        if len(words) + 1 != len(places) * (size + 1):
            raise InputError("its rows differ in length")
        del words[size :: size + 1]  # a semicolon that is left is no number
        values = numbers(words)
    except InputError:
        _check(rows, size)
        raise
    if len(places) == len(texts):
        return values
    return values.reshape(-1, size).take([*map(dict(zip(places, itertools.count())).__getitem__, texts)], 0)


def _check(rows: Sequence[Row], size: int) -> None:
    for row in rows:
        try:
            if (found := numbers(row[3].replace(",", " ").split()).size) != size:
                raise InputError(f"the row has {found} entries, but the node has {size} states")
        except InputError as error:
            raise PlacedError(row.start(), str(error)) from None


def write(nodes: Sequence[Written]) -> Iterator[str]:
    states = {node.name: [*map(_word, node.labels())] for node in nodes}
    yield "network unknown {\n}\n"
    for node in nodes:
        yield f"variable {_word(node.name)} {{\n"
        yield f"  type discrete [ {len(node.states)} ] {{ {', '.join(states[node.name])} }};\n"
        yield f"  property {NUMBERED} = true;\n" * node.is_numbered + "}\n"
    for node in nodes:
        given = f" | {', '.join(map(_word, node.parents))}" if node.parents else ""
        yield f"probability ( {_word(node.name)}{given} ) {{\n"
        keys = itertools.product(*(states[parent] for parent in node.parents))
        for key, row in zip(keys, node.rows(", "), strict=True):
            yield f"  ({', '.join(key)}) {row};\n" if key else f"  table {row};\n"
        yield "}\n"


def _word(text: str) -> str:
    rule = "BIF has no way to write a double quote or a line break"
    return text if _BARE.fullmatch(text) else f'"{spelled(text, _QUOTABLE, rule)}"'
