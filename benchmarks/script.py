"""Each command's job as a well-written pandas or Polars and scikit-learn script would do it.

python benchmarks/script.py LIBRARY JOB MODEL DATA [OUTPUT]

The frame library codes the categories and the labels, which is much quicker than scikit-learn's encoders.
The target is the column `label`, and free text is in the column `text`.
"""

import pickle
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

LIBRARY, JOB, MODEL, DATA, *OUTPUT = sys.argv[1:]
IS_PANDAS = LIBRARY == "pandas"


def read():
    library, suffix = import_module(LIBRARY), Path(DATA).suffix
    if suffix == ".jsonl":
        return library.read_json(DATA, lines=True) if IS_PANDAS else library.read_ndjson(DATA)
    if suffix == ".xlsx":
        return library.read_excel(DATA, engine="calamine")
    if suffix == ".parquet":
        return library.read_parquet(DATA)
    if "commas" in DATA:
        options = {"sep": ";", "decimal": ","} if IS_PANDAS else {"separator": ";", "decimal_comma": True}
        return library.read_csv(DATA, **options)
    return library.read_csv(DATA, **({} if IS_PANDAS else {"null_values": "NA"}))


def coded(cells, levels):
    library = import_module(LIBRARY)
    if IS_PANDAS:
        return library.Index(levels).get_indexer(cells)
    return cells.cast(library.Enum(levels)).to_physical().to_numpy()


def features(frame, levels):
    """The numbers, the categories' codes and the texts, whichever there are."""
    found = {}
    if names := [name for name in frame.columns if name.startswith("x")]:
        numbers = frame[names].to_numpy()
        found["numbers"] = np.nan_to_num(numbers) if "NA" in DATA else numbers
    if names := [name for name in levels if name != "label"]:
        found["codes"] = np.column_stack([coded(frame[name], levels[name]) for name in names])
    return found | ({"text": frame["text"].to_numpy()} if "text" in frame.columns else {})


def examples():
    frame = read()
    levels = {name: sorted(frame[name].unique()) for name in frame.columns if name[0] in "cl"}
    return levels, features(frame, levels), coded(frame["label"], levels["label"])


def bayes(kind, levels):
    from sklearn import naive_bayes

    if kind == "numbers":
        return naive_bayes.GaussianNB()
    if kind == "codes":
        return naive_bayes.CategoricalNB(
            min_categories=[len(levels[name]) for name in levels if name != "label"]
        )
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.pipeline import make_pipeline

    return make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB())


def answers(models, X):
    """The classes are equally common, so a prior that is counted twice does no harm."""
    return sum(model.predict_log_proba(X[kind]) for kind, model in models.items()).argmax(axis=1)


def train():
    levels, X, y = examples()
    held = np.random.default_rng(0).random(len(y)) < 0.2
    models = {kind: bayes(kind, levels).fit(own[~held], y[~held]) for kind, own in X.items()}
    print(np.mean(answers(models, {kind: own[held] for kind, own in X.items()}) == y[held]))
    models = {kind: model.fit(X[kind], y) for kind, model in models.items()}
    Path(MODEL).write_bytes(pickle.dumps((levels, models)))


def applied():
    levels, models = pickle.loads(Path(MODEL).read_bytes())
    frame = read()
    return frame, levels["label"], answers(models, features(frame, levels))


def predict():
    _, labels, codes = applied()
    library = import_module(LIBRARY)
    if IS_PANDAS:
        library.DataFrame({"prediction": np.array(labels, object)[codes]}).to_csv(*OUTPUT, index=False)
    else:
        library.Series("prediction", labels).gather(codes).to_frame().write_csv(*OUTPUT)


def evaluate():
    from sklearn.metrics import classification_report, confusion_matrix

    frame, labels, codes = applied()
    truth = coded(frame["label"], labels)
    print(classification_report(truth, codes), confusion_matrix(truth, codes))


def plot():
    from matplotlib.figure import Figure
    from sklearn.metrics import ConfusionMatrixDisplay

    frame, labels, codes = applied()
    figure = Figure(layout="constrained")
    ConfusionMatrixDisplay.from_predictions(coded(frame["label"], labels), codes, ax=figure.subplots())
    figure.savefig(*OUTPUT, dpi=150)


def inspect():
    levels, models = pickle.loads(Path(MODEL).read_bytes())
    print(levels, *((model, model.class_count_) for model in models.values()))


def one_hot():
    """The numbers standardised, beside a column for each category; and the labels."""
    _, X, y = examples()
    numbers, codes = X["numbers"], X["codes"]
    columns = [np.eye(own.max() + 1)[own] for own in codes.T]
    return np.hstack([(numbers - numbers.mean(axis=0)) / numbers.std(axis=0), *columns]), y


def compare():
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
    from sklearn.model_selection import cross_val_score
    from sklearn.naive_bayes import BernoulliNB, GaussianNB
    from sklearn.svm import SVC

    X, y = one_hot()
    for model in (
        SVC(),
        SVC(kernel="linear"),
        GaussianNB(),
        QuadraticDiscriminantAnalysis(reg_param=0.01),
        BernoulliNB(),
    ):
        print(model, cross_val_score(model, X, y).mean())


def tune():
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    X, y = one_hot()
    grid = {"C": [0.1, 1, 10], "gamma": [0.01, 0.03, 0.1]}
    search = GridSearchCV(SVC(), grid).fit(X, y)
    Path(MODEL).write_bytes(pickle.dumps(search))


if __name__ == "__main__":
    globals()[JOB]()
