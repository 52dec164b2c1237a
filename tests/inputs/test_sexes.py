import pandas as pd
import pytest
from animalbayes.common.errors import InputError
from animalbayes.inputs.pedigree_reader import read_pedigree
from animalbayes.inputs.settings import Settings
from animalbayes.inputs.tables import read_table
from animalbayes.model.building.records import Records
from animalbayes.model.building.sexes import sexes
from animalbayes.model.formula.coding import Scope


def heterogametic(value, listed=None, recorded=None):
    """a and b are the sire and dam of c, d and e. Only c and d have records."""
    pedigree = pd.DataFrame({"id": list("abcde"), "sire": list("00aaa"), "dam": list("00bbb")})
    records = pd.DataFrame({"id": list("cd")})
    pedigree, records = (x.assign(Sex=list(sex)) if sex else x for x, sex in ((pedigree, listed), (records, recorded)))
    file = read_pedigree(pedigree, Settings())
    records = Records(Scope(read_table(records, "data"), {}), {"id": records.id.to_numpy(dtype=object)}, "id")
    return "".join(file.pedigree.labels[sexes(file, records, value)])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("M", "MFMFM"), "ace"),
        (("F", "MFMFM"), "bd"),
        (("2", "12121"), "bd"),
        (("1", "1.12."), "ac"),
        (("f", None, ["male", "Female"]), "bd"),
        (("M", "MF...", "FM"), "ad"),
        (("M", "MFMFU", "12"), "ac"),
        (("F", None, "MM"), "b"),
    ],
)
def test_sexes_come_from_the_pedigree_the_records_and_the_roles(arguments, expected):
    assert heterogametic(*arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None, "MFMFM"), "needs `heterogametic`"),
        (("ZW", "MFMFM"), "not one of the two sexes"),
        (("M", "FFMFM"), "sires with the dams' sex.*'a'"),
        (("M", "MFMFM", "MM"), "differs from the pedigree's.*'d'"),
        (("M", "MFM.M"), "lacks that of 'd'"),
        (("M", "MFMUF"), "lacks that of 'd'"),
        (("1", None, "12"), "No parent's sex tells"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        heterogametic(*arguments)
