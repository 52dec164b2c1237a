import csv

import pandas as pd
import pytest
from animalbayes.common.errors import InputError
from animalbayes.model.building.model import Model

FORMULA = "mass ~ sex + age + animal(id) + (1|nest)"
FORMS = {
    "tabs": lambda table: table.to_csv(index=False, sep="\t"),
    "spaces": lambda table: table.to_csv(index=False, sep=" ", na_rep="NA"),
    "aligned": lambda table: table.to_csv(index=False, sep=" ", na_rep="*").replace(" ", "   ").replace("\n", " \n  "),
    "decimal commas": lambda table: table.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(index=False, decimal=","),
    "byte-order mark": lambda table: "\ufeff" + table.to_csv(index=False),
    "crlf": lambda table: table.to_csv(index=False, lineterminator="\r\n"),
    "empty rows": lambda table: "\n" + table.to_csv(index=False).replace("\n", "\n\n,,\n", 3),
    "title": lambda table: "Sparrows: mass, sex and age by id\n,,\n" + table.to_csv(index=False),
    "header case": lambda table: table.rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False),
    "stray spaces": lambda table: table.to_csv(index=False).replace(",", " , "),
    "row names": lambda table: table.to_csv(sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "pandas index": lambda table: table.to_csv(),
    "trailing separator": lambda table: table.to_csv(index=False).replace("\n", ",\n").replace(",\n", "\n", 1),
    "fenced": lambda table: f"```csv\n{table.to_csv(index=False)}```\n",
    "fenced spaces": lambda table: f"```\n{table.to_csv(index=False, sep=' ', na_rep='NA')}```\n\n",
    "repeated header": lambda table: table[:9].to_csv(index=False) + table[9:].to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_same_model(pedigree, records, write, form):
    paths = write(FORMS[form](records), "records.txt"), write(FORMS[form](pedigree), "pedigree.txt")
    expected = Model(FORMULA, records, pedigree=pedigree)
    assert Model(FORMULA, paths[0], pedigree=paths[1]).fingerprint == expected.fingerprint


def test_one_workbook_with_a_sheet_for_each_table(pedigree, records, tmp_path):
    records, path = records.round(6), tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pedigree.astype(float).to_excel(workbook, sheet_name="pedigree", index=False)
        records.to_excel(workbook, sheet_name="records", index=False, startrow=2, startcol=1)
    assert Model(FORMULA, path, pedigree=path).fingerprint == Model(FORMULA, records, pedigree=pedigree).fingerprint


def test_a_workbook_with_too_large_a_matrix_is_refused_by_its_width(records, tmp_path):
    pd.DataFrame(columns=range(10_001)).to_excel(tmp_path / "wide.xlsx")
    with pytest.raises(InputError, match="wide.xlsx has 10,001 levels in a dense matrix"):
        Model("mass ~ animal(id)", records, relationship=tmp_path / "wide.xlsx")


@pytest.mark.parametrize("spelling", ["Male", "male.", "ｍａｌｅ"])
def test_levels_that_look_like_one_get_a_note(write, spelling):
    model = Model("y ~ sex", write(f"y,sex\n1,male\n2,female\n4,{spelling}\n"))
    assert any("look like one" in note and spelling in note and "female" not in note for note in model.notes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows below a header"),
        ("y,x\n", "no rows below a header"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0\0", "CSV UTF-8"),
        ("y,x\n1,2\n3,4,5\n", "line 3: more cells"),
        ("y,x\n1,2,5\n3,4,5\n", "more cells"),
        ('y,x\n1,"2\n3,4\n', "quotes"),
        ("y x z\n1 2 3\n4 5\n6 7 8\n", "line 3: the number of cells differs"),
        ("y,x,x\n1,2,3\n", "more than one column called 'x'"),
        ('y,x\n1,"1,200"\n2,900\n', "line 2 .* thousands separator"),
        ("y;x\n1,5;1.200\n2,5;900\n", "line 2 .* thousands separator"),
        ("y\tx\n1\t1,5\n2\t2.5\n3\t3.5\n", "line 2 .* decimal mark"),
        ("y,x\n1,2020-01-05\n2,2020-02-11\n", r"should hold numbers.* C\(x\)"),
    ],
)
def test_unreadable_or_ambiguous_files(write, content, message):
    with pytest.raises(InputError, match=message):
        Model("y ~ x", write(content))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="Cannot read the data file .*absent.csv"):
        Model("y ~ x", tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("folder", "formula", "raw", "tidy", "pedigree"),
    [
        ("blue_tit", "tarsus ~ sex + animal({}) + maternal(dam)", "BTdata.tab", "records.csv", "BTped.tab"),
        ("gryphon", "bwt ~ C(sex) + animal({}) + (1|mother)", "gryphon.csv", "records.csv", "gryphonped.csv"),
        ("gryphon", "laydate ~ animal({}) + (1|year)", "gryphonRM.csv", "records_repeated.csv", "gryphonped.csv"),
        ("phoenix", "Weight ~ Birth_Moon + animal({})", "phoenix_data.csv", "records.csv", "phoenix_pedigree.csv"),
        ("voles", "size ~ forage + animal({}) + (1|dam)", "voles2.txt", "records.csv", "volesPED.txt"),
        ("voles", "fitness ~ sex + animal({})", "volesNEW.txt", "records.csv", "volesPED.txt"),
    ],
)
def test_published_files_equal_their_tidy_twins(shared, folder, formula, raw, tidy, pedigree):
    data = shared / "data" / folder
    expected = Model(formula.format("id"), data / tidy, pedigree=data / "pedigree.csv").fingerprint
    for column in ("id", "ID" if folder == "voles" else "animal"):
        assert (
            Model(formula.format(column), data / "raw" / raw, pedigree=data / "raw" / pedigree).fingerprint == expected
        )


def test_every_reference_case_has_the_reference_parameters(shared):
    for path in (shared / "cases").glob("*.toml"):
        design, reference = Model.from_file(path).design, pd.read_csv(path.with_suffix(".reference.csv")).parameter
        expected = reference[reference.str.match("beta|variance|shape|zero")]
        assert set(design.hyper_names + design.beta_names) == set(expected), path


def test_a_model_file_has_the_keys_of_a_model(pedigree, records, write):
    write(records.to_csv(index=False), "r.csv"), write(pedigree.to_csv(index=False), "p.csv")
    text = f'format_version = 1\nformula = "{FORMULA}"\ndata = "r.csv"\npedigree = "p.csv"\n'
    text += '[priors]\nsd = "exponential(1)"'
    expected = Model(FORMULA, records, pedigree=pedigree, priors={"sd": "exponential(1)"})
    assert Model.from_file(write(text, "model.toml")).fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('pedigre = "p.csv"', "Did you mean 'pedigree'"),
        ('family = "poison"', "Did you mean 'poisson'"),
        ('family = "binomial"\nlink = "probits"', "Did you mean 'probit'"),
        ('family = "threshold"', 'family = "binomial" and link = "probit"'),
        ('trials = "eggs"', "takes no `trials`"),
        ('sum_to_zero = "yes"', "true or false"),
        ("pedigree = 3", "must be a path"),
        ("priors = {sd = 1}", "must be text"),
        ("format_version = 2", "format_version 2"),
        ("family = gaussian", "not valid TOML"),
        ('pedigree = "r.csv"\ninverse = "r.csv"', "only one of pedigree and inverse"),
    ],
)
def test_faulty_model_files(records, write, line, message):
    write(records.to_csv(index=False), "r.csv")
    with pytest.raises(InputError, match=message):
        Model.from_file(write(f'formula = "mass ~ sex"\ndata = "r.csv"\n{line}', "model.toml"))
