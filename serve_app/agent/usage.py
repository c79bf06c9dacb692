"""The tokens of a whole run."""

from dataclasses import dataclass

from serve_app.events import Done


@dataclass
class Usage:
    """One unknown count makes its total unknown."""

    in_token: int | None = 0
    out_token: int | None = 0

    def add(self, done: Done) -> None:
        self.in_token = _sum(self.in_token, done.in_token)
        self.out_token = _sum(self.out_token, done.out_token)


def _sum(total: int | None, count: int | None) -> int | None:
    return None if total is None or count is None else total + count
