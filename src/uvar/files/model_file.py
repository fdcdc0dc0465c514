"""Read a model file."""

import copy
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path as FilePath
from typing import Any

from uvar.errors import InputError, suggest
from uvar.files import geojson
from uvar.files.decoding import whole
from uvar.files.model_spelling import as_typed, in_lower_case
from uvar.models.entries import Entry, Path
from uvar.models.system import System
from uvar.tape.formulas import decimal

MAX_BYTES = 1_000_000
MAX_KEY_PARTS = 20
_TABLES = "state noise constants define outputs tables maps motion sensors files outliers".split()
_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY}[ \t]*+){{{MAX_KEY_PARTS}}}")
_OPEN_TABLE = re.compile(r"(?m)^[^#{\n]*+\{[^}\[\n]*+(?:\[[^\]\n]*+\][^}\[\n]*+)*+$")
_NUMBER = re.compile(r"[+-]?(\d+\.\d*|\.?\d+)([eE][+-]?\d+)?")
_LINE = re.compile(rf"\s*(\[)?\s*({_KEY}(?:\s*\.\s*{_KEY})*)\s*[\]=]")


def load(path: str | os.PathLike[str], set: Mapping[str, Any] | None = None) -> System:
    """The system that a model file describes. `set` overrides keys, as in {"noise.dv.within": [-1, 1]}."""
    if "\0" in (text := as_typed(whole(path, MAX_BYTES))):
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8")
    tables = in_lower_case(_parse(text, str(path)))
    lines, named = _lines(text), _names(tables)
    changed = [_override(tables, key, value) for key, value in (set or {}).items()]
    moved: Path = ("motion",)

    def locate(keys: Path) -> str:
        keys = (*moved, *keys[1:]) if keys[:1] == ("motion",) else keys
        line = next((lines[keys[:k]] for k in range(len(keys), 0, -1) if keys[:k] in lines), None)
        if any(keys[: len(prefix)] == prefix for prefix in changed):
            return f"{path}, {'.'.join(keys)} (as overridden)"
        return f"{path}{f', line {line}' if line else ''}, {'.'.join(keys)}"

    model = Entry(tables, (), locate)
    model.only(*_TABLES)
    motion = {key: item.value for key, item in model["motion"].items()}
    inputs = motion.pop("inputs", [])
    if nested := [key for key, value in motion.items() if isinstance(value, dict)]:
        if len(motion) > 1 or inputs:
            raise model["motion"][nested[-1]].fail(
                'a model has one motion table; for several files write [motion] with inputs = ["a", "b"]'
            )
        moved, inputs, motion = ("motion", nested[0]), nested, motion[nested[0]]
    for _, sensor in model["sensors"].items():
        sensor.items()  # refuses a formula that stands outside any [sensors.FILE]
    map_paths = [_read_map(item, FilePath(path).parent) for _, item in model["maps"].items()]
    rest: dict[str, Any] = {table: tables.get(table) for table in _TABLES if table not in ("state", "motion")}
    system = System(tables.get("state", {}), motion, inputs=inputs, locate=locate, **rest)
    system.path, system.map_paths = os.path.abspath(path), [*filter(None, map_paths)]
    system.text, system.overrides = text, dict(set or {})
    for name, table in _names(tables).items():
        if name not in named and name not in system.vocabulary:
            raise InputError(f"{path}: cannot set {table}.{name}, which nothing uses; {suggest(name, named)}")
    return system


def _read_map(entry: Entry, folder: FilePath) -> str | None:
    """Put the polygon in a map's table in place of its path, and return that."""
    if (given := entry.only("path", "polygon", "holes", "always")["path"].text()) is None:
        return None
    if entry.value.keys() & {"polygon", "holes"}:
        raise entry.fail("a map has either a path or a polygon; leave one out")
    try:
        entry.value["polygon"] = geojson.read(folder / entry.value.pop("path"))
    except InputError as error:
        raise entry.child("path", given).fail(str(error)) from None
    return os.path.abspath(folder / given)


def read_given(texts: Iterable[str]) -> dict[str, Any]:
    """Each NAME=VALUE. A number may be in any usual spelling, such as .5, which TOML refuses."""
    given: dict[str, Any] = {}
    for text in texts:
        if "=" not in text:
            raise InputError(f"--given {text}: expected NAME=VALUE, as in x=1.5 or x=[1,2]")
        name, value = read_setting(text)
        if name in given:
            raise InputError(f"--given {text}: {name!r} is given twice")
        given[name] = decimal(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value
    return given


def read_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML, or else bare text such as a formula."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: expected KEY=VALUE, as in noise.dv.within=[-1,1]")
    try:
        return key.strip(), _parse(f"value = {value}", text)["value"]
    except InputError:
        return key.strip(), value


def _parse(text: str, source: str) -> dict[str, Any]:
    if deep := _DEEP_KEY.search(text):  # tomllib would take minutes over a long one
        line = text.count("\n", 0, deep.start()) + 1
        raise InputError(f"{source}, line {line}: a key may have at most {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text, parse_float=decimal)
    except ValueError as error:
        hint = "; write a path with / in place of \\" * any(
            word in str(error) for word in ("Unescaped", "hex")
        )
        hint += "; a table in { } must be on one line" * bool(_OPEN_TABLE.search(text))
        raise InputError(f"{source}: {error}{hint}") from None
    except RecursionError:
        raise InputError(f"{source}: the brackets are nested too deeply") from None


def _lines(text: str) -> dict[Path, int]:
    """The line on which each key first appears. tomllib does not keep positions."""
    found: dict[Path, int] = {}
    table: Path = ()
    for number, line in enumerate(text.split("\n"), 1):
        if match := _LINE.match(line[:500]):
            keys = tuple(key.strip("\"'") for key in re.findall(_KEY, match[2]))
            table, keys = (keys, keys) if match[1] else (table, table + keys)
            for k in range(1, len(keys) + 1):
                found.setdefault(keys[:k], number)
                found.setdefault((keys[0].lower(), *keys[1:k]), number)
    return found


def _names(tables: Mapping[str, Any]) -> dict[str, str]:
    """The names that do nothing unless a formula uses them, each with its table."""
    kinds = (table for table in ("constants", "noise", "define") if isinstance(tables.get(table), dict))
    return {name: table for table in kinds for name in tables[table]}


def _override(tables: dict[str, Any], key: str, value: Any) -> Path:
    *parents, last = key.split(".")
    for parent in parents:
        tables = tables.setdefault(parent, {})
        if not isinstance(tables, dict):
            raise InputError(f"cannot set {key}: {parent} is not a table")
    tables[last] = copy.deepcopy(value)  # a later override may change it
    return (*parents, last)
