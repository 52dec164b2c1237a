import animalbayes as ab
import numpy as np
import pandas as pd
import pytest

KNOWN = {"variance[animal]": "fixed(1.5)", "variance[residual]": "fixed(0.8)", "beta": "normal(0, 10)"}


def ridge(herd, records, rows):
    """The posterior of the markers' effects when they are fitted themselves, and no breeding values are."""
    centred, total = herd.centred(herd.dosages[rows])
    matrix = np.column_stack([np.ones(len(centred)), centred])
    covariance = np.linalg.inv(matrix.T @ matrix / 0.8 + np.diag([1 / 100, *[total / 1.5] * centred.shape[1]]))
    return (covariance @ matrix.T @ records.y[rows] / 0.8)[1:], covariance[1:, 1:]


def test_marker_effects_and_new_animals_are_those_of_ridge_regression(herd, records):
    old, new = slice(120), slice(120, None)
    fit = ab.fit(ab.Model("y ~ animal(id)", records[old], genotypes=herd.bed(rows=old), priors=KNOWN))
    (mean, covariance), effects = ridge(herd, records, old), fit.marker_effects(draws=4000)
    assert list(effects.index) == herd.names and set(effects.allele) == {"A"}
    np.testing.assert_allclose(effects.effect, mean, atol=1e-5)
    np.testing.assert_allclose(effects.sd, np.sqrt(covariance.diagonal()), rtol=0.02)
    centred = herd.dosages[new] - herd.dosages[old].mean(axis=0)
    predicted = fit.predict_genotyped(herd.frame(new)).loc[herd.ids[new]]
    np.testing.assert_allclose(predicted["mean"], centred @ mean, atol=1e-4)
    np.testing.assert_allclose(predicted.sd, np.sqrt((centred @ covariance @ centred.T).diagonal()), rtol=0.05)

    order, is_turned = np.random.default_rng(0).permutation(300), np.arange(300) % 2 == 0
    dosages = np.where(is_turned, 2 - herd.dosages[:, order], herd.dosages[:, order])
    alleles = {"allele_1": np.where(is_turned, "G", "A"), "allele_2": np.where(is_turned, "A", "G")}
    other = herd.bed("new", new, dosages, sid=np.array(herd.names)[order], **alleles)
    pd.testing.assert_frame_equal(fit.predict_genotyped(other).loc[predicted.index], predicted)
    sparser = fit.predict_genotyped(herd.frame(new).iloc[:, :201])
    assert sparser.reliability.mean() < predicted.reliability.mean() and sparser.called.max() < 0.7
    with pytest.raises(ab.InputError, match="other alleles"):
        fit.predict_genotyped(herd.bed("new", new, allele_1=["T"] * 300))
    with pytest.raises(ab.InputError, match="lacks most of the model's markers"):
        fit.predict_genotyped(herd.frame(new).iloc[:, :100])


def test_a_single_step_fit_predicts_its_own_genotyped_animals_as_it_fitted_them(herd, records):
    frame = herd.frame(np.arange(60, 150))
    fit = ab.fit(ab.Model("y ~ age + animal(id)", records, pedigree=herd.pedigree, genotypes=frame))
    predicted = fit.predict_genotyped(frame)
    fitted = fit.breeding_values().loc[predicted.index]
    np.testing.assert_allclose(predicted["mean"], fitted["mean"], atol=1e-5)
    np.testing.assert_allclose(predicted.sd, fitted.sd, rtol=0.1)
    from_markers = herd.centred(herd.dosages[60:])[0] @ fit.marker_effects().effect.to_numpy()
    assert 0.9 < np.polyfit(fitted["mean"][frame.id], from_markers, 1)[0] < 1


def test_a_marker_goes_into_a_formula_by_name_and_a_saved_fit_keeps_no_other(herd, records, tmp_path):
    bed = herd.bed()
    model = ab.Model("y ~ age + animal(id)", records[10:], genotypes=bed).replace(formula="y ~ m40 + animal(id)")
    by_hand = model.replace(data=records[10:].assign(m40=herd.dosages[10:, 40]))
    np.testing.assert_array_equal(model.design.fixed.matrix.toarray(), by_hand.design.fixed.matrix.toarray())
    fit = ab.fit(model)
    fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(ab.load(tmp_path / "fit").marker_effects(), fit.marker_effects())
    moved = herd.bed("moved")
    bed.unlink()
    loaded = ab.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.predict(records[["id"]][:10]), fit.predict(records[["id"]][:10]))
    with pytest.raises(ab.InputError, match="no longer there"):
        loaded.marker_effects()
    with pytest.raises(ab.InputError, match="is not as the genotypes were"):
        loaded.marker_effects(genotypes=herd.bed("other", dosages=2 - herd.dosages))
    assert loaded.marker_effects(genotypes=moved).effect.std() > 0


def test_an_animal_without_genotypes_has_the_dosage_expected_from_its_relatives(herd, records):
    rows, a = np.arange(75), herd.a()
    model = ab.Model("y ~ m40 + animal(id)", records, pedigree=herd.pedigree, genotypes=herd.frame(rows))
    known = herd.dosages[rows, 40]
    expected = known.mean() + a[:, rows] @ np.linalg.solve(a[:75, :75], known - known.mean())
    np.testing.assert_allclose(model.design.fixed.matrix.toarray()[:, 1], expected, atol=1e-9)
