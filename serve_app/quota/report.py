"""`GET /api/v1/usage`."""

import re
from collections import defaultdict
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.types import ASGIApp

from serve_app.access.identity import Identity, admitted
from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.gateway.reading import read_query
from serve_app.gateway.results import result_response
from serve_app.gateway.routing import Endpoint
from serve_app.quota.usage import Counts, Heading, Usage

_MONTH = re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])")


def usage_route(config: Config, usage: Usage) -> Endpoint:
    async def get_usage(request: Request) -> ASGIApp:
        query, asker = read_query(request), admitted.get()
        if (month := query.get("month")) and not _MONTH.fullmatch(month):
            raise HeadwaterError("invalid-request", "month: must be YYYY-MM, such as 2027-01")
        only = None if asker.key_id else query.get("workspace")
        found = _summed(
            [
                (heading, counts)
                for heading, counts in await usage.rows()
                if _may_see(asker, heading)
                and (not month or heading.month == month)
                and (not only or heading.workspace == only)
            ]
        )
        return result_response(request, {"usage": found}, config.keep_alive)

    # A key that is over a limit may still ask why.
    return Endpoint("GET", "/api/v1/usage", get_usage, "ask", metered=False)


def _may_see(asker: Identity, heading: Heading) -> bool:
    if asker.key_id is None:
        return True
    if asker.role == "admin":
        return heading.workspace == asker.workspace
    return heading.key == asker.key_id


def _summed(rows: list[tuple[Heading, Counts]]) -> list[dict[str, Any]]:
    totals: defaultdict[Heading, Counts] = defaultdict(Counts)
    for heading, counts in rows:
        totals[heading._replace(month="")].add(counts)
    return [
        {"workspace": h.workspace, "key": h.key, "name": h.name, "model": h.model}
        | msgspec.structs.asdict(totals[h])
        for h in sorted(totals, key=lambda h: (h.workspace or "", h.name, h.key or "", h.model))
    ]
