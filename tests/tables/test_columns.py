"""What cells and columns are taken to mean."""

import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave.runtime.errors import InputError
from margrave.tables import ReadOptions, Table
from margrave.tables.cells.categories import NO_CODE, UNSEEN
from margrave.tables.columns import Column, Schema
from margrave.tables.columns.target import Target
from margrave.tables.files.frames import as_table
from margrave.tables.partitions import ThisProcess
from margrave.tables.survey import read_dataset

NAN = np.nan


def table(cells, name="x", separator=None, **options):
    made = as_table({name: cells}, ReadOptions(**options))
    made.source.separator = separator
    return made


def read(column, later):
    return Schema([column]).read(later)[column.name]


def read_numbers(cells, unit=""):
    return read(Column("x", "number", unit=unit), cells)


def read_dates(cells):
    return read(Column("x", "date"), cells)


def dataset_of(cells, target, task, kinds):
    """A column of measurements keeps the table usable if the other is left out."""
    cells.frame = cells.frame.append_column("spare", pa.array(np.arange(len(cells)) + 0.5))
    return read_dataset(ThisProcess(), [[cells]], target, task, lambda _: kinds)


def understand(cells, name, kind=None):
    """The column as training sees it, and its values."""
    dataset = dataset_of(
        cells, Target("regression", np.zeros(len(cells))), None, {name: kind} if kind else {}
    )
    return dataset.schema.columns[0], dataset.fold(lambda examples: [examples.values.get(name)], None)[0]


def understand_target(cells, name, task=None):
    return dataset_of(cells, name, task, {}).target


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" 1 ", "+2", "3e2", ".5", "5."], [1, 2, 300, 0.5, 5]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1,5", "1,234", "0,001"], [1.5, 1.234, 0.001]),
        (["1\u00a0234\u00a0567,5", "1'234"], [1234567.5, 1234]),
        (["(3.5)", "3.5-", "−3.5", "-$3.5", "３.５"], [-3.5, -3.5, -3.5, -3.5, 3.5]),
        (["$5", "5 €", "12.5%", "USD 120", "R$ 1,200.5"], [5, 5, 0.125, 120, 1200.5]),
        (["9:30", "09:30:00", "1:02:03", datetime.time(9, 30)], [34_200, 34_200, 3723, 34_200]),
        (["3.2万", "1.1亿", "500", "暂无数据"], [32_000, 110_000_000, 500, NAN]),
        (["70 kg", "80.5kg", "90"], [70, 80.5, 90]),
        (["1", "?", "NA", "n/a", "-", "None", "#DIV/0!", "", None, "nan"], [1] + [NAN] * 9),
    ],
)
def test_spellings_of_numbers(cells, values):
    np.testing.assert_array_equal(read_numbers(table(cells), "kg"), values)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_numbers_come_back(cents, marks):
    cells = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert read_numbers(table(cells)).tolist() == [each / 100 for each in cents]


@pytest.mark.parametrize(
    ("cell", "separator", "value"),
    [
        ("1,234", ",", 1234),
        ("1,234", ";", 1.234),
        ("1.234", "\t", 1.234),
        ("1.234", ";", None),
        ("1,234", "\t", None),
    ],
)
def test_a_mark_that_could_be_either(cell, separator, value):
    if value is not None:
        assert read_numbers(table([cell], separator=separator))[0] == value
        return
    with pytest.raises(ValueError, match=r"row 0, column 'x'.* could be .* --decimal"):
        read_numbers(table([cell], separator=separator))
    assert read_numbers(table([cell], separator=separator, decimal=cell[1]))[0] == 1.234


@pytest.mark.parametrize("slip", ["about 3", "3..5", "inf", "5k", "(3"])
def test_a_slip_does_not_turn_numbers_into_categories(slip):
    cells = ["1.5", "2.5", slip, "4.5", "5.5"]
    with pytest.raises(ValueError, match=r"row 2, column 'x'.*--missing.*--category"):
        understand(table(cells), "x")
    if slip != "inf":
        assert np.isnan(understand(table(cells, missing=[slip]), "x")[1][2])
    assert len(understand(table(cells), "x", "category")[0].levels) == 5


def test_mixed_units_are_refused():
    with pytest.raises(ValueError, match="'150 lb'"):
        understand(table(["70 kg", "80 kg", "150 lb"]), "x")
    column, _ = understand(table(["70 kg", "80 kg"]), "x")
    with pytest.raises(ValueError, match="is in 'lb', and the column is read in 'kg'"):
        read(column, table(["150 lb"]))


def test_a_column_keeps_to_one_currency_and_one_way_to_write_a_share():
    with pytest.raises(InputError, match=r"row 2.*'¥5' is not in '\$'"):
        understand(table(["$5", "$7", "¥5", "8"]), "x")
    with pytest.raises(InputError, match=r"row 2.*'45' has no % sign"):
        understand(table(["45%", "7%", "45"]), "x")
    column, _ = understand(table(["45%", "7%", "0"]), "x")
    assert read(column, table([0.25, "10%"])).tolist() == [0.25, 0.1]
    with pytest.raises(InputError, match="'10' has no % sign"):
        read(column, table(["10"]))


def test_a_time_cell_is_spelt_as_people_write_it():
    column, _ = understand(table(["09:30", "14:00:05"]), "x", "category")
    for later in [datetime.time(9, 30), datetime.time(14, 0, 5)], [datetime.time(9, 30), "14:00:05"]:
        assert read(column, table(later)).tolist() == [0, 1]


def test_a_number_can_stand_for_missing():
    for cells in (["-999", "1"], [-999.0, 1]):
        np.testing.assert_array_equal(read_numbers(table(cells, missing=["-999"])), [NAN, 1])


def days(text):
    return np.datetime64(text, "s").astype(int) / 86_400


@given(
    st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2060, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"]
    ),
    st.sampled_from([" %H:%M", "T%H:%M:00Z", " %I:%M %p"]),
)
def test_spellings_of_dates(moment, date, time):
    moments = [moment, datetime.datetime(2024, 1, 31)]  # The second shows which part is the day.
    values = read_dates(table([each.strftime(date + time) for each in moments]))
    assert values.tolist() == [days(each.strftime("%Y-%m-%dT%H:%M")) for each in moments]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-04T05:30+05:30",
        "March 4th, 2024",
        "04.03.2024",
        "2024年3月4日",
        "20240304",
        "45355",
        "1709510400",
    ],
)
def test_one_moment_in_many_forms(cell):
    assert read_dates(table([cell]))[0] == days("2024-03-04")


def test_day_or_month_first_is_never_guessed():
    with pytest.raises(ValueError, match=r"'03/04/2024' could have the day or the month first.*--date-order"):
        read_dates(table(["03/04/2024"]))
    assert read_dates(table(["03/04/2024"], date_order="mdy"))[0] == days("2024-03-04")
    both = as_table({"x": ["03/04/2024"], "other": ["25/04/2024"]})
    assert read_dates(both)[0] == days("2024-04-03")
    with pytest.raises(ValueError, match="'04/25/2024' is not a date in the order dmy"):
        read_dates(table(["25/04/2024", "26/04/2024", "04/25/2024"]))


def test_a_later_file_has_the_order_of_training_unless_it_shows_another():
    column, _ = understand(table(["25/04/2024", "26/04/2024"]), "x")
    assert read(column, table(["03/04/2024"]))[0] == days("2024-04-03")
    assert read(column, table(["03/04/2024", "03/25/2024"]))[0] == days("2024-03-04")


def test_a_later_batch_cannot_contradict_the_order_that_earlier_ones_were_given():
    column, _ = understand(table(["25/04/2024", "26/04/2024"]), "x")
    read(column, first := table(["03/04/2024"]))
    assert "as in training: dmy" in first.source.notes[0]
    with pytest.raises(ValueError, match=r"earlier rows were read with 'dmy'.*--date-order"):
        read(column, Table(pa.table({"x": ["03/25/2024"]}), first.source))


RANDOM = np.random.default_rng(0)
WHOLE = RANDOM.permutation(1000)[:40]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("age", WHOLE, "number"),
        ("year", np.arange(1980, 2020), "number"),
        ("humid", WHOLE, "number"),
        ("index", WHOLE / 7, "number"),
        ("n", np.arange(40), "ignore"),
        ("x", np.arange(18, 58), "number"),
        ("age", np.arange(40), "number"),
        ("OrderDate", 45_000 + WHOLE % 30, "date"),
        ("candidates", 45_000 + WHOLE % 30, "number"),
        ("filtered", np.delete(np.arange(44), [0, 7, 8, 30]), "ignore"),
        ("shuffled", WHOLE.argsort(), "ignore"),
        ("invoice", np.arange(70_001, 70_041), "ignore"),
        ("PassengerId", WHOLE, "ignore"),
        ("customer id", WHOLE.astype(str), "ignore"),
        ("store_id", WHOLE % 3, "category"),
        ("email", [f"u{each}@example.org" for each in WHOLE], "ignore"),
        ("ticket", [f"A/{each}" if each % 3 == 0 else str(each) for each in range(100, 160)], "ignore"),
        ("children", ["0", "1", "2", "3+"] * 10, "category"),
        ("version", ["1.2.3", "1.2.4"] * 20, "category"),
        ("member", [True, False] * 20, "category"),
        ("ticked", ["x", None] * 20, "category"),
        ("answer", ["I do not agree", "I quite agree with it"] * 20, "category"),
        ("review", [f"it was number {each} for me" for each in WHOLE], "text"),
        ("review", [f"这家店的服务很好{each}" for each in WHOLE], "text"),
        ("day", 20240100 + WHOLE % 28 + 1, "date"),
        ("BldgType", ["1Fam", "1Fam", "2fmCon"], "category"),
        ("HouseStyle", ["1Story", "2Story", "1Story", "1.5Fin"] * 9, "category"),
        ("race", ["1. White", "2. Black"] * 20, "category"),
        ("class", ["1st", "2nd", "3rd", "3rd", "3rd"] * 8, "category"),
        ("InvoiceNo", [*map(str, 537_000 + WHOLE), "C537893"], "ignore"),
        ("sampled", RANDOM.permutation(4000)[:400], "ignore"),
        ("salary", 30_000 + 50 * WHOLE, "number"),
        ("客户编号", 10**7 + 977 * WHOLE, "ignore"),
        ("contact", 13_800_000_001 + 99_991 * WHOLE, "ignore"),
        ("revenue", 13_800_000_000 + 1000 * WHOLE, "number"),
        ("account", [str(10**17 + each % 3 + 1) for each in WHOLE], "category"),
        ("diagnosis", ["071", "0071", "25"] * 9, "category"),
        ("month", ["2024年3月", "2024年11月", "暂无数据"] * 9, "date"),
        ("month", ["2002 Jan", "2002 Feb"] * 9, "date"),
        ("month", ["Jan-2018", "Mar-2018"] * 9, "date"),
        ("subject", [*map(str, 100 + WHOLE % 30), *map(str, 100 + WHOLE % 30), "207a", "207b"], "category"),
        ("when", [f"2011-09-{1 + at % 28:02}" + " or later" * (at % 3 == 0) for at in range(60)], "ignore"),
        ("season", ["2011-12", "2010-11", "2012-13"] * 9, "category"),
        ("car", ["Octavia 2016", "Marea 2015", "Mariner 2017"] * 9, "category"),
        ("month", ["Jan-24", "Sept-23"] * 9, "date"),
        ("quarter", ["2020Q1", "2021-Q4", "Q2 2020"] * 9, "date"),
        ("when", [f"2024-01-15 10:{at:02}:00 CET" for at in range(40)], "date"),
        ("wait", ["1 minute", *(f"{each + 2} minutes" for each in WHOLE)], "number"),
        ("area", [f"{each} sq ft" for each in WHOLE], "number"),
        ("grade", ["1", "1-", "2", "2-"] * 9, "category"),
        ("band", ["50-", "55-", "60-"] * 9, "category"),
        ("balance", [f"{each}{'-' * (each % 2)}" for each in WHOLE], "number"),
        ("vector", [[each / 7, 0.5, 2] for each in WHOLE], "ignore"),
        ("index", RANDOM.integers(400, size=400), "ignore"),
        ("X", RANDOM.permutation(400)[:40], "ignore"),
        ("constant", [5] * 40, "ignore"),
        ("constant", ["a"] * 40, "ignore"),
        ("empty", ["NA", None] * 20, "ignore"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds(name, cells, kind):
    column, _ = understand(table(cells, name), name)
    assert column.kind == kind
    assert column.remark or kind != "ignore"


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Yes", "Yes", "yes ", "YES.", "no"], ["no", "Yes"]),
        (["Y", "Y", "y", "N", "N", "n"], ["N", "Y"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["None", "-", "+", "NA", "?"], ["+", "-", "None"]),
        (["071", "0071", "V22"], ["0071", "071", "V22"]),
        (["EU", "NA", "SA"], ["EU", "NA", "SA"]),
        (["M", "NA", "F"], ["F", "M"]),
        (["YES", "NA", "NO"], ["NO", "YES"]),
        (["7", "7", "07", "7.0", "x"], ["7", "x"]),
    ],
)
def test_spellings_of_categories(cells, levels):
    assert understand(table(cells), "x", "category")[0].levels == levels


def test_a_later_files_categories():
    column, _ = understand(table(["Red", "7", "Red"]), "x", "category")
    later = table([" RED", "7.0", "green", None])
    assert read(column, later).tolist() == [1, 0, UNSEEN, NO_CODE]
    assert "'green'" in later.source.notes[0]
    assert read(column, table([7.0])).tolist() == [0]


@pytest.mark.parametrize(
    ("levels", "later", "codes"),
    [
        (["False", "True"], ["1", "0", "WAHR", "no"], [1, 0, 1, 0]),
        (["no", "yes"], [True, False], [1, 0]),
        (["F", "M"], ["0", "1"], [UNSEEN, UNSEEN]),
        (["0.5", "1.5"], ["1,5", "0,5"], [1, 0]),
    ],
)
def test_categories_in_another_programs_spelling(levels, later, codes):
    column, _ = understand(table(levels), "x", "category")
    assert read(column, table(later)).tolist() == codes


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["0", "1.0", "1"], [0, 1]),
        ([20250101, 20250102] * 2, [20250101, 20250102]),
        (["007", "010", "7"] * 2, ["007", "010"]),
        (["071", "0071", "V22"] * 2, ["0071", "071", "V22"]),
        (["071", "0071", "25"] * 2, ["0071", "071", "25"]),
        (["EU", "NA", "SA"] * 2, ["EU", "NA", "SA"]),
        (["0.5", "1.5", "0.5"], ["0.5", "1.5"]),
        (["1", "1-", "2", "2-"] * 5, ["1", "1-", "2", "2-"]),
        (["1", "2", "3+"] * 5, ["1", "2", "3+"]),
        (["9007199254740993", "9007199254740992"] * 2, ["9007199254740992", "9007199254740993"]),
        (list(range(26)) * 10, list(range(26))),
        (WHOLE, None),
        ([3, 9, 27, 81], None),
        ([0.5, 1.5, 2.5] * 9, None),
        (RANDOM.poisson(12, 3000), None),
    ],
)
def test_the_task_follows_from_the_target(cells, classes):
    target = understand_target(table(cells), "x")
    assert target.task == ("regression" if classes is None else "classification")
    assert classes is None or target.classes.tolist() == classes


@pytest.mark.parametrize(
    ("cells", "task", "message"),
    [
        (["a", "A ", "a"] * 9 + ["a"] * 90, None, "only one class, 'a'"),
        ([f"u{each}" for each in WHOLE], None, "too many different values"),
        ([f"u{each}" for each in [*WHOLE, *WHOLE[:5]]], None, "too many different values"),
        (WHOLE / 7, "classification", "holds amounts"),
        (["a", "b", "c"], "regression", "'a' is not a number"),
        ([*map(str, WHOLE), "l2"], None, "row 40.*'l2'"),
    ],
)
def test_an_impossible_target_is_refused(cells, task, message):
    with pytest.raises(ValueError, match=message):
        understand_target(table(cells), "x", task)


def test_a_code_without_its_zeros_matches_only_if_one_level_fits():
    column, _ = understand(table(["071", "0071", "025", "V22"]), "x", "category")
    assert column.levels == ["0071", "025", "071", "V22"]
    assert read(column, table([71, 25])).tolist() == [UNSEEN, 1]


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_a_typed_number_keeps_its_value_beside_text(options):
    assert understand(table([1.125, "2,5", 3.375], **options), "x")[1].tolist() == [1.125, 2.5, 3.375]
    assert understand(table([1.125, 3.375], **options), "x")[1].tolist() == [1.125, 3.375]


def test_the_mistakes_of_all_columns_come_together():
    cells = as_table(
        {"a": ["1.5", "x", "2.5", "y", "3"], "b": ["1", "2.5", "3", "4", "z"], "y": list("ppqqq")}
    )
    with pytest.raises(InputError, match=r"row 1, column 'a': 'x' .*2 such cells.* row 4, column 'b': 'z'"):
        dataset_of(cells, "y", None, {})


def test_a_model_of_a_spreadsheets_days_takes_dates():
    column, _ = understand(table([45_000, 45_355, 44_000]), "x")
    (note,) = dataset_of(table([45_000, 45_355, 44_000]), "spare", None, {}).notes
    assert "a spreadsheet's dates, add --date 'x'" in note
    assert read(column, table(["2024-03-04", "45000"])).tolist() == [45_355, 45_000]
    column, _ = understand(table([3, 1, 20]), "x")
    with pytest.raises(InputError, match=r"is a date, and the model learnt numbers.*--date 'x'"):
        read(column, table(["2024-03-04"]))


def test_a_later_batch_cannot_contradict_the_decimal_mark_of_earlier_ones():
    first = table(["1.234"])
    assert read_numbers(first)[0] == 1.234
    with pytest.raises(InputError, match=r"earlier rows were read with '\.'.*--decimal"):
        read_numbers(Table(pa.table({"x": ["2,5"]}), first.source))


def test_a_list_of_choices_does_not_make_the_comma_decimal():
    cells = as_table({"x": ["1,234", "5,678"], "choices": ["1,2", "3"], "y": ["a", "b"]})
    cells.source.separator = ","
    with pytest.raises(InputError, match=r"'1,234' could be .* --decimal"):
        dataset_of(cells, "y", None, {"choices": "category"})
