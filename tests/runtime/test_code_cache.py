"""The compile cache never serves code that was built for anything else."""

import gc
import os
import shutil
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path

import grimp
import llvmlite
import numba
import numpy as np
import pytest
from numba.core.compiler import CompileResult

import margrave
from margrave.runtime import code_cache, numba_internals
from margrave.runtime.code_cache import CodeCache, source_digest
from margrave.runtime.jit import jit

PACKAGE = Path(margrave.__file__).parent
DAY = 24 * 60 * 60


def run(program, *arguments, **environment):
    command = [sys.executable, "-B", "-c", program, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


# The store.


def test_an_entry_answers_only_to_its_own_key_and_whole_content(tmp_path):
    entries = CodeCache([tmp_path], "module", "v1")
    entries.save("a", b"code\nfor a")
    (file_a,) = tmp_path.iterdir()
    entries.save("b", b"code\nfor b")
    (file_b,) = set(tmp_path.iterdir()) - {file_a}
    assert [entries.load(key) for key in "abc"] == [b"code\nfor a", b"code\nfor b", None]
    whole = file_a.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [file_b.read_bytes(), *flipped, *(whole[:at] for at in range(len(whole)))]:
        file_a.write_bytes(damaged)
        assert entries.load("a") is None


def test_retired_and_long_unused_entries_are_removed(tmp_path):
    tmp_path /= "__pycache__"
    old, new, other = (CodeCache([tmp_path], *names) for names in [("a", "v1"), ("a", "v2"), ("ab", "v1")])
    other.save("used", b"1")
    other.save("unused", b"2")
    (tmp_path / "from_numbas_own_cache.nbi").touch()
    (tmp_path / "a.cpython-311.pyc").touch()
    for path in tmp_path.iterdir():
        os.utime(path, (time.time() - 31 * DAY,) * 2)
    other.load("used")
    old.save("key", b"3")
    new.save("key", b"4")
    assert [other.load("used"), other.load("unused"), old.load("key"), new.load("key")] == [
        b"1",
        None,
        None,
        b"4",
    ]
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".nbc", ".nbc", ".pyc"]


def test_installations_that_share_a_folder_keep_their_entries(tmp_path):
    caches = [CodeCache([tmp_path], "module", version) for version in ("v1", "v2")]
    for number, entries in enumerate(caches):
        entries.save("key", bytes([number]))
    assert [entries.load("key") for entries in caches] == [b"\0", b"\1"]


def test_a_read_only_folder_serves_and_new_entries_go_to_the_next(tmp_path, monkeypatch):
    warm, own, later = folders = [tmp_path / name for name in ("warm", "own", "later")]
    CodeCache([warm], "module", "v1").save("a", b"1")
    CodeCache([later], "module", "v1").save("c", b"3")
    monkeypatch.setattr(os, "access", lambda path, _: path != warm)  # Permissions would not stop root.
    (entries := CodeCache(folders, "module", "v1")).save("b", b"2")
    assert [entries.load(key) for key in "abc"] == [b"1", b"2", None]
    assert [len(list(folder.iterdir())) for folder in (warm, own)] == [1, 1]
    monkeypatch.setattr(os, "access", lambda *_: False)
    (entries := CodeCache(folders, "module", "v1")).save("d", b"4")
    assert [entries.load(key) for key in "abcd"] == [b"1", b"2", b"3", None]


# What retires code.


def test_every_import_in_the_package_is_seen():
    """import-linter's parser is the oracle for the pattern that finds imports."""
    graph = grimp.build_graph("margrave", cache_dir=None)

    def file_of(module):
        path = PACKAGE.joinpath(*module.split(".")[1:])
        return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")

    for module in graph.modules - {"margrave"}:
        _, found = code_cache._read_module(file_of(module))
        assert set(map(file_of, graph.find_modules_directly_imported_by(module))) <= set(found), module
        assert all(path.is_file() for path in found), module


def test_a_changed_constant_retires_code_and_an_unrelated_edit_does_not(tmp_path):
    package = tmp_path / "margrave"
    shutil.copytree(PACKAGE / "runtime", package / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    sources = {
        "__init__": "",
        "unrelated": "",
        "constants": "LANES = 8",
        "between": "from margrave.constants import LANES\nTWICE = 2 * LANES",
        "loop": "from margrave.between import TWICE\nfrom margrave.runtime.jit import jit\n"
        "@jit\ndef twice(): return TWICE",
    }
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)

    def value_and_hits(first=""):
        program = f"{first}\nfrom margrave.loop import twice; print(twice(), len(twice.stats.cache_hits))"
        return run(program, package / "constants.py", PYTHONPATH=tmp_path, NUMBA_CACHE_DIR="")

    assert value_and_hits() == ["16", "0"]
    (package / "unrelated.py").write_text("EDITED = True")
    assert value_and_hits() == ["16", "1"]
    # A process that outlives an upgrade must not save its old code under the new source's name.
    upgrade = "import sys, time, margrave.runtime, margrave.constants; time.sleep(0.05)\n"
    assert value_and_hits(upgrade + "with open(sys.argv[1], 'w') as file: file.write('LANES = 4')") == [
        "16",
        "0",
    ]
    assert value_and_hits() == ["8", "0"]
    (entry,) = package.rglob("*.nbc")
    # An entry does not depend on where the package is, so it also serves the same source in a zip.
    (cache := tmp_path / "cache" / "margrave").mkdir(parents=True)
    entry.rename(cache / entry.name)
    archive = shutil.make_archive(tmp_path / "app", "zip", tmp_path, "margrave")
    program = "from margrave.loop import *; print(twice(), len(twice.stats.cache_hits), twice.__code__)"
    zipped = run(program, PYTHONPATH=archive, NUMBA_CACHE_DIR=cache.parent)
    assert zipped[:2] == ["8", "1"] and "app.zip" in "".join(zipped)


def first_field(pair):
    return pair.first


def doubled(value):
    return 2 * value


@pytest.fixture
def hits(tmp_path, monkeypatch):
    """Call `doubled` through a new dispatcher, as a new process would, and count its cache hits."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def call(value=3):
        dispatcher = jit(doubled)
        assert dispatcher(value) == 2 * value
        return len(dispatcher.stats.cache_hits)

    return call


def test_versions_processors_and_types_each_have_their_own_entry(hits, monkeypatch):
    assert [hits(), hits(), hits(0.25), hits(0.25)] == [0, 1, 0, 1]
    codegen = type(jit(doubled).targetctx.codegen())
    for owner, name, value in [
        (numba, "__version__", "0.1"),
        (llvmlite, "__version__", "0.1"),
        (np, "__version__", "2.0.0.1"),
        (sys, "version", "3.0"),
        (numba_internals, "VECTOR_BYTES", 1),
        (codegen, "magic_tuple", lambda _: ("another", "processor", "")),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, value)
            assert [hits(), hits()] == [0, 1], name
    assert hits() == 1


def test_settings_that_change_the_code_are_in_the_key(hits, monkeypatch):
    hits()
    monkeypatch.setattr(numba.config, "NUMBA_DEFAULT_NUM_THREADS", 99)
    assert hits() == 1
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert [hits(), hits()] == [0, 0]  # After a change in the middle of a process, nothing is saved.
    monkeypatch.setattr(numba_internals, "_first_settings", numba_internals._settings)
    assert [hits(), hits()] == [0, 1]


def test_named_tuples_that_differ_only_in_field_order_do_not_share_code(hits):
    for fields, expected in ("first second", 1), ("second first", 2.5):
        assert jit(first_field)(namedtuple("Pair", fields)(1.0, 2.5)) == expected


def test_compiling_leaves_the_garbage_collector_as_it_was(hits):
    try:
        for is_enabled, value in (False, 1), (True, 0.5):
            gc.enable() if is_enabled else gc.disable()
            assert (hits(value), gc.isenabled()) == (0, is_enabled)
    finally:
        gc.enable()


def test_closures_are_not_cached(hits):
    def constant(value):
        return jit(lambda: value)

    assert [constant(1)(), constant(2)()] == [1, 2]


TWIN_HELPERS = f"""
import math
from margrave.runtime.jit import jit, jit_helper

def scaler(factor):
    def scale(x):
        {"x = math.sinh(math.asinh(x)); " * 60}  # Too long for LLVM to inline.
        return x * factor
    return jit_helper(scale)

double, triple = scaler(2.0), scaler(3.0)

@jit
def six(x): return round(double(x) + double(x + 1))

@jit
def nine(x): return round(triple(x) + triple(x + 1))
"""


def test_helpers_of_one_name_from_two_processes_stay_apart(tmp_path):
    """With Numba's own numbering of symbols, `nine` calls `double` in the third process."""
    (tmp_path / "twins.py").write_text(TWIN_HELPERS)
    start = "import sys; sys.path.append(sys.argv[1]); from twins import *"
    for calls, expected in [
        ("six(1.0)", ["6"]),
        ("nine(1.0)", ["9"]),
        ("six(1.0), nine(1.0), len(six.stats.cache_hits), len(nine.stats.cache_hits)", ["6", "9", "1", "1"]),
    ]:
        assert run(f"{start}; print({calls})", tmp_path, NUMBA_CACHE_DIR=tmp_path) == expected


# Failures cost time only.


def test_a_failed_write_or_a_damaged_entry_is_a_miss(hits, tmp_path, monkeypatch):
    def fill_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_disk)
        assert [hits(), hits()] == [0, 0]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [hits(), hits()] == [0, 1]
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [hits(), hits()] == [0, 1]


@pytest.mark.parametrize("name", ["_reduce", "_rebuild"])
def test_a_private_method_that_numba_drops_is_a_miss(hits, monkeypatch, name):
    monkeypatch.delattr(CompileResult, name)
    assert [hits(), hits()] == [0, 0]


def test_a_private_class_that_numba_drops_leaves_plain_compilation():
    program = """
import numba.core.caching, numba.core.ccallback
del numba.core.caching.NullCache
from margrave.runtime.jit import jit, jit_helper
helper = jit_helper(lambda x: x + 1)
print(jit(lambda x: helper(x))(1))
"""
    assert run(program) == ["2"]


def test_missing_source_means_no_digest(tmp_path):
    with pytest.raises(OSError):
        source_digest(tmp_path / "frozen.py")
