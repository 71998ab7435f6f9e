"""The settings of a fit, whose defaults depend on the flavor."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

from cellfactor.solvers import Stop

ModelType = TypeVar("ModelType", covariant=True)


@dataclass(frozen=True)
class Settings:
    """What every flavor has. Each field is the public argument of its name."""

    flavor: str
    max_iter: int
    tol: float

    def stop(self, progress: Callable[[], object]) -> Stop:
        """Say when a fit has done."""
        return Stop(self.max_iter, self.tol, progress)


@dataclass(frozen=True)
class Flavor(Generic[ModelType]):
    """A model, and its default settings."""

    model: type[ModelType]
    settings: Any


def choose_flavor(flavors: Mapping[str, Flavor[ModelType]], name: str, **given: Any) -> Flavor[ModelType]:
    """Return a flavor with the user's settings, but for those left at `None`."""
    if name not in flavors:
        raise ValueError(f"flavor={name!r} is not known. Use one of {list(flavors)}.")
    given = {argument: value for argument, value in given.items() if value is not None}
    for argument, value in given.items():
        users = [other for other, flavor in flavors.items() if argument in asdict(flavor.settings)]
        if name not in users:
            raise ValueError(f"flavor={name!r} has no use for {argument}. Leave it out, or use a flavor in {users}.")
        if argument.endswith("_weight") and not (isinstance(value, Real) and 0 <= float(value) < float("inf")):
            raise ValueError(f"{argument} must be a finite number, zero or more, not {value!r}.")
    return replace(flavors[name], settings=replace(flavors[name].settings, **given))
