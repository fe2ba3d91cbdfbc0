"""`fleetvet apply`: carries the plan out. Each action is recorded before it is tried, so a kill loses nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from fleetvet.model.actions import Action
from fleetvet.model.config import Config
from fleetvet.nodes.planning import Planner, Step
from fleetvet.nodes.pools import ask_all, pooled, schedulers_of
from fleetvet.nodes.scheduler import NodeState, Refused, Scheduler, SchedulerDown
from fleetvet.state.status import present_state
from fleetvet.store.files import Damaged
from fleetvet.store.store import Store
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import fold
from fleetvet.support.users import user_name


@dataclass
class Applied:
    steps: list[Step] = field(default_factory=list)  # a drain or resume that failed is `blocked`
    problems: list[str] = field(default_factory=list)  # a scheduler that is down, or damage in the store

    def nodes(self, kind: str) -> list[str]:
        return [step.node for step in self.steps if step.kind == kind]

    @property
    def exit_status(self) -> int:
        return 2 if self.problems else int(bool(self.nodes("blocked")))

    @property
    def done(self) -> list[str]:
        """Sentences about the drains and resumes that were carried out."""
        words = {"drain": "Drained", "resume": "Resumed"}
        return [f"{words[kind]}: {fold(nodes)}." for kind in words if (nodes := self.nodes(kind))]

    @property
    def not_done(self) -> list[str]:
        """Sentences about what needs a person."""
        blocked = [f"Not applied, see `fleetvet apply`: {fold(nodes)}."] if (nodes := self.nodes("blocked")) else []
        return blocked + [f"{problem}." for problem in self.problems]


def apply(config: Config, for_real: bool) -> Applied:
    """Without `for_real` it changes nothing, in the schedulers or in the store."""
    if not (schedulers := schedulers_of(config)):
        raise InputError(
            "the configuration names no scheduler; add a slurm or a kubernetes section, which may be empty"
        )
    store, applied, unreadable = Store(config.store), Applied(), list[Damaged]()
    answers, errors = ask_all(schedulers)
    applied.problems += map(str, errors.values())
    states = pooled(config, answers.values())
    # After the schedulers, which may be slow, so that the plan rests on the newest verdicts.
    (state, damage), actions = present_state(store), store.actions(unreadable)
    applied.problems += [
        *(finding.message for finding in damage if finding.severity == "unknown"),
        *map(str, unreadable),
    ]
    settled = _settled(actions, states)
    own = _own_reasons(sorted([*actions, *settled], key=lambda action: action.at))
    planner = Planner(state, damage, states, own, datetime.now(UTC), config.max_age, config.apply.most_out)
    actor = _Actor(store, {scheduler.name: scheduler for scheduler in answers}, states, applied.problems)
    carry_out = actor.carry_out if for_real else list
    if for_real:
        store.add_actions(settled)
    applied.steps += carry_out(planner.resumes())
    applied.steps += carry_out(planner.drains(returning=set(applied.nodes("resume"))))
    if for_real:
        actor.show_verdicts(planner)
    return applied


def _settled(actions: Iterable[Action], states: Mapping[str, NodeState]) -> list[Action]:
    """The outcomes of the actions that were begun and never finished, by how their nodes stand now."""
    settled = []
    for action in actions:
        if action.outcome == "begun" and (seen := states.get(action.node)):
            is_done = seen.drained and seen.reason == action.reason if action.kind == "drain" else not seen.drained
            failed = replace(action, outcome="failed", cause=action.cause or "it was interrupted")
            settled.append(replace(action, outcome="done", cause="") if is_done else failed)
    return settled


def _own_reasons(actions: Iterable[Action]) -> dict[str, set[str]]:
    reasons = defaultdict[str, set[str]](set)
    for action in actions:
        if action.outcome == "done" and action.kind == "drain":
            reasons[action.node].add(action.reason)
        elif action.outcome == "done":
            reasons.pop(action.node, None)
    return dict(reasons)


@dataclass
class _Actor:
    store: Store
    schedulers: dict[str, Scheduler]  # by name, those that still answer
    states: Mapping[str, NodeState]
    problems: list[str]

    def carry_out(self, planned: Iterable[Step]) -> list[Step]:
        steps, at = list(planned), datetime.now(UTC)
        begun = [
            Action(step.node, step.kind, self.states[step.node].scheduler, step.text, at, user_name(), "begun")
            for step in steps
            if step.kind == "drain" or step.kind == "resume"
        ]
        self.store.add_actions(begun)
        self.store.add_actions(ended := list(map(self._try, begun)))
        causes = {action.node: f"to {action.kind} it failed: {action.cause}" for action in ended if action.cause}
        return [Step(step.node, "blocked", causes[step.node]) if step.node in causes else step for step in steps]

    def _try(self, action: Action) -> Action:
        if not (scheduler := self.schedulers.get(action.scheduler)):
            return replace(action, outcome="failed", cause=f"{action.scheduler} is down")
        try:
            planned_on, seen = self.states[action.node], scheduler.state_of(action.node)
            if (seen.held, seen.held and seen.reason) != (planned_on.held, planned_on.held and planned_on.reason):
                raise Refused(f"someone changed it meanwhile: {seen.told} ({seen.reason})")
            if action.kind == "drain":
                scheduler.drain(action.node, action.reason, seen)
            else:
                scheduler.resume(action.node, seen)
        except Refused as error:
            return replace(action, outcome="failed", cause=str(error))
        except SchedulerDown as error:  # it may have done it all the same, which the next time shows
            self.problems.append(str(error))
            del self.schedulers[action.scheduler]
            return replace(action, cause=str(error))
        return replace(action, outcome="done")

    def show_verdicts(self, planner: Planner) -> None:
        verdicts = {node: verdict for node, verdict in planner.verdicts().items() if node in self.states}
        for name, scheduler in self.schedulers.items():
            try:
                scheduler.show_verdicts(
                    {node: one for node, one in verdicts.items() if self.states[node].scheduler == name}
                )
            except (Refused, SchedulerDown) as error:
                self.problems.append(str(error))
