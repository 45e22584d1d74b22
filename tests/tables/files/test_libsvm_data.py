import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_svmlight_file

from margrave.tables.files import libsvm, streams
from margrave.tables.files.libsvm import LibsvmFormatError, joined, libsvm_batches, read_libsvm
from margrave.tables.files.reading import read_table


def read(tmp_path, text, **options):
    (tmp_path / "data").write_bytes(text.encode())
    return read_libsvm(tmp_path / "data", **options)


def test_every_legal_spelling(tmp_path):
    features, labels, lines = read(tmp_path, "# made up\r\n+1 0:2\t3:-1e-1 \r\n\r\n  -1\r\n2.5  1:.5 # note")
    assert features.toarray().tolist() == [[2, 0, 0, -0.1], [0, 0, 0, 0], [0, 0.5, 0, 0]]
    assert (labels.tolist(), lines.tolist()) == ([1, -1, 2.5], [2, 4, 5])


@given(arrays(float, (5, 4), elements=st.just(0) | st.floats(allow_nan=False, allow_infinity=False)))
def test_values_come_back_exactly(tmp_path_factory, grid):
    lines = [
        f"{row[0]!r} " + " ".join(f"{at}:{x!r}" for at, x in enumerate(row) if x) for row in grid.tolist()
    ]
    features, labels, _ = read(tmp_path_factory.mktemp("exact"), "\n".join(lines))
    features.resize(grid.shape)
    assert (features.toarray() == grid).all() and (labels == grid[:, 0]).all()


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("1 2:1 1:1", "index 1 follows 2"),
        ("1 2:1 2:1", "index 2 follows 2"),
        ("1 qid:3 1:1", "'qid:3'"),
        ("1 1: 2:3", "'1:'"),
        ("1 1:", "'1:'"),
        ("1 :1", "'1'|':1'"),
        ("1 5", "'5'"),
        ("1 -1:4", "'-1:4'"),
        ("1 1:2:3", "'1:2:3'"),
        ("1 1:nan", "'1:nan'"),
        ("1 1.5:1", "'1.5:1'"),
        ("1 99999999999:1", "above the limit"),
        ("cat 1:1", "label 'cat'"),
        ("1:1 2:1", "label '1:1'"),
    ],
)
def test_a_fault_names_its_line(tmp_path, monkeypatch, line, fault):
    monkeypatch.setattr(streams, "FIRST_BLOCK", 100)
    with pytest.raises(LibsvmFormatError, match=f"line 51: .*({fault})") as caught:
        read(tmp_path, "1 1:1\n" * 50 + f"{line}\n1 1:1\n")
    assert caught.value.line == 51


@pytest.mark.parametrize("block", [4, 1000])
def test_only_a_blank_line_between_rows_can_be_refused(tmp_path, monkeypatch, block):
    monkeypatch.setattr(streams, "FIRST_BLOCK", block)
    monkeypatch.setattr(streams, "BLOCK", max(block, 10))
    text = "# made up\n1 1:1\n  # note\n2 1:1\n" + " \r\n" * 9 + "# end\n\n"
    assert read(tmp_path, text, allow_blank_lines=False).lines.tolist() == [2, 4]
    with pytest.raises(LibsvmFormatError, match="line 5: the line is blank"):
        read(tmp_path, text + "1 1:1\n" * 2000, allow_blank_lines=False)
    with pytest.raises(LibsvmFormatError, match="line 1: the label"):
        read(tmp_path, "x\n" + text + "1 1:1\n", allow_blank_lines=False)


WORDS = [
    "1",
    "-.5",
    "2:1",
    "+3:1e-3",
    "4:7.",
    "9:1e300",
    "0:0",
    "5:",
    ":",
    "6:1x",
    "7:nan",
    "8:1_0",
    "#",
    "1.0:2",
    "qid:4",
    ":3",
    "\r",
]


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(WORDS), max_size=3), max_size=3),
    st.sampled_from([" ", "\t", ""]),
    st.integers(1, 2),
)
def test_arrow_agrees_with_the_line_reader(lines, gap, leading):
    def outcome(is_long):
        text = "\n".join(gap.join(["3", *words]) for words in lines).encode()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(libsvm, "SHORT_BLOCK", 1 if is_long else 10**9)
            try:
                features, labels, numbers = joined(libsvm_batches([text], "data", leading=leading))
            except LibsvmFormatError as error:
                return str(error)
        return [part.tolist() for part in (features.data, features.indices, features.indptr, labels, numbers)]

    assert outcome(True) == outcome(False)


def test_blank_lines_can_be_refused(tmp_path):
    with pytest.raises(LibsvmFormatError, match="line 2: the line is blank"):
        read(tmp_path, "1 1:1\n\n1 1:1\n", allow_blank_lines=False)


def test_it_is_told_from_a_table_by_its_contents(tmp_path):
    (tmp_path / "data.csv").write_text("-1\n1 3:1\n")
    assert read_table(tmp_path / "data.csv").matrix.shape == (2, 4)
    (tmp_path / "data.csv").write_text("1 1:25 2:30\n")
    assert read_table(tmp_path / "data.csv").matrix.shape == (1, 3)


@pytest.mark.parametrize("rows", [1, 30_000])
def test_queries_and_spaces_after_colons(save, rows):
    table = read_table(save("2 qid:3 1: 0.5 3:1\n" * rows))
    assert table.matrix.toarray().tolist() == [[0, 0.5, 0, 1]] * rows
    assert "qid" in table.source.notes[0]


def test_it_matches_scikit_learn(shared):
    path = shared / "data" / "tables" / "news20_test.svm.gz"
    with gzip.open(path) as file:
        X, y = load_svmlight_file(file, zero_based=True)
    features, labels, _ = read_libsvm(path)
    assert (features != X).nnz == 0 and np.array_equal(labels, y)
