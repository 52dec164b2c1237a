import numpy as np
import pandas as pd
import pytest
from animalbayes.common.errors import InputError
from animalbayes.inputs.tree_reader import read_tree
from animalbayes.model.building.model import Model
from numpy.testing import assert_allclose


@pytest.fixture
def among_tips(write, dense):
    def read(text):
        matrix = dense(read_tree(write(text, "tree.nwk")).structure)
        tips = [label for label in matrix.index if not label.startswith(" ")]
        assert list(matrix.index[-len(tips) :]) == tips
        return matrix.loc[tips, tips]

    return read


def test_a_random_tree_gives_the_shared_paths(among_tips):
    """With polytomies, branches of length zero, unequal depths, and a branch above the root that counts for nothing."""
    rng, size = np.random.default_rng(0), 40
    clades, shared = [(f"t{k:02}", [k]) for k in range(size)], np.zeros((size, size))
    while len(clades) > 1:
        joined = [clades.pop(rng.integers(len(clades))) for _ in range(min(rng.integers(2, 5), len(clades)))]
        lengths = [rng.exponential() * (len(tips) == 1 or rng.random() > 0.3) for _, tips in joined]
        for (_, tips), length in zip(joined, lengths, strict=True):
            shared[np.ix_(tips, tips)] += length
        text = ",".join(f"{text}:{length}" for (text, _), length in zip(joined, lengths, strict=True))
        clades.append((f"({text})95", [tip for _, tips in joined for tip in tips]))
    assert_allclose(among_tips(clades[0][0] + ":7;"), shared / np.diag(shared).mean(), atol=1e-10)


def test_quotes_comments_and_twin_tips(among_tips):
    matrix = among_tips("[&R] (('Anas (sp.), 1':0,'O''Hara':0)[&rate=1]:2,\r\n  Pica_pica : 2e0)\n")
    assert list(matrix.index) == ["O'Hara", "Pica_pica", "Anas (sp.), 1"]
    assert_allclose(matrix, [[1, 0, 1], [0, 1, 0], [1, 0, 1]], atol=2e-6)


def test_a_deep_ladder(write):
    size = 3000
    text = "(" * (size - 1) + "t0:1" + "".join(f",t{k}:{k}):1" for k in range(1, size)) + ";"
    structure = read_tree(write(text)).structure
    assert structure.size == 2 * size - 2 and structure.precision.nnz < 3 * structure.size
    column = pd.Series(structure.multiply(structure.labels == "t0"), structure.labels)
    assert_allclose(column[["t0", "t1", "t2000"]], (size - 1 - np.array([0, 1, 2000])) / (size - 1), atol=1e-6)


@pytest.mark.parametrize("names", [["A a", "B b", "C c"], ["A_a", "B_b", "C_c"], ["A a", "B_b", "C c"]])
def test_spaces_and_underscores_are_alike(write, names):
    tree = write("((A_a:1,'B b':1):1,('C_c':1,D_d:1):1);")
    model = Model("y ~ animal(species)", pd.DataFrame({"species": names, "y": [1.0, 3, 2]}), tree=tree)
    term = model.design.terms[0]
    assert list(term.structure.labels[term.level[:, 0]]) == [name.replace("_", names[0][1]) for name in names]
    with pytest.raises(InputError, match="the tree lacks 'E e', 'c c'. Did you mean 'C c' for 'c c'"):
        model.replace(data=pd.DataFrame({"species": ["A a", "E e", "c c"], "y": [1.0, 3, 2]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not in Newick form"),
        ("#NEXUS\nbegin trees;", "not in Newick form"),
        ("((a:1,b:1):1,c:2;", "not a Newick tree"),
        ("(Pica pica:1,b:1);", "single quotes"),
        ("(a:1,b:x);", "not a Newick tree"),
        ("(a:1,b:1);(a:2,b:2);", "2 trees"),
        ("((a,b),c);", "4 branches have no length"),
        ("(a:1,b:-1);", "negative one, those of 'b'"),
        ("(a:0,b:0);", "only branches of length 0"),
        ("(a_b:1,'a b':1);", "more than one tip called 'a b'"),
        ("(a:1,:1);", "each with its species' name"),
        ("a;", "two or more tips"),
    ],
)
def test_faulty_trees(write, text, message):
    with pytest.raises(InputError, match=message):
        read_tree(write(text))
