"""Settings as people type them, checked against a msgspec schema with every mistake reported at once."""

import math
import re
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as schema

from d4conv.errors import D4convError, suggest

T = TypeVar("T")


def convert(raw: Any, kind: type[T]) -> T:
    """`raw` as a `kind`. Stray spaces, the letter case of fixed words, and one value for a list of one are fine."""
    mistakes: list[str] = []
    tidy = _tidy(raw, schema.type_info(kind), "", mistakes)
    if not mistakes:
        try:
            return msgspec.convert(tidy, kind, strict=False)
        except msgspec.ValidationError as error:
            mistakes.append(f"{str(error).replace('`$.', '`')}.")
    raise D4convError(" ".join(mistakes))


def _tidy(value: Any, kind: schema.Type, path: str, mistakes: list[str]) -> Any:
    options = kind.types if isinstance(kind, schema.UnionType) else (kind,)
    structs = [option for option in options if isinstance(option, schema.StructType)]
    if isinstance(value, dict) and structs:
        return _tidy_struct(value, structs, path, mistakes)
    value = value.strip() if isinstance(value, str) else value
    for option in options:
        if isinstance(option, schema.Metadata) and isinstance(text := option.type, schema.StrType):
            if not (isinstance(value, str) and re.search(text.pattern or "", value)):
                form = (option.extra_json_schema or {})["description"]
                mistakes.append(f"{path[:-1]} cannot be {value!r}; it is {form}.")
            return value
        if isinstance(option, schema.FloatType) and isinstance(value, float) and not math.isfinite(value):
            mistakes.append(f"{path[:-1]} cannot be {value}; it is a finite number.")
        if isinstance(option, schema.DictType) and isinstance(value, dict):
            return {
                key.strip(): _tidy(item, option.value_type, f"{path}{key}.", mistakes) for key, item in value.items()
            }
        if isinstance(option, schema.VarTupleType) and (isinstance(value, list | tuple) or len(options) == 1):
            items = value if isinstance(value, list | tuple) else [value]
            return [_tidy(item, option.item_type, path, mistakes) for item in items]
        if isinstance(option, schema.LiteralType) and isinstance(value, str):
            word = _word(value)
            takes_number = any(isinstance(other, schema.IntType) for other in options)
            if takes_number and word.replace("_", "").isdecimal() and not value.startswith("-"):
                return int(word.replace("_", ""))
            if word not in option.values:
                allowed = ", ".join([*map(str, option.values), *["a positive whole number"] * takes_number])
                mistakes.append(f"{path[:-1]} cannot be {value!r}; it is one of: {allowed}.")
            return word
    return value


def _word(text: Any) -> str:
    return "_".join(str(text).lower().replace("-", " ").split())


def _tidy_struct(value: dict[str, Any], structs: list[schema.StructType], path: str, mistakes: list[str]) -> Any:
    struct, tidy = structs[0], {}
    if tag_field := struct.tag_field:
        tags = {str(option.tag): option for option in structs}
        tidy[tag_field] = tag = _word(value.get(tag_field, ""))
        if tag not in tags:
            mistakes.append(
                f"{path}{tag_field} cannot be {tag!r}; it is one of: {', '.join(tags)}.{suggest(tag, tags)}"
            )
            return tidy
        struct = tags[tag]
    fields = {field.encode_name: field.type for field in struct.fields}
    for key, item in value.items():
        name = key.strip()
        if name in fields:
            tidy[name] = _tidy(item, fields[name], f"{path}{name}.", mistakes)
        elif name != tag_field:
            mistakes.append(
                f"{path}{name} is an unknown key.{suggest(name, fields) or ' Known: ' + ', '.join(fields) + '.'}"
            )
    return tidy
