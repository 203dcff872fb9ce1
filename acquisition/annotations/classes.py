"""Tissue classes. A class map holds an index into them per pixel, or `NO_CLASS`."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from acquisition.arrays.lazy import Array
from acquisition.errors import InputError

NO_CLASS = np.uint8(255)
# The values of a mask, which is a view of a class map whatever the classes are.
NORMAL, TUMOR, NOT_ASSESSED = 0, 1, 2


class Classes(tuple[str, ...]):
    """Names. The first is the normal tissue that the others are told from, and one is "tumor"."""

    def __new__(cls, names: Iterable[str]) -> Self:
        classes = super().__new__(cls, names)
        if "tumor" not in classes[1:] or not len(set(classes)) == len(classes) < NO_CLASS:
            raise InputError(
                f"The classes {', '.join(classes)} must differ, begin with a normal tissue and "
                "include tumor."
            )
        return classes

    @property
    def normal(self) -> int:
        return 0

    @property
    def tumor(self) -> int:
        return self.index("tumor")

    @property
    def indices(self) -> range:
        return range(len(self))

    def tumor_score(self, scores: Array) -> Array:
        """Its plane among the scores of every class but the first."""
        return np.asarray(scores[self.tumor - 1])

    def mask_of(self, class_map: Array) -> Array:
        """Every class but tumor is normal."""
        mask = (class_map == self.tumor).view(np.uint8)
        mask[class_map == NO_CLASS] = NOT_ASSESSED
        return np.asarray(mask)

    def map_of(self, mask: Array) -> Array:
        return np.asarray(np.array([self.normal, self.tumor, NO_CLASS], np.uint8)[mask])


NORMAL_AND_TUMOR = Classes(("normal", "tumor"))
