"""NONMEM tables: what each record becomes, and what is refused."""

import io

import numpy as np
import pandas as pd
import pytest
from ode.models import at, oral

import stancens as sc

STATES = {1: "gut", 2: "blood"}
TEXT = """ID,TIME,AMT,DV,EVID,MDV,CMT,II,ADDL,WT
1,0,.,0.5,0,0,2,.,.,70
1,0,100,.,1,1,1,12,3,70
1,2,.,4.5,0,0,2,.,.,70
2,0,50,.,1,1,2,.,.,82.5
2,0,.,9.5,0,0,2,.,.,82.5
2,6,.,.,2,1,.,.,.,82.5
"""


def table(header, *records):
    return pd.read_csv(io.StringIO("\n".join([header, *records])), sep=" ")


def test_rows_and_doses():
    rows, doses = sc.read_nonmem(pd.read_csv(io.StringIO(TEXT)), STATES)
    assert list(rows) == [*TEXT.split("\n")[0].split(","), "after_dose"]
    assert list(rows.index) == [0, 2, 4, 5]
    np.testing.assert_array_equal(rows["DV"], [0.5, 4.5, 9.5, np.nan])
    assert list(rows["after_dose"]) == [False, False, True, False]
    assert doses.fillna(0).to_dict("list") == {
        "ID": [1, 2],
        "TIME": [0, 0],
        "state": ["gut", "blood"],
        "amount": [100, 50],
        "every": [12, 0],
        "repeats": [3, 0],
    }


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.lower(),
        "#" + TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace(",", "\t"),
        TEXT.replace(",", ";"),
        TEXT.replace(",", "   "),
        "".join("".join(f"{cell:>7}" for cell in line.split(",")) + "\n" for line in TEXT.splitlines()),
        TEXT.replace(",", " , "),
        TEXT.replace(",.", ",") + ",,,,,,,,,\n\n",
    ],
)
def test_files_as_they_are_saved(text, tmp_path):
    (path := tmp_path / "études.csv").write_bytes(text.encode())
    found, clean = sc.read_nonmem(path, STATES), sc.read_nonmem(pd.read_csv(io.StringIO(TEXT)), STATES)
    for one, other in zip(found, clean, strict=True):
        pd.testing.assert_frame_equal(one.set_axis(other.columns, axis=1), other, check_dtype=False)


def test_a_file_that_is_not_a_table(tmp_path):
    (path := tmp_path / "run.csv").write_bytes(TEXT.encode("utf-16"))
    with pytest.raises(sc.DataError, match="UTF-8"):
        sc.read_nonmem(path, STATES)
    path.write_text("ID,TIME,DV,DV\n1,0,1,2\n")
    with pytest.raises(sc.DataError, match="name the same item"):
        sc.read_nonmem(path, STATES)


def test_records_at_one_time_act_in_the_tables_order():
    records = table(
        "ID TIME AMT DV", "1 1 . 1", "1 1 10 .", "1 1 . 1", "1 1 5 .", "1 1 . 1", "1 11 . 1", "1 11 7 ."
    )
    names = {"ID": "subject", "TIME": "time", "DV": "conc"}
    rows, doses = (one.rename(columns=names) for one in sc.read_nonmem(records, {1: "blood"}))
    found = at(oral(rows, doses), **{"cl[1]": 0.1}).predict(rows).median()["estimate"]
    np.testing.assert_allclose(found, [0, 10, 15, 15 / np.e], rtol=1e-5)


def test_time_goes_on_where_it_restarts_at_a_reset():
    records = table(
        "ID TIME AMT DV EVID",
        *("1 0 9 . 1", "1 11 . 1 0", "1 0 . . 3", "1 2 7 . 1", "1 10 . 1 0", "1 0 3 . 4", "1 0 . 1 0"),
        *("2 0 9 . 1", "2 5 . 1 0"),
    )
    with pytest.warns(sc.DataWarning, match="TIME starts again at the reset in rows 2 and 5"):
        rows, doses = sc.read_nonmem(records, STATES)
    assert list(rows["TIME"]) == [11, 21, 21, 5]
    assert list(rows["TIME_recorded"]) == [11, 10, 0, 5]
    assert list(rows["after_dose"]) == [False, False, True, False]
    assert list(doses["TIME"]) == [0, 11, 13, 21, 0]
    assert list(doses["amount"]) == [9, 0, 7, 3, 9]
    assert list(doses["reset"]) == [False, True, False, True, False]


def test_rates_and_steady_states():
    records = table(
        "ID TIME AMT RATE SS II DV", "1 0 10 5 1 12 .", "1 1 10 -2 2 24 .", "1 2 0 3 1 0 .", "1 3 10 0 0 12 ."
    )
    doses = sc.read_nonmem(records, {2: "blood"})[1].fillna(0)
    assert doses[["amount", "rate", "every", "steady_state"]].to_numpy().tolist() == [
        [10, 5, 12, 1],
        [10, -2, 24, 2],
        [0, 3, 0, 1],
        [10, 0, 0, 0],
    ]


def test_censoring_takes_the_packages_codes():
    records = table(
        "ID TIME DV CENS LIMIT",
        "1 1 5 0 .",
        "1 2 1 1 .",
        "1 3 1 1 0.2",
        "1 4 9 -1 .",
        "1 5 9 -1 20",
        "1 6 . . .",
    )
    rows, doses = sc.read_nonmem(records)
    outcome = sc.censored(*(rows[name] for name in ("DV", "DV_code", "DV_lower", "DV_upper")))
    assert list(outcome.lower) == [5, -np.inf, 0.2, 9, 9, -np.inf]
    assert list(outcome.upper) == [5, 1, 1, np.inf, 20, np.inf]
    assert doses.empty


@pytest.mark.parametrize("item", ["DVID", "CMT"])
def test_each_outcome_gets_its_own_columns(item):
    records = table(f"ID TIME DV {item} CENS", "1 1 5 2 0", "1 1 80 3 0", "1 2 1 2 1")
    rows = sc.read_nonmem(records, outcomes={2: "conc", 3: "effect"})[0]
    np.testing.assert_array_equal(rows[["conc", "effect"]].T, [[5, np.nan, 1], [np.nan, 80, np.nan]])
    assert rows[["conc_code", "effect_code"]].T.to_numpy().tolist() == [[0, 2, -1], [2, 0, 2]]
    with pytest.warns(sc.DataWarning, match="'DV_2' and 'DV_3'"):
        assert sc.read_nonmem(records)[0]["DV_3"].count() == 1
    with pytest.raises(sc.DataError, match="'3', which outcomes= does not name"):
        sc.read_nonmem(records, outcomes={2: "conc"})


def test_no_covariate_or_subject_is_lost_with_a_dose_record():
    records = table(
        "ID TIME AMT DV WT",
        *("1 0 9 . 70", "1 1 . 5 .", "2 0 9 . 60", "2 1 . 5 60", "2 2 9 . 64", "2 3 . 5 64", "2 4 9 . 64"),
        *("3 0 9 . 80", "4 1 . 5 90"),
    )
    rows, doses = sc.read_nonmem(records, STATES)
    assert list(rows.index) == [0, 1, 3, 4, 5, 7, 8]
    assert list(rows["DV"].dropna().index) == [1, 3, 5, 8]
    assert doses.groupby("ID")["amount"].sum().tolist() == [9, 27, 9, 0]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (("ID TIME DV MDV", "1 1 5 0", "1 2 0.3 1"), "DV is not used in row 1"),
        (("ID TIME DV EVID", "1 1 5 0", "1 2 0.3 2"), "DV is not used in row 1"),
        (("ID TIME DV MDV", "1 1 5 0", "1 2 . 0"), "where NONMEM would read 0"),
        (("ID TIME DV CENS LIMIT", "1 1 5 0 0", "1 2 . . ."), "LIMIT is not used where CENS is 0"),
    ],
)
def test_values_that_are_not_used_are_named(records, message):
    with pytest.warns(sc.DataWarning, match=message):
        np.testing.assert_array_equal(sc.read_nonmem(table(*records))[0]["DV"], [5, np.nan])


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (("ID TIME CONC", "1 0 1"), "no column DV"),
        (("ID TIME DV dv", "1 0 1 1"), "name the same item"),
        (("ID TIME DV", ". 0 1"), "'ID' is missing"),
        (("ID TIME DV", "1 . 1"), "TIME is missing"),
        (("ID TIME DV", "1 8:30 1"), "must hold numbers"),
        (("ID TIME DV", "1 0 BLQ"), "must hold numbers"),
        (("ID TIME DV", "1 0 1", "2 0 1", "1 1 1"), "ID '1' comes back later, in row 2"),
        (("ID TIME DV", "1 2 1", "1 1 1"), "TIME goes back without a reset in row 1"),
        (("C ID TIME DV", ". 1 0 1", "C 1 1 1"), "marked as comments in row 1"),
        (("ID DATE TIME DV", "1 1 0 1", "1 2 1 1"), "'DATE' is not supported"),
        (("ID TIME DV YTYPE", "1 0 1 1", "1 1 1 2"), "Call it DVID"),
        (("ID TIME DV AMT TINF", "1 0 . 1 2"), "'TINF' is not supported"),
        (("ID TIME DV AMT EVID", "1 0 . 1 101"), "EVID is 101"),
        (("ID TIME DV MDV", "1 0 1 100"), "MDV is 100"),
        (("ID TIME DV AMT SS II", "1 0 . 1 3 12"), "SS is 3"),
        (("ID TIME DV AMT SS", "1 0 . 1 1"), "has no II"),
        (("ID TIME DV AMT ADDL", "1 0 . 1 2"), "has no II"),
        (("ID TIME DV AMT II", "1 0 . 1 12"), "neither ADDL nor SS"),
        (("ID TIME DV AMT II ADDL", "1 0 . 1 12 1.5"), "not a whole number"),
        (("ID TIME DV AMT RATE", "1 0 . 1 -3"), "RATE is not supported"),
        (("ID TIME DV AMT RATE", "1 0 . 0 3"), "no AMT"),
        (("ID TIME DV AMT EVID", "1 0 . . 1"), "no AMT"),
        (("ID TIME DV AMT", "1 0 . -1"), "AMT is negative"),
        (("ID TIME DV AMT EVID", "1 0 1 5 0"), "AMT is given on a record that is not a dose"),
        (("ID TIME DV AMT", "1 0 1 5"), "DV is given on a record that is not an observation"),
        (("ID TIME DV EVID CMT", "1 0 . 2 -2"), "negative CMT"),
        (("ID TIME DV AMT CMT", "1 0 . 1 3"), "CMT '3', which states= does not name"),
        (("ID TIME DV CENS", "1 0 1 2"), "CENS is 2"),
        (("ID TIME DV CENS", "1 0 . 1"), "CENS is set, but DV is empty"),
        (("ID TIME DV CENS LIMIT", "1 0 1 1 2"), "wrong side"),
        (("ID TIME DV DVID", "1 0 1 1", "1 0 1 2", "1 1 1 ."), "does not say which outcome"),
        (("ID TIME DV after_dose", "1 0 1 1"), "would be overwritten"),
    ],
)
def test_what_is_not_supported_is_an_error(records, message):
    with pytest.raises(sc.DataError, match=message):
        sc.read_nonmem(table(*records), STATES)


@pytest.mark.parametrize(
    ("outcome", "message"),
    [("DV", "not censored as CENS says in row 2"), ("LNDV", "nothing was measured.* in row 3")],
)
def test_an_outcome_that_contradicts_its_flags(outcome, message):
    records = table(
        "ID TIME AMT DV LNDV MDV CENS", "1 0 9 . 0 1 0", "1 1 . 5 1.6 0 0", "1 2 . 1 . 0 1", "1 3 . . 0 1 0"
    ).assign(LNDV=lambda frame: frame["LNDV"].mask(frame.index == 0))
    rows, doses = (
        one.rename(columns={"ID": "subject", "TIME": "time"}) for one in sc.read_nonmem(records, STATES)
    )
    with pytest.warns(sc.DataWarning, match=message):
        oral(rows, doses, outcome=outcome)
