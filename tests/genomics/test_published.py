"""Against other programs' answers on the heterogeneous-stock mice and the loblolly pine."""

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from scipy import stats

pytestmark = pytest.mark.filterwarnings("ignore:Caution")


@pytest.fixture(scope="module")
def mice(shared):
    folder = shared / "data" / "mice"
    return ab.Model("cd8 ~ animal(id)", folder / "phenotypes.csv", genotypes=folder / "mice.bed")


@pytest.fixture(scope="module")
def answers(shared):
    return lambda name, data="mice": pd.read_csv(shared / "data" / data / f"{name}.csv", index_col=0, dtype={"id": str})


def test_the_scan_matches_gemma(mice, answers):
    theirs = answers("gemma_lmm_cd8")
    ours = ab.scan(mice, loco=False).table.loc[theirs.index]
    assert len(ours) == 4484 and ours.p.idxmin() == "rs6249614"
    np.testing.assert_array_less(np.abs(ours.effect - theirs.beta), 0.1 * theirs.se)
    np.testing.assert_allclose(np.log10(ours.p), np.log10(theirs.p_wald), atol=0.1, rtol=0.02)


@pytest.mark.slow
def test_breeding_values_match_rrblup(mice, answers):
    known = {"variance[animal]": "fixed(0.49792)", "variance[residual]": "fixed(0.36216)"}
    theirs = answers("rrblup_cd8")
    ours = ab.fit(mice.replace(priors=known)).breeding_values().loc[theirs.index]
    np.testing.assert_allclose(ours["mean"], theirs.cd8, atol=0.001)


@pytest.mark.slow
def test_the_binary_scan_is_near_pql(mice, answers):
    ours = ab.scan(mice.replace(formula="cd8_high ~ animal(id)", family="binomial"), loco=False)
    theirs = answers("gaston_score_cd8_high")
    assert ours.top().index[0] == "rs13459151" and np.log(ours.table.p).corr(np.log(theirs.p)) > 0.98
    assert ours.inflation == pytest.approx(theirs.score.median() / stats.chi2.median(1), abs=0.1)


@pytest.mark.slow
def test_bslmm_matches_gemma(mice, answers):
    result = ab.bslmm(mice)
    assert not result.failures
    assert result.summary().loc["pve", "mean"] == pytest.approx(0.620, abs=0.01)
    windows = [result.markers.chromosome, result.markers.position // 10_000_000]
    ours, theirs = (table.inclusion.groupby(windows).sum() for table in (result.markers, answers("gemma_bslmm_cd8")))
    assert ours.corr(theirs) > 0.95


@pytest.mark.slow
def test_bslmm_predicts_over_the_folds(mice, answers):
    records, correlations = mice.records, []
    fold = answers("folds").fold[records.id].to_numpy()
    for left_out in range(1, 6):
        values = ab.bslmm(mice.replace(data=records[fold != left_out])).breeding_values()["mean"]
        correlations.append(np.corrcoef(values[records.id[fold == left_out]], records.cd8[fold == left_out])[0, 1])
    print(np.mean(correlations))
    assert np.mean(correlations) >= 0.71


@pytest.mark.slow
def test_single_step_matches_the_pine(shared, answers):
    folder = shared / "data" / "pine"
    keys = {"pedigree": folder / "pedigree.csv", "genotypes": folder / "pine.bed"}
    ours = ab.fit(ab.Model("dbh ~ animal(id)", folder / "phenotypes.csv", **keys)).breeding_values()["mean"]
    theirs = answers("single_step", "pine").ebv
    print(ours[theirs.index].corr(theirs))
    assert len(ours) == 2034 and ours[theirs.index].corr(theirs) >= 0.999
