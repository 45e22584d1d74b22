"""Model files and pickles of 0.2.0 give the answers that they gave. `saved/make_0_2_0.py` wrote them."""

import json
import pickle
import pickletools
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import margrave
from margrave.runtime.errors import InputError
from margrave.tables import TableModel
from margrave.tables.columns import Column, Schema
from margrave.tables.files.frames import as_table

ARCHIVE = zipfile.Path(Path(__file__).parent / "saved" / "0.2.0.zip")
RECORD = json.loads((ARCHIVE / "answers.json").read_bytes())
QUERIES = {"people": RECORD["people"]}
for query, (values, rows, columns, shape) in RECORD["matrices"].items():
    QUERIES[query] = sparse.csr_matrix((values, (rows, columns)), shape)
QUERIES["array"] = QUERIES["array"].toarray()


@pytest.mark.parametrize("name", RECORD["models"])
def test_an_old_model_gives_its_answers(name, tmp_path):
    models = [pickle.loads((ARCHIVE / f"{name}.pickle").read_bytes())]
    models.append(pickle.loads(pickle.dumps(models[0])))
    if name != "foreign":
        (tmp_path / "old.margrave").write_bytes((ARCHIVE / f"{name}.margrave").read_bytes())
        margrave.save(models[0], tmp_path / "new.margrave")
        models += [margrave.load(tmp_path / f"{age}.margrave") for age in ("old", "new")]
    for model in models:
        assert vars(model).keys() == vars(models[-1]).keys()
        for method, expected in RECORD["models"][name]["answers"].items():
            found = getattr(model, method)(QUERIES[RECORD["models"][name]["query"]])
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
            else:
                assert found.tolist() == expected


def test_an_unfitted_pickle_keeps_its_parameters():
    model = pickle.loads((ARCHIVE / "unfitted.pickle").read_bytes())
    assert (model.target, model.estimator.C) == ("mood", 3)
    assert model.set_params(kinds={"city": "category"}).fit(RECORD["people"]).n_rows_ == 8


def test_a_new_pickle_names_no_internal_class_of_tables():
    model = TableModel(target="mood", kinds={"city": "category"}).fit(RECORD["people"])
    model.predict(RECORD["people"])
    names = {each for _, each, _ in pickletools.genops(pickle.dumps(model)) if isinstance(each, str)}
    assert {name for name in names if name.startswith(("margrave.tables", "pyarrow"))} == {"margrave.tables"}


def test_a_model_that_took_ten_thousand_for_a_unit_still_does():
    assert Schema([Column("x", "number", unit="万")]).read(as_table({"x": ["3.2万"]}))["x"].tolist() == [3.2]


@pytest.mark.parametrize(
    ("field", "value"), [("unit", -1), ("levels", [1]), ("levels", "ab"), ("kind", "odd")]
)
def test_an_edited_state_is_refused(field, value):
    state = pickle.loads((ARCHIVE / "SVC.pickle").read_bytes()).export_state()
    state["columns"][1][field] = value
    with pytest.raises(ValueError, match="its "):
        TableModel().import_state(state)


def test_no_field_of_a_state_takes_a_value_of_another_type():
    model = pickle.loads((ARCHIVE / "SVC.pickle").read_bytes())
    state = model.export_state()
    for record in [state, *state["columns"], *(fields for _, fields in state["encoder"]["parts"])]:
        for field in record.keys() - {"estimator", "word_model"}:
            kept, record[field] = record[field], {"odd": None}
            with pytest.raises((ValueError, KeyError, AttributeError)):  # `load` calls each of these damage.
                TableModel().import_state(state)
            record[field] = kept
    with pytest.raises(InputError, match="missing is a list"):
        TableModel(missing=True).import_state(state)
