"""Every fit and score of one recording, each as a cached call in a worker."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from eegbench.core.records import Array, Recording, Unmixing
from eegbench.core.registry import decomposition_measures, decompositions
from eegbench.core.seeds import derive_seed
from eegbench.engine.run import Run
from eegbench.experiments.calls import Function, attempt, in_order
from eegbench.experiments.config import Chosen, choose_methods, named
from eegbench.experiments.provenance import Failure, Provenance
from eegbench.experiments.rank_ica import fitting, rounds, scoring
from eegbench.experiments.rank_ica.config import SPHERING, RankConfig
from eegbench.experiments.rank_ica.datasets import IcaInput, filters_of
from eegbench.experiments.rank_ica.fitting import Plants, RankReduction, decompose
from eegbench.ica.measures.described import Described
from eegbench.ica.measures.dipolarity import NEAR_DIPOLAR
from eegbench.simulation import planting

Values = dict[str, Any]
Tasks = Mapping[str, Callable[[], Any]]

# Half of a shorter recording is too little to fit anything on.
_FEWEST_SAMPLES_PER_DIMENSION = 20
# Planting takes no more of a recording than the larger of these, which bounds its cost.
_PLANTED_SAMPLES, _PLANTED_SAMPLES_PER_WEIGHT = 2**18, 40
# Early rounds may take a quarter of that. Less would favour the methods that need few samples.
_MOST_HALVINGS = 2
# Their rotations' work grows with about the sixth power of the rank.
_JADE, _MOST_JADE_DIMENSIONS = ("jade", "shibbs"), 100
# On a single recording, only so many of the best are measured.
_MOST_MEASURED, _MOST_MEASURED_IF_LONG = 8, 3
_COPIES_OF_THE_DATA = 3
_BYTES_IN_COPIES = 2**30
# The seconds of a fit, for each 1e9 of rank² × samples.
FIT_SECONDS = dict.fromkeys(("infomax", "picard", "picard-o", "amica", "erica", "eea", "jade"), 10)
FIT_SECONDS |= dict.fromkeys(("extended-infomax", "icaml", "pearson"), 25)
_QUICK_FIT_SECONDS = 2


@dataclass(frozen=True, eq=False)
class IcaContext:
    """One data set, and the run in which it is worked on.

    screened: the labels that get less work if they trail.
    alone: it is a lab's recording, and the run has no other.
    unseen_bound: the channels' entropy bound on the half that is held out.
    """

    run: Run
    config: RankConfig
    dataset: IcaInput
    provenance: Provenance
    screened: Collection[str]
    alone: bool
    unseen_bound: float | None = None

    @property
    def recording(self) -> Described:
        return self.dataset.recording

    @property
    def holds_out(self) -> bool:
        rank, n_times = self.recording.data.shape
        return self.config.held_out and n_times >= _FEWEST_SAMPLES_PER_DIMENSION * rank

    @property
    def halves_the_field(self) -> bool:
        """A method that trails on one recording may still be a group's best."""
        return self.alone and bool(self.screened)

    @property
    def at_once(self) -> int | None:
        """Each fit makes its own copy of the data. Unless `jobs` asks for more, bound their sum."""
        whole = self.dataset.prepared
        room = max(1, _BYTES_IN_COPIES // whole.data.nbytes) if whole else self.run.size
        unbounded = self.config.jobs or self.config.scheduler or room >= self.run.size
        return None if unbounded else room

    def __call__(self, what: str, function: Function, /, **arguments: Any) -> Values:
        """Return a call's values, or its `status` and `message` if it gave none."""
        if "recording" in arguments:
            arguments["memory_bytes"] = _COPIES_OF_THE_DATA * self.recording.data.nbytes
        label = f"{self.dataset.name}: {what}"
        outcome = attempt(self.run, self.provenance.failures, label, function, **arguments)
        if outcome.status != "ok":
            return {"status": outcome.status, "message": outcome.message}
        return dict(outcome.values)

    def with_recording(self, **changes: Any) -> "IcaContext":
        dataset = replace(self.dataset, recording=replace(self.recording, **changes))
        return replace(self, dataset=dataset)


def fit_seconds(chosen: Chosen) -> float:
    return FIT_SECONDS.get(chosen.method.name, _QUICK_FIT_SECONDS)


def judge(context: IcaContext, methods: Sequence[Chosen]) -> dict[str, list[Values]]:
    """By label, the values of each repeat. What belongs to a whole entry is with the first."""
    given = context.dataset.given
    ours = {chosen.label: chosen for chosen in methods if chosen.label not in given}
    fits = {it: partial(_fit, context, ours[it], 0) for it in ours if it not in context.screened}
    first = _by_label(context, fits, "Fitting")
    if (rank := len(context.recording.data)) > _MOST_JADE_DIMENSIONS:
        why = f"At rank {rank}, each fit takes minutes. Name it with --method to run it."
        first |= {
            it: {"status": "skipped", "message": why} for it in _JADE if it in context.screened
        }
    # The slowest go first, so that no worker is left with one of them at the end.
    later = sorted((it for it in ours if it not in first), key=lambda it: -fit_seconds(ours[it]))
    working = [it for it in first if "matrix" in first[it]]
    working.sort(key=lambda label: -first[label]["seconds"])
    tasks: Tasks = {
        "": partial(_planting_rounds, context, [ours[label] for label in working + later]),
        **{it: partial(_judge_method, context, ours[it], first[it]) for it in working},
        **{label: partial(_judge_matrix, context, label) for label in given},
    }
    judged = _by_label(context, tasks, "Scoring")
    planted = judged.pop("")
    for label in planted.keys() & working:
        judged[label][0] |= planted[label]
    scores = {it: own["planted"] for it, own in planted.items() if "planted" in own}
    rivals = [scores[it] for it in scores if not ours[it].method.control]
    screen = partial(_judge_screened, context, planted, rivals)
    judged |= _by_label(context, {it: partial(screen, ours[it]) for it in later}, "Fitting")
    return {label: judged.get(label) or [first[label]] for label in {**ours, **given}}


def planted_samples(recording: Recording, methods: Sequence[Chosen], halvings: int = 0) -> int:
    """How much of a recording planting takes: all of it, if the length is itself under test."""
    rank, n_times = recording.data.shape
    if any("minutes" in chosen.preparation for chosen in methods):
        return int(n_times)
    most = max(_PLANTED_SAMPLES, _PLANTED_SAMPLES_PER_WEIGHT * rank**2)
    return int(min(n_times, most >> min(halvings, _MOST_HALVINGS)))


def _judge_screened(
    context: IcaContext, planted: Mapping[str, Values], rivals: Sequence[float], chosen: Chosen
) -> list[Values]:
    """Leave out what cannot change the recommendation, given the `rivals`' planted scores."""
    own, config, best = planted.get(chosen.label, {}), context.config, max(rivals, default=0)
    score, floor = own.get("planted", best), planted.get(SPHERING, {})
    trails, ahead = score < best - planting.MARGIN, sum(it > score for it in rivals)
    long = planted_samples(context.recording, [chosen]) < context.recording.data.shape[1]
    most = _MOST_MEASURED_IF_LONG if long else _MOST_MEASURED
    hopeless = ahead >= most or (trails and (long or score <= floor.get("planted", 0)))
    if context.alone and hopeless and not (config.export or config.remove):
        return [own | {"status": "ok", "message": "Screened: fitted to planted data only."}]
    if "status" in (fitted := _fit(context, chosen, 0)):
        return [fitted]
    if context.alone:
        dropped = own.get("rounds", 0) < floor.get("rounds", 0)
        spared = ahead > 0 and (trails or dropped or long)
    else:
        spared = trails and fitted["stochastic"]
    if spared:
        fitted["message"] = "Screened: one seed" + ", and no held-out fit" * context.alone + "."
        less = {"repeats": 1, "held_out": config.held_out and not context.alone}
        context = replace(context, config=config.model_copy(update=less))
    first, *others = _judge_method(context, chosen, fitted)
    return [first | own, *others]


def _judge_method(context: IcaContext, chosen: Chosen, fitted: Values) -> list[Values]:
    stochastic = fitted["stochastic"]
    if not stochastic and not chosen.method.built_in:
        # It may have a generator that we cannot see, so only a second fit tells.
        stochastic = None
        if context.config.repeats > 1:
            again = _fit(context, chosen, 1).get("matrix", np.nan)
            stochastic = np.linalg.norm(again - fitted["matrix"]) != 0

    def judge_one(which: int | str) -> Values:
        own = _fit(context, chosen, which) if which else fitted
        if isinstance(which, int):
            return _scored_fit(context, chosen, which, own)
        if "matrix" in own:
            what, bound = _what(chosen, "held out, scores"), context.unseen_bound
            arguments = {"matrix": own["matrix"], "recording": context.recording}
            own = context(what, scoring.score_held_out, unseen_bound=bound, **arguments)
        return _from("Held-out fit", own)

    holds_out = context.holds_out and len(fitted["matrix"]) == len(context.recording.data)
    fits = [*range(context.config.repeats if stochastic else 1), *["held out"] * holds_out]
    repeats = in_order(context.run, judge_one, fits, at_once=context.at_once and 1)
    whole = repeats[0]
    whole |= repeats.pop() if holds_out else {}
    if len(matrices := [own["matrix"] for own in repeats if "maps" in own]) > 1:
        arguments = {"matrices": matrices, "covariance": context.recording.covariance}
        whole |= context(_what(chosen, "seeds"), scoring.agreement, **arguments)
    elif stochastic is not None and not stochastic:
        whole["seed_agreement"] = 1.0
    return repeats


def _planting_rounds(context: IcaContext, methods: Sequence[Chosen]) -> dict[str, Values]:
    """Rounds of planting, in each of which the methods that are still in it fit the same data."""
    controls = [chosen.label for chosen in methods if chosen.method.control]
    if len(controls) == len(methods) or not context.config.rounds:
        return {}
    whole, n_rounds = context, context.config.rounds
    halvings = range(n_rounds)[::-1] if whole.halves_the_field else [0] * n_rounds
    lengths = [planted_samples(whole.recording, methods, it) for it in halvings]
    context = _shortened(whole, lengths[0])
    plain = choose_methods(named(planting.DONORS), decompositions)
    fits = {it.label: partial(_fit, context, it, 0, deadline=False) for it in plain}
    donors = [own["matrix"] for own in _by_label(context, fits).values() if "matrix" in own]
    shares: dict[str, list[Array]] = defaultdict(list)
    lost: dict[str, Values] = {}
    for number, length in enumerate(lengths if donors else (), start=1):
        what = f"round {number}"
        if length > context.recording.data.shape[1]:
            context = _shortened(whole, length)
        seed, steps = derive_seed(context.config.seed, what), context.config.common_steps
        arguments = {"recording": context.recording, "donors": donors, "steps": steps, "seed": seed}
        if "status" in (plants := context(what, rounds.plant, **arguments)):
            break
        fits = {it.label: partial(_fit, context, it, what, plants) for it in methods}
        fitted = dict(sorted(_by_label(context, fits, f"Planting, {what}").items()))
        lost |= {it: _from("Planted fit", own) for it, own in fitted.items() if "status" in own}
        matrices = {label: own["matrix"] for label, own in fitted.items() if label not in lost}
        truth = {key: plants[key] for key in ("covariance", "with_plants", "maps")}
        truth["basis"] = context.recording.basis
        scores = context(f"{what}, scores", rounds.recover, matrices=[*matrices.values()], **truth)
        if "status" in scores:
            break
        for label, own in zip(matrices, scores["found"], strict=True):
            shares[label].append(own)
        staying = planting.contenders({it: np.array(shares[it]) for it in matrices}, controls)
        if whole.halves_the_field:
            field = {it: np.array(shares[it]).mean() for it in staying if it in whole.screened}
            staying -= planting.lesser(field, len(whole.screened) >> number)
        methods = [chosen for chosen in methods if chosen.label in staying]
        # The slowest go first, as in `judge`.
        methods.sort(key=lambda chosen: -fitted[chosen.label]["seconds"])
    found = {label: np.array(own) for label, own in shares.items() if label not in lost}
    return lost | {
        label: {"planted": mean, "rounds": len(found[label]), "plants_found": found[label]}
        for label, mean in planting.mean_shares(found).items()
    }


def _shortened(context: IcaContext, n_samples: int) -> IcaContext:
    """The data set with only so many samples, from all over it."""
    if n_samples == context.recording.data.shape[1]:
        return context
    pieces = fitting.spread(context.recording.segments, n_samples)
    versions: dict[Any, Recording] = {None: context.recording.bare, **context.dataset.refiltered}
    parts = {
        steps: context("excerpt", rounds.excerpt, recording=whole, pieces=pieces)
        for steps, whole in versions.items()
    }
    if any("status" in part for part in parts.values()):
        return context
    context = context.with_recording(**parts[None])
    refiltered = {it: replace(context.recording.bare, data=parts[it]["data"]) for it in parts if it}
    return replace(context, dataset=replace(context.dataset, refiltered=refiltered))


def _fit(
    context: IcaContext,
    chosen: Chosen,
    which: int | str,
    planted: Values | None = None,
    deadline: bool = True,
) -> Values:
    """One fit, on the data as its own pipeline prepares them.

    which: the number of a repeat, "held out", or the name of the round that has been `planted`.
    """
    dataset, steps = context.dataset, filters_of(chosen, context.config)
    recording = dataset.refiltered.get(steps) or context.recording.bare
    pieces = fitting.half(recording.segments, 0) if which == "held out" else None
    if minutes := chosen.preparation.get("minutes"):
        n_samples = max(2, round(60 * minutes * recording.sfreq / (1 if pieces is None else 2)))
        pieces = fitting.first(recording.segments if pieces is None else pieces, n_samples)
    plants = reduction = None
    if planted:
        if steps in dataset.refiltered:
            clock = {"segments": recording.segments, "sfreq": recording.sfreq, "steps": steps}
            planted = planted | context(
                _what(chosen, which), rounds.refilter, unfiltered=planted["unfiltered"], **clock
            )
            if "status" in planted:
                return {key: planted[key] for key in ("status", "message")}
        plants = Plants(planted["kept"], planted["maps"], planted["courses"])
    if (rank := chosen.preparation.get("rank", np.inf)) < len(recording.data):
        reduction = RankReduction(rank, context.recording.basis, dataset.channels)
    # Neither a label nor a file's name changes a result, so two copies of a method tie.
    seed = derive_seed(context.config.seed, chosen.method.name, which)
    if isinstance(which, int) and deadline:
        context.provenance.seeds[f"{chosen.label}, repeat {which}"] = seed
    return context(
        _what(chosen, which) if deadline else f"{chosen.label}, as a donor of plants",
        decompose,
        deadline=deadline,
        method=chosen.method,
        parameters=chosen.parameters,
        recording=recording,
        seed=seed,
        pieces=pieces,
        plants=plants,
        reduction=reduction,
    )


def _scored_fit(context: IcaContext, chosen: Chosen, repeat: int, fitted: Values) -> Values:
    if "status" in fitted:
        return fitted
    unmixing = Unmixing(fitted["matrix"], fitted["converged"], fitted["iterations"])
    status = "ok" if unmixing.converged else "not-converged"
    return fitted | {"status": status} | _score(context, _what(chosen, repeat), unmixing)


def _judge_matrix(context: IcaContext, label: str) -> list[Values]:
    if isinstance(matrix := context.dataset.given[label], str):
        failure = Failure(f"{context.dataset.name}: {label}", "error", matrix)
        context.provenance.failures.append(failure)
        return [{"status": "error", "message": matrix}]
    unmixing = Unmixing(matrix @ context.recording.basis.T)
    return [{"status": "ok"} | _score(context, label, unmixing, as_given=matrix)]


def _score(
    context: IcaContext, what: str, unmixing: Unmixing, as_given: Array | None = None
) -> Values:
    """Our measures share a call, and so their work. Any other has its own, and fails alone.

    as_given: a matrix from elsewhere keeps its order and signs, so that its owner's component
        numbers still hold.
    """
    recording = context.recording
    values = context(
        f"{what}, scores",
        scoring.score,
        unmixing=unmixing,
        recording=recording,
        measures=[it for it in decomposition_measures.values() if it.built_in],
        in_order=as_given is None,
    )
    if "status" in values:
        return values
    unmixing = replace(unmixing, matrix=values["matrix"])
    values["unmixing"] = unmixing.matrix @ recording.basis if as_given is None else as_given
    if not (prepared := context.dataset.for_labels):
        return values
    for it in decomposition_measures.values():
        if not it.built_in:
            arguments = {"unmixing": unmixing, "recording": recording, "measures": [it]}
            own = context(f"{what}, {it.name}", scoring.measure, **arguments)
            values[it.name] = own.get(it.name, np.nan)
    config = context.config
    if what == SPHERING and config.remove and not config.rounds and not config.lists_sphering:
        return values  # A cleaning that ranks nothing has no use for the control's labels.
    labels = context(
        f"{what}, labels", scoring.label, prepared=prepared, unmixing=values["unmixing"]
    )
    if "status" in labels:
        return values
    if recording.dipolar:
        near = values["brain_residual_variance"] < NEAR_DIPOLAR
        labels["brain_components"] = np.sum(near & (labels["label"] == "brain"))
    return values | labels


def _by_label(context: IcaContext, tasks: Tasks, description: str = "") -> dict[str, Any]:
    """The tasks' results, in the tasks' order."""
    description = description and f"{context.dataset.name}: {description}"
    done = in_order(context.run, call, tasks.values(), description, context.at_once)
    return dict(zip(tasks, done, strict=True))


def _what(chosen: Chosen, which: int | str) -> str:
    if isinstance(which, int):
        return f"{chosen.label}, repeat {which}" if which else chosen.label
    return f"{chosen.label}, {which}"


def _from(step: str, values: Values) -> Values:
    """The values, with any message saying where it arose."""
    return values | ({"message": f"{step}: {values['message']}"} if "message" in values else {})
