"""What the user says that a mask's values, colors or outline names mean."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from acquisition.annotations.classes import NO_CLASS, NORMAL_AND_TUMOR, Classes
from acquisition.arrays.lazy import Array
from acquisition.errors import InputError

EXAMPLE = "`labels` tumor=A,normal=B+C"


@dataclass(frozen=True)
class Coding:
    """`words` lists, for each class, its values, colors (#rrggbb) or outline names."""

    classes: Classes
    words: tuple[frozenset[str], ...]

    @classmethod
    def parse(cls, given: str | Mapping[str, object]) -> Self:
        if not isinstance(given, str):
            given = ",".join(f"{k}={'+'.join(map(str, np.ravel(v)))}" for k, v in given.items())  # type: ignore[call-overload]
        start, *parts = re.split(r"(?:^|[,;\s])\s*(tumou?r|normal)\s*[=:]", given.lower())
        by_class: dict[str, frozenset[str]] = dict.fromkeys(NORMAL_AND_TUMOR, frozenset())
        for name, listed in zip(parts[::2], parts[1::2], strict=True):
            found = {word.strip() for word in re.split(r"[+,;]", listed)} - {""}
            by_class[name.replace("tumour", "tumor")] |= found
        words = tuple(by_class.values())
        if (
            start.strip()
            or not all(words)
            or any(one & other for one, other in combinations(words, 2))
            or any("=" in word for own in words for word in own)
        ):
            raise InputError(
                f"`labels` {given} must give other values to tumor than to normal, as in {EXAMPLE}."
            )
        return cls(Classes(by_class), words)

    def by_name(self, word: str) -> np.uint8:
        named = (np.uint8(index) for index, own in enumerate(self.words) if word in own)
        return next(named, NO_CLASS)

    def by_number(self, values: Array) -> Array:
        return self._class_map(values, r"-?\d+(\.\d+)?", float)

    def by_color(self, colors: Array) -> Array:
        return self._class_map(colors, r"#[0-9a-f]{6}", lambda word: int(word[1:], 16))

    def _class_map(self, values: Array, pattern: str, parse: Callable[[str], float]) -> Array:
        class_map = np.full(values.shape, NO_CLASS)
        for index, own in enumerate(self.words):
            class_map[np.isin(values, [parse(w) for w in own if re.fullmatch(pattern, w)])] = index
        return class_map
