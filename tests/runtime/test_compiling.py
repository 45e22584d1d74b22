import os
import subprocess
import sys

FIT = """
import numpy as np, margrave
from margrave.solver.smo import solve_blocks
X = np.array([[0.0], [1], [2], [4], [5], [6]])
model = margrave.SVC(gamma=0.5, tol=1e-9).fit(X, [0, 0, 0, 1, 1, 1])
print(model.decision_function(X.repeat(9, 0))[9].round(6))
print(len(solve_blocks.stats.cache_misses))
"""


def run(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def test_importing_loads_nothing_heavy():
    assert run("import sys, margrave; print({'numba', 'numpy', 'sklearn'} & set(sys.modules))") == "set()\n"


def test_a_second_process_compiles_nothing():
    run(FIT)
    assert run(FIT).split() == ["-1.120068", "0"]


def test_a_plain_processor_and_no_cache_give_the_same_answer():
    program = "import os; os.access = lambda *_: False" + FIT  # There is nowhere to write.
    assert run(program, NUMBA_CPU_NAME="generic").split() == ["-1.120068", "1"]
