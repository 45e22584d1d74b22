"""`margrave compile`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from margrave.cli.console import shows_progress, tell
from margrave.runtime.errors import InputError

_FAMILIES = ("svm", "bayes", "linear", "tracker")


def compile_models(
    families: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FAMILY]...", help=f"Any of {', '.join(_FAMILIES)}. The default is all."),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Processes to use. The default is one for each core."),
    ] = None,
) -> None:
    """Compile the models now, so that no later run waits for that."""
    if unknown := sorted(set(families or ()) - set(_FAMILIES)):
        raise InputError(f"There is no family {unknown[0]!r}. Choose from {', '.join(_FAMILIES)}.")

    from concurrent.futures import ProcessPoolExecutor, as_completed
    from multiprocessing import get_context

    from margrave import rehearsals
    from margrave.runtime.progress import progress_bar
    from margrave.runtime.threads import thread_count

    folder, start = _cache_folder(), time.monotonic()
    work = [job for family in dict.fromkeys(families or _FAMILIES) for job in rehearsals.rehearsals(family)]
    # Numba compiles one function at a time in a process, so threads would gain nothing.
    pool = ProcessPoolExecutor(min(thread_count(jobs), len(work)), get_context("spawn"))
    try:
        with progress_bar("Compiling", len(work), shows_progress()) as advance:
            for done in as_completed([pool.submit(rehearsals.perform, job) for job in work]):
                done.result()
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    tell(f"Compiled in {time.monotonic() - start:.0f} s. The code is kept under {folder}.")


def _cache_folder() -> Path:
    from margrave import __file__ as package
    from margrave.runtime.code_cache import first_writable
    from margrave.runtime.numba_internals import cache_folders

    if (folder := first_writable(cache_folders(Path(package)))) is None:
        raise InputError(
            "There is nowhere to keep the code. Set NUMBA_CACHE_DIR to a folder that you can write to."
        )
    return folder.parent if folder.name == "__pycache__" else folder
