"""Write the models in 0.2.0.zip, with their answers. Run it with release 0.2.0 installed."""

import json
import pickle
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import margrave
from margrave.tables import TableModel

METHODS = "predict", "predict_proba", "predict_joint_log_proba", "decision_function"


def people(rows, seed):
    random = np.random.default_rng(seed)
    is_happy = np.arange(rows) % 3 == 0
    days = pd.Timestamp("2020-01-13") + pd.to_timedelta(random.integers(0, 20_000, rows), "h")
    return {
        "id": list(range(rows)),
        "age": [
            None if at % 7 == 3 else round(random.normal(40 + 9 * is_happy[at], 8), 1) for at in range(rows)
        ],
        "weight": [f"{each:.1f} kg" for each in random.normal(70, 9, rows)],
        "visits": random.poisson(1 + 2 * is_happy).tolist(),
        "member": random.integers(2, size=rows).tolist(),
        "city": random.choice(["Oslo", "Rome", "rome ", "NA", "07", "Lima"], rows).tolist(),
        "gene": random.choice(["AA", "Aa", "aa"], rows).tolist(),
        "joined": days.strftime("%d/%m/%Y %H:%M").tolist(),
        "review": [
            " ".join(["good" if each else "Bad", *random.choice(["a", "b", "€5", "很好", "it's", "Ça"], 4)])
            for each in is_happy
        ],
        "mood": np.where(is_happy, "happy", "sad").tolist(),
        "grade": (np.arange(rows) % 3 + 1).tolist(),
    }


def counts(rows, seed, width=12, density=0.4):
    random = np.random.default_rng(seed)
    return sparse.random_array((rows, width), density=density, rng=random).multiply(4).ceil().toarray()


def variants():
    m, table, y = margrave, people(30, 0), np.arange(30) % 2
    for name in ["SVC", "NuSVC", "NaiveBayes", "NormalBayes", "GaussianNB", "CategoricalNB"]:
        yield name, TableModel(getattr(m, name)(), target="mood").fit(table), "people"
    for name in ["MultinomialNB", "BernoulliNB", "ComplementNB"]:
        yield name, TableModel(getattr(m, name)(), target="grade").fit(table), "people"
    for scaling in "standard", "range", "none":
        yield f"SVR-{scaling}", TableModel(m.SVR(), target="weight", scaling=scaling).fit(table), "people"
    yield "default", TableModel(target="grade", missing=["Lima"], date_order="dmy").fit(table), "people"
    yield "chi2", TableModel(m.SVC(kernel="chi2"), target="mood").fit(table), "people"
    yield "probability", TableModel(m.SVC(probability=True, random_state=0)).fit(table, y), "people"
    yield "OneClassSVM", TableModel(m.OneClassSVM(nu=0.3), target="mood").fit(table), "people"
    yield "tuned", TableModel(m.AutoSVC(param_grid={"C": [1, 9]}, cv=2), target="mood").fit(table), "people"
    yield "words", TableModel(m.NaiveBayes()).fit({"review": table["review"]}, table["mood"]), "people"
    yield "foreign", TableModel(LogisticRegression(), target="mood").fit(table), "people"
    yield "array", TableModel(m.SVC()).fit(counts(30, 0), y), "array"
    for name in "SVC", "NaiveBayes":
        yield (
            f"sparse-{name}",
            TableModel(getattr(m, name)()).fit(sparse.csr_matrix(counts(30, 0)), y),
            "sparse",
        )
    yield "bag", TableModel(m.SVC()).fit(sparse.csr_matrix(counts(30, 0, 1500, 0.045)), y), "bag"


def main():
    queries = {"people": people(8, 1), "array": counts(8, 1), "sparse": sparse.csr_matrix(counts(8, 1))}
    queries["people"]["city"][:2] = "Bern", "7"
    queries["bag"] = sparse.csr_matrix(counts(8, 1, 1500, 0.045))
    plain = {name: sparse.coo_matrix(X) for name, X in queries.items() if name != "people"}
    record = {
        "people": queries["people"],
        "matrices": {
            name: [X.data.tolist(), X.row.tolist(), X.col.tolist(), X.shape] for name, X in plain.items()
        },
        "models": {},
    }
    path = Path(__file__).with_name("0.2.0.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive, TemporaryDirectory() as folder:
        for name, model, query in variants():
            answers = {
                each: getattr(model, each)(queries[query]).tolist()
                for each in METHODS
                if hasattr(model, each)
            }
            record["models"][name] = {"query": query, "answers": answers}
            archive.writestr(f"{name}.pickle", pickle.dumps(model))  # After use, so it holds its caches.
            if name != "foreign":
                margrave.save(model, file := Path(folder, f"{name}.margrave"))
                archive.write(file, file.name)
        archive.writestr("unfitted.pickle", pickle.dumps(TableModel(margrave.SVC(C=3), target="mood")))
        archive.writestr("answers.json", json.dumps(record))


if __name__ == "__main__":
    main()
