"""Encodings, compression, other formats, and files without a header all give the tidy table's model."""

import openpyxl
import pandas as pd
import polars as pl
import pytest
from animalbayes.common.errors import InputError
from animalbayes.model.building.model import Model

FORMULA = "mass ~ sex + age + animal(id) + (1|nest)"
POSITIONS = {
    "pedigree_columns": {"id": 1, "sire": 2, "dam": 3},
    "data_columns": {"id": 1, "sex": 2, "age": 3, "nest": 4, "mass": 5},
}


@pytest.fixture
def tidy(pedigree, records):
    return Model(FORMULA, records, pedigree=pedigree).fingerprint


@pytest.mark.parametrize("words", [("mâle", "père"), ("Træna", "Lurøy"), ("año", "Größe – 5 €")])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.csv", {"encoding": "cp1252", "sep": ";", "decimal": ","}),
        ("a.txt", {"encoding": "utf-16", "sep": "\t"}),
        ("a.txt", {"encoding": "utf-16-le", "sep": "\t"}),
        ("a.csv.gz", {"encoding": "cp1252"}),
        ("a.csv.bz2", {}),
        ("a.csv.xz", {}),
    ],
)
def test_encodings_and_compression(records, tmp_path, words, name, options):
    records["sex"] = records.sex.map(dict(zip("MF", words, strict=True)))
    records.to_csv(tmp_path / name, index=False, **options)
    assert Model("mass ~ sex", tmp_path / name).fingerprint == Model("mass ~ sex", records).fingerprint


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.bz2", "a.xz", "a.parquet", "a.xlsx"])
def test_a_damaged_file(write, name):
    with pytest.raises(InputError, match=name):
        Model("y ~ x", write("y,x\n1,2\n3,4\n", name))


def test_parquet_and_polars(pedigree, records, tidy, tmp_path):
    frames = pl.from_pandas(records), pl.from_pandas(pedigree).cast(pl.Int64)
    assert Model(FORMULA, frames[0].cast({"sex": pl.Categorical}), pedigree=frames[1]).fingerprint == tidy
    paths = tmp_path / "records.parquet", tmp_path / "pedigree.parquet"
    records.set_index("id").to_parquet(paths[0]), frames[1].write_parquet(paths[1])
    assert Model(FORMULA, paths[0], pedigree=paths[1]).fingerprint == tidy
    ordered = frames[0].cast({"sex": pl.Enum(["M", "F"])})
    assert Model("mass ~ sex", ordered).design.fixed.names == ("Intercept", "sex[T.F]")


def test_long_ids_beside_nulls_keep_their_digits():
    first, second = 2**53 + 1, 2**53 + 3
    pedigree = pl.DataFrame({"id": [first, second], "sire": [None, first], "dam": [None, None]})
    model = Model("y ~ animal(id)", pl.DataFrame({"id": [first, second], "y": [1.0, 2.0]}), pedigree=pedigree)
    assert list(model.pedigree.labels) == [str(first), str(second)] and list(model.pedigree.sire) == [-1, 0]


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize(
    "options", [{"sep": " "}, {"sep": ","}, {"sep": ";", "decimal": ","}, {"sep": " ", "decimal": ","}]
)
def test_columns_by_position(pedigree, records, tidy, write, options, header):
    data, ped = (
        write("# made today\n" + table.to_csv(index=False, header=header, na_rep="0", **options), name)
        for table, name in ((records, "data.txt"), (pedigree, "ped.txt"))
    )
    model = Model(FORMULA, data, pedigree=ped, **POSITIONS)
    assert model.fingerprint == model.replace(unknown=["-9"]).fingerprint == tidy


def test_positions_in_frames_and_workbooks(pedigree, records, tmp_path):
    records = records.round(6)
    tidy = Model(FORMULA, records, pedigree=pedigree)
    pedigree.to_excel(tmp_path / "ped.xlsx", header=False, index=False)
    model = Model(FORMULA, records.set_axis(range(8), axis=1), pedigree=tmp_path / "ped.xlsx", **POSITIONS)
    assert model.fingerprint == tidy.fingerprint
    moved = model.replace(data_columns=POSITIONS["data_columns"] | {"mass": 6})
    assert list(moved.design.response) == list(records.tarsus)
    renamed = records.rename(columns={"mass": "Gewicht"})
    assert tidy.replace(data=renamed, data_columns={"mass": "Gewicht"}).fingerprint == tidy.fingerprint


@pytest.mark.parametrize(
    ("columns", "header", "message"),
    [
        (None, False, "If it has no header.*data_columns"),
        ({"mass": 9}, False, "mass = 9, but table.csv has 8 columns"),
        ({"mass": 5, "age": 5}, False, "different columns"),
        ({"mass": 5, "age": "x"}, False, "mixes names and positions"),
        ({"mass": 6, "age": 3}, True, "has the column 'mass' at 5"),
    ],
)
def test_faulty_positions(records, write, columns, header, message):
    with pytest.raises(InputError, match=message):
        Model("mass ~ age", write(records.to_csv(index=False, header=header)), data_columns=columns)


def test_merged_cells_belong_to_every_row_that_they_cover(pedigree, records, tidy, tmp_path):
    table, path = pedigree.sort_values("sire", ignore_index=True), tmp_path / "pedigree.xlsx"
    table.to_excel(path, index=False, startrow=1)
    book = openpyxl.load_workbook(path)
    book.active["A1"] = "The flock"
    book.active.merge_cells("A1:C1")
    for rows in table.groupby("sire").groups.values():
        book.active.merge_cells(f"B{rows[0] + 3}:B{rows[-1] + 3}")
    book.save(path)
    assert pd.read_excel(path, header=1).sire.count() < table.sire.count()
    assert Model(FORMULA, records, pedigree=path).fingerprint == tidy


def test_a_formula_without_its_result_is_not_a_missing_value(records, tmp_path):
    path = tmp_path / "records.xlsx"
    records.assign(age=records.age.astype(object).mask(records.index == 2, "=1+2")).to_excel(path, index=False)
    with pytest.raises(InputError, match="line 4 .*UNCOMPUTED FORMULA"):
        Model("mass ~ age", path)
    assert len(Model("mass ~ sex", path).records) == 90


def test_an_empty_file_without_a_header(write):
    with pytest.raises(InputError, match="has no rows"):
        Model("y ~ 1", write(""), data_columns={"y": 1})
