"""Remove from a plan whatever cannot be finished, so that no mask leads into it."""

from ...language.limits import checkpoint
from ..logic.shapes import smaller
from .values import ArrayPlan, ObjectPlan, Value


def prune(values: list[Value]) -> dict[Value, Value]:
    """Prune in place. Returns, for each value that lost a container, the empty part to blame."""
    unproven = [(value, plan) for value in reversed(values) for plan in value.containers]
    for value in values:
        value.containers = []
    # Put a container back once all its required parts can be written. That may make other values
    # writable, so repeat until nothing changes. Endless recursion is never put back.
    while True:
        waiting = []
        for value, plan in unproven:
            checkpoint()
            if _can_finish(plan):
                value.containers.append(plan)
            else:
                waiting.append((value, plan))
        if len(waiting) == len(unproven):
            break
        unproven = waiting
    for value in values:
        for plan in value.containers:
            if isinstance(plan, ObjectPlan):
                _trim_object(plan)
            else:
                _trim_array(plan)
    return {value: part for value, plan in unproven if (part := _blame(plan)) is not None}


def _extra_keys(plan: ObjectPlan) -> int | None:
    listed = [extra.keys.values for extra in plan.extras if extra.value]
    return None if None in listed else len({key for keys in listed for key in keys or ()})


def _longest(plan: ArrayPlan) -> int | None:
    stuck = (i for i, kinds in enumerate(plan.items) if not any(item.value for item in kinds))
    return smaller(plan.most, next(stuck, None))


def _can_finish(plan: ArrayPlan | ObjectPlan) -> bool:
    if isinstance(plan, ArrayPlan):
        if plan.contains:
            return plan.start in plan.live_states()
        return (longest := _longest(plan)) is None or plan.least <= longest
    required = [member.value for member in plan.members if member.required]
    if not all(required) or (plan.most is not None and max(plan.least, len(required)) > plan.most):
        return False
    if plan.least <= len(required) or (extras := _extra_keys(plan)) is None:
        return True
    return plan.least <= extras + sum(bool(member.value) for member in plan.members)


def _trim_object(plan: ObjectPlan) -> None:
    plan.members = [member for member in plan.members if member.value]
    plan.extras = [extra for extra in plan.extras if extra.value]
    plan.most_extras = _extra_keys(plan)
    if plan.most is not None and plan.most_extras is not None:
        plan.most = None if plan.most >= len(plan.members) + plan.most_extras else plan.most
    if plan.least and plan.least <= sum(member.required for member in plan.members):
        plan.least = 0


def _trim_array(plan: ArrayPlan) -> None:
    plan.most = _longest(plan)
    plan.items = [[item for item in kinds if item.value] for kinds in plan.items]


def _blame(plan: ArrayPlan | ObjectPlan) -> Value | None:
    if isinstance(plan, ObjectPlan):
        needed = [member.value for member in plan.members if member.required]
    else:
        needed = [kinds[0].value for kinds in plan.items[: plan.least] if kinds]
    return next((value for value in needed if not value), None)
