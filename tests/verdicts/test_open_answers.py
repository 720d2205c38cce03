"""Open answers are checked by their defining property, and what follows is judged given the back end's choice."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

from tests.helpers import array, hlo
from tests.verdicts.judge import Judge, with_element

random = np.random.default_rng


def judge_of(function, *arguments):
    return Judge(jax.jit(function).lower(*arguments).as_text(), *arguments)


def matrix(*dims, element="f32"):
    parts = random(0).normal(size=(2, *dims))
    return array(parts[0] + 1j * parts[1] if element == "c64" else parts[0], element)


def rotation(size):
    return scipy.linalg.qr(random(1).normal(size=(size, size)))[0].astype(np.float32)


SORT = hlo(
    """k = s32[2,40] parameter(0) v = f32[2,40] parameter(1) i = s32[2,40] iota(), iota_dimension=1
    s = (s32[2,40], f32[2,40], s32[2,40]) sort(k, v, i), dimensions={1}, to_apply=less
    order = s32[2,40] get-tuple-element(s), index=2 first = s32[2,25] slice(order), slice={[0:2], [0:25]}
    values = f32[2,40] get-tuple-element(s), index=1 top = f32[2,25] slice(values), slice={[0:2], [0:25]}
    squares = f32[2,25] multiply(top, top) r = (s32[2,25], f32[2,25]) tuple(first, squares)""",
    """less { a = s32[] parameter(0) b = s32[] parameter(1) c = f32[] parameter(2) d = f32[] parameter(3)
    e = s32[] parameter(4) f = s32[] parameter(5) r = pred[] compare(a, b), direction=LT }""",
)


def test_what_follows_a_sort_must_follow_the_order_that_it_chose():
    keys, values = array(random(0).integers(3, size=(2, 40)), "s32"), matrix(2, 40)
    judge = Judge(SORT, keys, values)
    order = array(np.argsort(keys + random(1).random((2, 40)))[:, :25], "s32")
    squares = np.take_along_axis(values, order, 1) ** 2
    assert judge.passes((order, squares))
    assert not judge.passes((order, judge.reference[1]))
    twice = with_element(order, (0, 1), order[0, 0])
    assert not judge.passes((twice, np.take_along_axis(values, twice, 1) ** 2))


def test_the_winner_of_a_scatter_is_one_of_its_many_writers():
    at, updates = array(np.arange(900) % 3, "s32"), matrix(900)
    judge = judge_of(lambda at, updates: jnp.zeros(3).at[at].set(updates), at, updates)
    assert [judge.passes(updates[each]) for each in ([450, 7, 302], [450, 8, 302])] == [True, False]


@pytest.mark.parametrize("element", ["f32", "c64"])
def test_singular_vectors_turn_in_pairs(element):
    judge = judge_of(jnp.linalg.svd, matrix(2, 7, 4, element=element))
    u, values, vh = judge.reference
    phases = array([1, -1, -1, 1] if element == "f32" else [1j, -1, 0.6 + 0.8j, 1], element)
    turned = np.concatenate([u[..., :4] * phases, u[..., 4:] @ rotation(3)], -1)
    assert judge.passes((turned, values, vh * phases.conj()[:, None]))
    assert not judge.passes((turned, values, vh))
    assert not judge.passes((with_element(u, np.s_[1, :, 5], u[1, :, 6]), values, vh))


def test_a_rank_deficient_matrix_may_have_any_completion():
    a = matrix(8, 2) @ matrix(2, 5)
    judge = judge_of(lambda a: jnp.linalg.svd(a, full_matrices=False), a)
    u, values, vh = (each.astype(np.float32) for each in np.linalg.svd(a.astype(float)[::-1], full_matrices=False))
    assert judge.passes((u[::-1].copy(), values, vh))
    assert not judge.passes((u, values, vh))


def test_a_repeated_eigenvalue_may_have_any_orthonormal_basis():
    q = rotation(6)
    judge = judge_of(jnp.linalg.eigh, q * array([1, 2, 2, 2, 3, 5], "f32") @ q.T)
    values, vectors = judge.reference
    assert judge.passes((values, with_element(vectors, np.s_[:, 1:4], vectors[:, 1:4] @ rotation(3))))
    assert not judge.passes((values, with_element(vectors, np.s_[:, 0:3], vectors[:, 0:3] @ rotation(3))))
    assert not judge.passes((values, with_element(vectors, np.s_[:, 2], vectors[:, 1])))


def test_signs_are_recovered_from_a_projection():
    x = matrix(50, 6)
    judge = judge_of(lambda x: x @ jnp.linalg.eigh(x.T @ x)[1], x)
    assert judge.passes(judge.reference * array([1, -1, -1, 1, -1, 1], "f32"))
    assert not judge.passes(np.abs(judge.reference))


def test_eigenvalues_may_come_in_any_order_with_their_vectors():
    judge = judge_of(jnp.linalg.eig, matrix(5, 5, element="c64"))
    values, vectors = judge.reference
    order = [3, 0, 4, 1, 2]
    assert judge.passes((values[order], vectors[:, order] * np.complex64(1j)))
    assert not judge.passes((values[order], vectors))


def test_a_schur_form_may_have_its_blocks_in_any_order():
    a = matrix(7, 7)
    judge = judge_of(jax.scipy.linalg.schur, a)
    assert judge.passes(scipy.linalg.schur(a, sort="lhp")[:2])
    assert not judge.passes((a, np.eye(7, dtype=np.float32)))


@pytest.mark.parametrize("element", ["f32", "c64"])
def test_qr_may_have_other_signs(element):
    judge = judge_of(jnp.linalg.qr, matrix(7, 4, element=element))
    (q, r), signs = judge.reference, array([1, -1, -1, 1], "f32")
    assert judge.passes((q * signs, r * signs[:, None]))
    assert not judge.passes((q, r * signs[:, None]))


def drawing(distribution="uniform", rest="r = f32[3000] copy(d)"):
    return hlo(
        f"x = f32[3000] parameter(0) a = f32[] constant(0) b = f32[] constant(1) d = f32[3000] rng(a, b), distribution=rng_{distribution} {rest}"
    )


def uniform(seed=5):
    return array(random(seed).random(3000), "f32")


@pytest.mark.parametrize(
    ("distribution", "draws", "words"),
    [
        ("uniform", uniform(), None),
        ("uniform", uniform() ** 1.5, "do not follow their distribution"),
        ("uniform", np.sort(uniform()), "not independent"),
        ("uniform", with_element(uniform(), 9, 1.01), "not all from 0 up to 1"),
        ("normal", matrix(3000), None),
        ("normal", matrix(3000) * np.float32(1.5), "do not follow their distribution"),
    ],
)
def test_draws_must_follow_their_distribution(distribution, draws, words):
    judge = Judge(drawing(distribution))
    assert words in judge.reason(draws) if words else judge.passes(draws)


def test_what_follows_from_visible_draws_is_judged_sharply():
    judge = Judge(drawing(rest="s = f32[3000] multiply(d, x) r = (f32[3000], f32[3000]) tuple(d, s)"))
    [x] = judge.arguments[0]
    assert [judge.passes((uniform(), uniform() * x * np.float32(scale))) for scale in (1, 1.0001)] == [True, False]


def test_draws_that_are_cut_off_are_not_mistaken_for_the_draws_themselves():
    judge = Judge(
        drawing(rest="h = f32[] constant(0.5) hs = f32[3000] broadcast(h), dimensions={} r = f32[3000] maximum(d, hs)")
    )
    assert judge.passes(np.maximum(uniform(), np.float32(0.5)))


def test_dropout_must_keep_its_values_and_its_rate():
    judge = Judge(
        drawing(
            rest="""rate = f32[] constant(0.1) rates = f32[3000] broadcast(rate), dimensions={} keep = pred[3000] compare(d, rates), direction=GE
        zeros = f32[3000] broadcast(a), dimensions={} s = f32[3000] multiply(x, x) r = f32[3000] select(keep, s, zeros)"""
        )
    )
    squares = judge.arguments[0][0] ** 2
    results = [
        squares * (uniform() >= 0.1),
        squares * (uniform() >= 0.3),
        squares,
        squares * (uniform() >= 0.1) * np.float32(1.01),
    ]
    assert [judge.passes(each) for each in results] == [True, False, False, False]
