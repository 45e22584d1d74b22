"""Generated tables of the kinds that users bring. Each has a column `label` of three classes."""

import numpy as np
import polars as pl

LABELS = pl.Series(["low", "middle", "high"])


def _numbers(random, codes, width):
    cells = random.normal(size=(3, width))[codes] / 2 + random.normal(size=(len(codes), width))
    return pl.DataFrame(cells, [f"x{at}" for at in range(width)], orient="row")


def _categories(random, codes, width, levels):
    """Words with a long tail, whose ranks shift with the class."""
    words = pl.Series([f"{'abcdefgh'[at % 8]}name {np.base_repr(at, 36).lower()}" for at in range(levels)])
    ranks = (levels ** random.random((width, len(codes)))).astype(int) - 1
    return pl.DataFrame({f"c{at}": words.gather((own + codes) % levels) for at, own in enumerate(ranks)})


def _mixed(random, codes):
    return _numbers(random, codes, 10).select(pl.all().round(3)).hstack(_categories(random, codes, 4, 12))


def _with_gaps(random, codes):
    gaps = random.random((20, len(codes))) < 0.02
    columns = zip(_numbers(random, codes, 20), gaps, strict=True)
    return pl.DataFrame([cells.round(3).set(pl.Series(own), None) for cells, own in columns])


def _sentences(random, codes):
    words = _categories(random, codes, 12, 20_000).select(pl.all().str.replace(" ", ""))
    return words.select(text=pl.concat_str(pl.all(), separator=" ").str.replace(" ", ", "))


def _csv(**options):
    return lambda frame, path: frame.write_csv(path, **options)


# By name: the extension, the rows of a large file, the columns, and the writer.
KINDS = {
    "17-digit numbers": ("csv", 300_000, lambda *given: _numbers(*given, 20), _csv()),
    "NA": ("csv", 800_000, _with_gaps, _csv(null_value="NA")),
    "quoted text": ("csv", 800_000, _mixed, _csv(quote_style="non_numeric")),
    "decimal commas": ("csv", 800_000, _mixed, _csv(separator=";", decimal_comma=True)),
    "5,000 categories": ("csv", 800_000, lambda *given: _categories(*given, 10, 5000), _csv()),
    "free text": ("csv", 300_000, _sentences, _csv()),
    "5,000 columns": ("csv", 3000, lambda *given: _numbers(*given, 5000), _csv(float_precision=3)),
    "Parquet": ("parquet", 2_000_000, _mixed, pl.DataFrame.write_parquet),
    "JSON Lines": ("jsonl", 400_000, _mixed, pl.DataFrame.write_ndjson),
    "Excel": ("xlsx", 50_000, _mixed, pl.DataFrame.write_excel),
}


def write(kind, folder, share=1.0):
    """Write a file of this kind, with `share` of a large one's rows."""
    extension, rows, columns, writer = KINDS[kind]
    random = np.random.default_rng(0)
    codes = random.integers(3, size=round(rows * share))
    path = folder / f"{kind.replace(' ', '-').replace(',', '')}-{len(codes)}.{extension}"
    if not path.exists():
        writer(columns(random, codes).with_columns(label=LABELS.gather(codes)), path)
    return path
