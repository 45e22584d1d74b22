"""The order in which numbered files are taken."""

import re
from collections.abc import Iterable
from pathlib import Path


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    """By name, with part-2 before part-10. Letter case and the extension only break ties."""

    def runs(text: str) -> list[str | int]:
        return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"(\d+)", text.casefold()))]

    return sorted(paths, key=lambda path: (runs(str(path.with_suffix(""))), runs(path.suffix), str(path)))
