"""What docs/serving.md describes: compiling ahead, and the example's forking web server."""

import http.client
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import margrave
from margrave.cli import run
from margrave.tables import TableModel

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.skipif(os.name == "nt", reason="gunicorn needs fork")
def test_the_examples_forked_workers_answer_as_the_model_does(tmp_path):
    wines = pd.read_csv(EXAMPLES / "wine.csv")
    margrave.save(model := TableModel(margrave.SVC(), target="cultivar").fit(wines), tmp_path / "model")
    rows = wines.drop(columns="cultivar").to_dict("records")

    def post(body):
        connection = http.client.HTTPConnection(*listener.getsockname(), timeout=120)
        connection.request("POST", "/", json.dumps(body))
        with connection.getresponse() as reply:
            return reply.status, json.load(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = f"--preload --workers 2 --bind fd://{listener.fileno()} --pythonpath".split()
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *flags, EXAMPLES, "serve:app"],
            env=os.environ | {"MODEL": "model", "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
            cwd=tmp_path,
            pass_fds=[listener.fileno()],
        )
        try:
            assert post(rows) == (200, {"predictions": model.predict(wines).tolist()})
            assert post(rows[0] | {"ash": None}) == (200, {"predictions": ["A"]})
            status, reply = post(rows[0] | {"ash": "plenty"})
            assert status == 400 and "'ash'" in reply["error"]
            assert post(str(EXAMPLES / "wine.csv"))[0] == 400
        finally:
            server.terminate()
            server.wait()


TRACK = """
from numba.core import event
from margrave.tracking import CompressiveTracker
from margrave.tracking.demo import demo_clip
frames, boxes = demo_clip(seed=1)
with event.install_recorder("numba:compile") as compilations:
    tracker = CompressiveTracker()
    tracker.init(frames[0], boxes[0])
    for frame in frames[1:]:
        tracker.update(frame)
print(len(compilations.buffer))
"""


def test_after_compile_a_new_process_compiles_nothing(capsys):
    """The tracker is the quickest family. benchmarks/cold_starts.py counts what all of them leave."""
    assert run(["compile", "tracker"]) == 0
    assert "The code is kept under" in capsys.readouterr().err
    assert subprocess.check_output([sys.executable, "-c", TRACK], text=True) == "0\n"


def test_compile_names_its_families_and_needs_a_folder(capsys, monkeypatch):
    assert run(["compile", "svc"]) == 1
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert run(["compile"]) == 1
    unknown, nowhere = capsys.readouterr().err.splitlines()
    assert "Choose from svm, bayes" in unknown and "NUMBA_CACHE_DIR" in nowhere
