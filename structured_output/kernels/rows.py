"""What the kernels need to know of the matcher's masks."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Mask(Protocol):
    """One row of a bitmask. It never changes, and equal rows are mostly the same object."""

    @property
    def serial(self) -> int:
        """A number that no other mask has had in this process."""

    @property
    def data(self) -> bytes: ...


class Rows(Protocol):
    """The masks of a batch. A free row has none."""

    @property
    def rows(self) -> int: ...

    def write(self, bitmask: NDArray[np.int32], /) -> None: ...

    def masks(self) -> Sequence[Mask | None]: ...

    def addresses(self) -> list[int]: ...
