"""What the model does in each stream of the soak, and what its reader does."""

import random
import re
from dataclasses import dataclass

from tests.support.provider import DROP, HANG, Script, ending, event

TIMEOUT_SECONDS = 8
SERVICES = ("text-completion", "prompt", "document-rag", "graph-rag", "agent")
# By what the provider does: its weight, and the error code that it must lead to.
FAULTS = {
    "none": (170, None),
    "status 500": (4, "provider"),
    "status 429": (4, "rate-limited"),
    "dropped": (6, "provider"),
    "unfinished": (4, "provider"),
    "error event": (4, "provider"),
    "silent": (2, "timeout"),
}
HABITS = {"reads": 75, "leaves at once": 8, "leaves midway": 12, "stalls": 2, "stalls, leaves": 2}
_NUMBER = re.compile(r"soak-(\d+)")


@dataclass(frozen=True)
class Plan:
    """All of it follows from the number, so the provider needs only that."""

    number: int
    service: str
    fault: str
    habit: str
    length: int
    gap: float

    @classmethod
    def numbered(cls, number):
        dice = random.Random(number)
        [fault] = dice.choices(list(FAULTS), [weight for weight, _ in FAULTS.values()])
        [habit] = dice.choices(list(HABITS), list(HABITS.values()))
        length, gap = dice.randint(2, 150), dice.choice([0.0, 0.005, 0.02, 0.05])
        if habit.startswith("stalls"):
            fault, length, gap = "none", 2000, 0.0
        return cls(number, dice.choice(SERVICES), fault, habit, length, gap)

    @property
    def tokens(self):
        """A stalled stream is longer than every buffer on its way, the kernel's too."""
        padding = "x" * 4000 * self.habit.startswith("stalls")
        return (f"{self.number}.{n}{padding};" for n in range(self.length))

    @property
    def request(self):
        question = f"Where does the river rise? soak-{self.number}"
        return {"streaming": True} | {
            "text-completion": {"prompt": question},
            "prompt": {"id": "question", "variables": {"question": question}},
            "agent": {"question": question},
        }.get(self.service, {"query": question})


def script_for(call):
    plan = Plan.numbered(int(_NUMBER.search(call.prompt)[1]))
    if plan.fault.startswith("status"):
        return Script([b'{"error": {"message": "no"}}'], status=int(plan.fault[-3:]))
    last = {
        "none": ending(usage=(20, plan.length)),
        "dropped": DROP,
        "unfinished": b"",
        "error event": event({"error": {"message": "engine died"}}),
        "silent": HANG,
    }[plan.fault]

    def steps():
        for token in plan.tokens:
            yield from (token, plan.gap)
        yield last

    return Script(steps())
