"""What is open in the results of each LAPACK call, and how a run that is choosing settles it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xla_runner.interpreter.choices import Choice
from xla_runner.interpreter.ops import nearest_factors
from xla_runner.interpreter.ops.linalg import adjoint

OPEN_FACTORS = "the signs, order or basis of a factorisation's vectors"


class Member:
    """One matrix of a batch. `results` are views, to be changed in place."""

    def __init__(self, choice: Choice, matrix: Any, results: Sequence[Any], index: tuple[int, ...], eps: float) -> None:
        self.choice, self.matrix, self.eps = choice, matrix[index], eps
        self.results = [each[index] for each in results]
        self._guides = [choice.guide(position, each) for position, each in enumerate(results)]
        self._index = index

    def known(self, position: int) -> Any:
        guide = self._guides[position]
        return guide.known[self._index] if guide else np.zeros(self.results[position].shape, bool)

    def wanted(self, position: int) -> Any:
        """The back end's result, with zeros where it is unknown."""
        guide, own = self._guides[position], self.results[position]
        values = guide.values[self._index].astype(np.promote_types(own.dtype, np.float64)) if guide else own
        return np.where(self.known(position) & np.isfinite(values), values, 0)

    def wanted_vectors(self, position: int, guided: bool = False) -> Any:
        """With a seed, random vectors stand in for a guide that is missing."""
        if guided or self.known(position).any() or self.choice.seed is None:
            return self.wanted(position)
        own = self.results[position]
        parts = self.choice.generator(self.choice.seed + hash(self._index) % (1 << 32)).normal(size=(2, *own.shape))
        return parts[0] + 1j * parts[1] if own.dtype.kind == "c" else parts[0]


class Openness(NamedTuple):
    # The results that are open, and the one whose columns have free signs.
    positions: Sequence[int]
    signed: int | None
    settle: Callable[[Member], None]


# From a call's attributes, and whether its matrix is complex. None where it computes nothing open.
Freedom: TypeAlias = Callable[[Mapping[str, Any], bool], Openness | None]


def chosen(
    freedom: Freedom, attributes: Mapping[str, Any], choice: Choice, matrices: Any, results: list[Any], eps: float
) -> list[Any]:
    openness = freedom(attributes, matrices.dtype.kind == "c")
    if openness is None or not matrices.size:
        return results
    for index in np.ndindex(matrices.shape[:-2]):
        member = Member(choice, matrices, results, index, eps)
        if all(np.isfinite(each).all() for each in (member.matrix, *member.results)):
            openness.settle(member)
    return choice.made(OPEN_FACTORS, results, openness.positions, openness.signed)


def of_eigh(attributes: Mapping[str, Any], _: bool) -> Openness | None:
    def settle(member: Member) -> None:
        vectors, values, _ = member.results
        vectors[...] = nearest_factors.eigenvectors(vectors, values, member.wanted_vectors(0), member.eps)

    return Openness([0], 0, settle) if chr(attributes["mode"]) == "V" else None


def of_svd(attributes: Mapping[str, Any], _: bool) -> Openness | None:
    def settle(member: Member) -> None:
        _, values, u, vh, _ = member.results
        guided = bool(member.known(2).any() or member.known(3).any())
        wanted_u, wanted_vh = (member.wanted_vectors(position, guided) for position in (2, 3))
        u[...], v = nearest_factors.singular_vectors(u, values, adjoint(vh), wanted_u, adjoint(wanted_vh), member.eps)
        vh[...] = adjoint(v)

    return Openness([2, 3], 2, settle) if chr(attributes["mode"]) != "N" else None


def _joined(parts: Sequence[Any]) -> Any:
    """A real matrix's eigenvalues come as two results."""
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]


def _split(values: Any, parts: Sequence[Any]) -> None:
    for part, content in zip(parts, [values] if len(parts) == 1 else [values.real, values.imag], strict=True):
        part[...] = content


def of_eig(attributes: Mapping[str, Any], is_complex: bool) -> Openness:
    value_positions = range(1 if is_complex else 2)
    sides = ("compute_left", "compute_right")
    vector_positions = [len(value_positions) + at for at, side in enumerate(sides) if chr(attributes[side]) == "V"]

    def settle(member: Member) -> None:
        parts = [member.results[position] for position in value_positions]
        values, order = _joined(parts).copy(), slice(None)
        shown = [member.known(position).all() for position in value_positions]
        if any(shown):
            ours = _joined([part * is_shown for part, is_shown in zip(parts, shown, strict=True)])
            order = nearest_factors.matching(ours, _joined([member.wanted(position) for position in value_positions]))
        _split(values[order], parts)
        for position in vector_positions:
            vectors, wanted = member.results[position], member.wanted_vectors(position)
            vectors[...] = nearest_factors.general_eigenvectors(vectors[:, order], _joined(parts), wanted, member.eps)

    return Openness([*value_positions, *vector_positions], vector_positions[-1] if vector_positions else None, settle)


def of_schur(attributes: Mapping[str, Any], is_complex: bool) -> Openness:
    has_vectors = chr(attributes["mode"]) == "V"

    def settle(member: Member) -> None:
        form, vectors, *parts = member.results[: 3 if is_complex else 4]
        wanted_form = member.wanted(0) if member.known(0).all() else None
        if not has_vectors or not member.known(1).all():
            if wanted_form is not None and nearest_factors.is_schur_form(wanted_form):
                _settle_form_alone(member, wanted_form)
            return
        factors = nearest_factors.schur(member.matrix, member.wanted(1), wanted_form, member.eps)
        if factors is None:
            member.choice.object("its factors are no Schur decomposition")
            return
        form[...], vectors[...] = factors
        structure = np.abs(form) > np.sqrt(member.eps) * np.abs(form).max() if wanted_form is None else wanted_form
        _split(nearest_factors.schur_eigenvalues(form, structure), parts)

    return Openness([0, 1] if has_vectors else [0], 1 if has_vectors else None, settle)


def _settle_form_alone(member: Member, wanted: Any) -> None:
    """Without the vectors, all that can be said of a Schur form is that it has the right eigenvalues and norm."""
    form = member.results[0]
    own, theirs = (nearest_factors.schur_eigenvalues(each, each) for each in (form, wanted))
    size = np.linalg.norm(form)
    gaps = np.append(own[nearest_factors.matching(own, theirs)] - theirs, size - np.linalg.norm(wanted))
    if np.abs(gaps).max() <= np.sqrt(member.eps) * size:
        member.choice.doubt("a Schur form has the right eigenvalues, but its vectors are not among the outputs")


def of_qr(_: Mapping[str, Any], __: bool) -> Openness:
    def settle(member: Member) -> None:
        packed, scales = member.results
        own, wanted = (np.diagonal(each).real for each in (packed, member.wanted(0)))
        signs = np.copysign(1, np.where(wanted == 0, own, wanted))
        if (signs * own < 0).any():
            packed[...], scales[...] = nearest_factors.householder(member.matrix, signs)

    return Openness([0], None, settle)
