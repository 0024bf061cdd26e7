"""Confirms both ends, then narrows the releases between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from trtmatrix.commands.bisect.releases import Release, releases_between
from trtmatrix.commands.bisect.search import State, narrow
from trtmatrix.commands.bisect.trials import Fault, Judgement, Pair, Trials
from trtmatrix.config.plan import expand, gates_of
from trtmatrix.config.section import suggest
from trtmatrix.config.settings import Environment, Settings
from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.core.log import Progress, hide, logged
from trtmatrix.store.cache import Cache
from trtmatrix.store.locks import cache_in_use

_NO_EFFECT = {"baseline", "gates", "optional"}


@dataclass(frozen=True)
class Answer:
    last_good: str
    unknown: list[str]
    """Releases between the two that could not be judged. Any of them may be the first bad one."""
    first_bad: str
    faults: list[Fault]
    later_faults: list[Fault]
    """Those of the bad end that `first_bad` does not show."""


def bisect(
    settings: Settings,
    good: str,
    bad: str,
    only: str | None,
    progress: Progress,
    on_judgement: Callable[[str, Judgement], None],
) -> Answer:
    for option, name in (("--good", good), ("--bad", bad)):
        if name not in settings.environments:
            raise InputError(f"{option} {name} is no environment. {suggest(name, settings.environments)}")
    hide(environment.env for environment in settings.environments.values())
    progress = logged(progress)
    trials = Trials(settings, good, bad, Cache.default(), progress)
    with cache_in_use(trials.cache):
        releases = releases_between(settings.environments[good], settings.environments[bad], progress)
        faults = _confirm_ends(trials, only)
        first, pair = next(iter(faults.items()))
        judged = {len(releases) - 1: Judgement("bad", pair.failing[first].message, tuple(faults))}
        _rule_out_settings(trials, releases[0], faults)
        on_judgement(releases[0].name, Judgement("good"))
        on_judgement(releases[-1].name, judged[len(releases) - 1])

        def judge(index: int) -> State:
            release = releases[index]
            named = replace(trials, progress=lambda text: progress(f"{release.name}, {text}"))
            judged[index] = named.judge(release.environment, faults)
            on_judgement(release.name, judged[index])
            return judged[index].state

        last_good, first_bad = narrow(len(releases), judge)
    names, shown = [release.name for release in releases], list(judged[first_bad].faults)
    later = [fault for fault in faults if fault not in shown]
    return Answer(names[last_good], names[last_good + 1 : first_bad], names[first_bad], shown, later)


def _confirm_ends(trials: Trials, only: str | None) -> dict[Fault, Pair]:
    """The faults that the bad end has and the good one has not."""
    settings, good, bad = trials.settings, trials.good, trials.bad
    cells = list(dict.fromkeys(cell._replace(environment=bad) for cell in expand(settings, only)))
    gates = gates_of(settings, bad)
    pairs = trials.run(settings.environments[bad], cells, gates)
    faults = {
        fault: pair
        for pair in pairs
        for fault, finding in pair.failing.items()
        if pair.good.status == "ok" and not (pair.good.undecided or finding.also_in_baseline)
    }
    if faults:
        return faults
    if unsure := next((cell for pair in pairs for cell in pair if cell.undecided), None):
        raise UnavailableError(f"The ends could not be confirmed. {unsure.id}: {unsure.undecided}")
    for pair in pairs:
        for fault, finding in pair.failing.items():
            raise InputError(f"--good {good} is not good at {fault}. {pair.good.reason or finding.message}")
    hint = " Latency is not judged, since its gate is off." if gates.latency is None else ""
    raise InputError(f"--bad {bad} is not bad: it passes against {good}.{hint}")


def _rule_out_settings(trials: Trials, first: Release, faults: dict[Fault, Pair]) -> None:
    """Otherwise a fault that comes from a setting would be pinned on the release after the good one."""
    differing = _differences(trials.settings.environments[trials.good], first.environment)
    if differing and trials.judge(first.environment, faults).state == "bad":
        raise InputError(
            f"No release is to blame: {first.name} is bad too with the settings of {trials.bad}. "
            f"The two environments also differ in: {', '.join(differing)}."
        )


def _differences(one: Environment, other: Environment) -> list[str]:
    ignored = _NO_EFFECT | ({"image", "tensorrt"} if one.tensorrt and other.image else set())
    return [name for name, value in one if name not in ignored and value != getattr(other, name)]
