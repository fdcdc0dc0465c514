"""What a model may write for a message's field, such as `ranges[90]` or `yaw(pose.orientation)`."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from uvar.errors import InputError, suggest
from uvar.files.bags.messages import EACH, Array, FieldPath, Kind, Types
from uvar.files.poses import ANGLES

TIME = "builtin_interfaces/msg/Time"
_POSITIONS = {"orientation": "position", "rotation": "translation"}
_NAME = r"\w+(?:\[(?:-?\d{1,9}|[:*]?)\])?"
_FIELD = re.compile(rf"(?:(\w+)\()?({_NAME}(?:\.{_NAME}){{0,40}})(?(1)\))", re.ASCII)


class Field(NamedTuple):
    path: FieldPath
    kind: Kind
    angle: str | None = None  # of the quaternion that is there


class Schema:
    """The type of a topic's messages."""

    def __init__(self, name: str, types: Types) -> None:
        self.name, self.types = name, types

    def field(self, text: str, within: FieldPath = ()) -> Field:
        """A number, a text, a time or an angle. `within` leads to the message that it is looked for in."""
        if not (match := _FIELD.fullmatch(text.replace(" ", ""))):
            raise InputError(
                f"{text!r:.80} is not a field; write one such as twist.linear.x, ranges[90] or "
                "yaw(pose.orientation), and leave arithmetic to the formulas"
            )
        steps = re.findall(r"\[(.*?)\]|(\w+)", match[2])
        path = (*within, *(name or (EACH if index in ":*" else int(index)) for index, name in steps))
        kind, angle = self.kind(path), match[1]
        if path.count(EACH) > 1:
            raise InputError(f"{text!r} has [:] twice; give one of the arrays an index")
        if angle and angle not in ANGLES:
            raise InputError(f"a field has no function {angle!r}; the choices are {', '.join(ANGLES)}")
        if angle and not self._is_quaternion(kind):
            turns = [spelled(own) for own, kind in self.leaves() if self._is_quaternion(kind)]
            raise InputError(f"{angle} needs a quaternion; {suggest(match[2], turns)}")
        if isinstance(kind, Array):
            raise InputError(f"{text} is an array; write {text}[0] for one item, or {text}[:] for a row each")
        if not angle and kind in self.types and kind != TIME:
            choices = [f"{text}.{name}" for name in self.types[kind]]
            choices += [f"yaw({text})"] * self._is_quaternion(kind)
            raise InputError(f"{text} has several values; the choices are {', '.join(choices)}")
        return Field(path, kind, angle)

    def has(self, text: str, within: FieldPath = ()) -> bool:
        try:
            return bool(self.field(text, within))
        except InputError:
            return False

    def kind(self, path: FieldPath) -> Kind:
        kind: Kind = self.name
        for k, step in enumerate(path):
            owner = spelled(path[:k])
            if isinstance(kind, Array) and isinstance(step, str):
                raise InputError(
                    f"{owner} is an array; write {owner}[0].{step}, or {owner}[:].{step} for all"
                )
            if isinstance(kind, Array):
                if kind.length and isinstance(step, int) and not -kind.length <= step < kind.length:
                    raise InputError(f"{owner} has only {kind.length} items, which count from 0")
                kind = kind.item
            elif not isinstance(step, str):
                raise InputError(f"{owner} is not an array")
            elif step in self.types.get(kind, ()):
                kind = self.types[kind][step]
            else:
                beside = ", ".join(self.types.get(kind, ())) or "no fields"
                likely = suggest(spelled(path), (spelled(own) for own, _ in self.leaves()))
                raise InputError(
                    f"{self.name} has no field {spelled(path)!r}: {owner or 'it'} has {beside}"
                    + f"; {likely}" * likely.endswith("?")
                )
        return kind

    def leaves(self, path: FieldPath = (), kind: Kind | None = None) -> Iterator[tuple[FieldPath, Kind]]:
        """Each value and quaternion."""
        kind = kind or self.name
        if isinstance(kind, Array):
            yield from self.leaves((*path, 0), kind.item)
            return
        if kind not in self.types or self._is_quaternion(kind):
            yield path, kind
        for name, own in self.types.get(kind, {}).items():
            yield from self.leaves((*path, name), own)

    def pose_fields(self, names: Mapping[str, str]) -> dict[str, str]:
        """If the message has one pose, the field for each of the `names` of x, y, yaw and so on."""
        turns = [path for path, _ in self.leaves() if path[-1] in _POSITIONS]
        if len(turns) != 1:
            return {}
        *owner, turn = (EACH if step == 0 else step for step in turns[0])
        texts = {axis: spelled((*owner, _POSITIONS[str(turn)], axis)) for axis in "xyz"}
        texts |= {angle: f"{angle}({spelled((*owner, turn))})" for angle in ANGLES}
        return {name: texts[axis] for axis, name in names.items() if self.has(texts[axis])}

    def _is_quaternion(self, kind: Kind) -> bool:
        parts = self.types.get(str(kind), {})
        return all(parts.get(name) in ("float32", "float64") for name in "xyzw")


class Finder:
    """The fields of one entry of [files]."""

    def __init__(self, schema: Schema, columns: Mapping[str, str], place: str, topic: str) -> None:
        self.schema, self._place, self._topic = schema, place, topic
        self.columns = {name: self._field(text, f"columns.{name}", ()) for name, text in columns.items()}
        paths = [field.path for field in self.columns.values()] or [()]
        inner = next((path for path in paths if EACH in path), None)
        shared = [k for k in range(len(paths[0]) + 1) if all(path[:k] == paths[0][:k] for path in paths)]
        self.within = inner[: inner.index(EACH) + 1] if inner else paths[0][: shared[-1]]

    def find(self, text: str, key: str) -> Field:
        """A field of the message, or else of the array's item that the columns are in."""
        owners = [()] if self.schema.has(text) else self.owners(text)
        return self._field(text, key, owners[0] if owners else ())

    def owners(self, text: str) -> list[FieldPath]:
        """The messages around the columns that have this field, from the inside out."""
        around = (self.within[:k] for k in range(len(self.within), -1, -1))
        return [owner for owner in around if self.schema.has(text, owner)]

    def fail(self, key: str, cause: str) -> InputError:
        return InputError(f"{self._place}.{key}: in {self._topic}, {cause}")

    def _field(self, text: str, key: str, within: FieldPath) -> Field:
        try:
            field = self.schema.field(text, within)
        except InputError as error:
            raise self.fail(key, str(error)) from None
        if field.kind == TIME and key != "time":
            raise self.fail(key, f'{text} is a time; write time = "{text}", or read {text}.sec')
        return field


def spelled(path: FieldPath) -> str:
    steps = (f".{s}" if isinstance(s, str) else "[:]" if s == EACH else f"[{s}]" for s in path)
    return "".join(steps).removeprefix(".")
