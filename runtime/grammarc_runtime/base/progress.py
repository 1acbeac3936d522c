"""Progress bars, which appear only on a terminal and only once work turns out to be long."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(description: str, total: int | None, unit: str, *, show: bool = True) -> tqdm[NoReturn]:
    from tqdm import tqdm

    return tqdm(
        desc=description, total=total, unit=f" {unit}", delay=1.0, leave=False, disable=None if show else True
    )
