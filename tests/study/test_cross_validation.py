import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from animalbayes.study.model_choice.cross_validation import cross_validate

SIZE = 400
PEDIGREE = ab.livestock_pedigree(SIZE, generations=4, sires=8)
KNOWN = {"variance[animal]": "fixed(1)", "variance[residual]": "fixed(1)", "beta": "flat"}


@pytest.fixture(scope="module")
def herd():
    """Records with their true breeding values, and the dense relationship matrix."""
    relationship, rng = np.zeros((SIZE + 1,) * 2), np.random.default_rng(2)
    for animal, sire, dam in PEDIGREE[["id", "sire", "dam"]].fillna(0).to_numpy(int):
        relationship[animal, :animal] = relationship[:animal, animal] = relationship[[sire, dam], :animal].mean(axis=0)
        relationship[animal, animal] = 1 + relationship[sire, dam] / 2
    relationship = relationship[1:, 1:]
    true = np.linalg.cholesky(relationship) @ rng.normal(size=SIZE)
    noise = rng.normal(size=(2, SIZE))
    return PEDIGREE.assign(true=true, y=20 + true + noise[0], z=true + 0.3 * noise[1]), relationship


def blup(y, relationship, used):
    precision = np.linalg.inv(relationship[np.ix_(used, used)] + np.eye(used.sum()))
    return relationship[:, used] @ precision @ (y[used] - precision.sum(axis=0) @ y[used] / precision.sum())


@pytest.mark.parametrize("engine", ["laplace", "reml"])
def test_the_youngest_get_the_statistics_of_dense_algebra(herd, engine, tmp_path):
    records, relationship = herd
    model = ab.Model("y ~ animal(id)", records, pedigree=PEDIGREE, priors=KNOWN)
    result = cross_validate(model, youngest=0.2, by="cohort", engine=engine)
    young, y = (records["cohort"] == 4).to_numpy(), records["y"].to_numpy()
    partial, whole = (blup(y, relationship, used)[young] for used in (~young, young | ~young))
    assert result.animals["partial"].to_numpy() == pytest.approx(partial, abs=1e-4)
    projection = np.linalg.inv(relationship + np.eye(SIZE))
    projection -= np.outer(projection.sum(axis=0), projection.sum(axis=0)) / projection.sum()
    errors = (relationship - relationship @ projection @ relationship)[np.ix_(young, young)]
    variance = whole.var(ddof=1) + (errors.diagonal().mean() - errors.mean()) * 100 / 99
    row = result.table.loc[("y", 1)]
    assert row["bias"] == pytest.approx(np.mean(partial - whole), abs=1e-4)
    assert row["dispersion"] == pytest.approx(np.polyfit(partial, whole, 1)[0], abs=1e-3)
    assert row["accuracy"] == pytest.approx(
        np.cov(partial, whole)[0, 1] / partial.std(ddof=1) / variance**0.5, rel=0.02
    )
    assert row["predictive_ability"] == pytest.approx(np.corrcoef(partial, y[young])[0, 1], abs=1e-3)
    result.save(tmp_path)
    assert len(pd.read_csv(tmp_path / "validation_animals.csv")) == 100


def test_folds_cover_every_animal_once_and_find_the_true_accuracy(herd):
    records = herd[0]
    result = cross_validate(ab.Model("y ~ sex + animal(id)", records, pedigree=PEDIGREE), folds=3)
    animals = result.animals.join(records.set_index(records["id"].astype(str))["true"])
    assert len(animals) == SIZE and animals.index.is_unique and set(animals["fold"]) == {1, 2, 3}
    assert result.summary().loc["y", "accuracy"] == pytest.approx(animals["partial"].corr(animals["true"]), abs=0.08)


@pytest.mark.parametrize("engine", ["laplace", "reml"])
def test_a_cohort_that_is_a_fixed_level_can_be_held_out(herd, engine):
    model = ab.Model("y ~ C(cohort) + animal(id)", herd[0], pedigree=PEDIGREE, priors=KNOWN)
    older = ab.fit(model.replace(data=herd[0].query("cohort < 4"))).breeding_values()["mean"]
    animals = cross_validate(model, youngest=0.25, engine=engine).animals
    assert animals["partial"].to_numpy() == pytest.approx(older[animals.index].to_numpy(), abs=1e-3)


def test_an_animals_other_trait_helps_only_if_it_is_kept(herd):
    priors = {"covariance[animal]": [[1, 0.95], [0.95, 1]], "covariance[residual]": [[1, 0], [0, 0.09]]}
    fit = ab.fit(ab.Model("mvbind(y, z) ~ animal(id)", herd[0], pedigree=PEDIGREE, priors=priors))
    alone, both = (cross_validate(fit, youngest=0.25, traits=traits).summary() for traits in ("y", None))
    assert alone.loc["y", "accuracy"] > 0.85 > 0.75 > both.loc["y", "accuracy"] and list(both.index) == ["y", "z"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"folds": 5, "youngest": 0.2}, "not both"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 300}, "A fold has 1 animals"),
        ({"by": "cohort"}, "5 folds need as many"),
        ({"youngest": 0.2, "by": "sex"}, "numbers or dates"),
        ({"youngest": 0.2, "by": "cohrt"}, "Did you mean 'cohort'"),
        ({"traits": "w"}, "'w'"),
    ],
)
def test_bad_requests_are_refused(herd, keys, message):
    with pytest.raises(ab.InputError, match=message):
        cross_validate(ab.Model("y ~ animal(id)", herd[0], pedigree=PEDIGREE), **keys)
