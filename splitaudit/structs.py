"""The decorator of classes that only hold some fields."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def struct(cls: type[_T]) -> type[_T]:
    """A dataclass with only `__init__`, which mypy holds frozen. It equals nothing but itself.

    Each generated method is compiled on every run, and a frozen dataclass has six. Use that for
    values that are compared, hashed or given to users.
    """
    return dataclass(cls, eq=False, repr=False)
