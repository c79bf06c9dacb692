"""What a running server holds: memory, Python's blocks of it, tasks and file descriptors."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import psutil

# A driver, since only a replica's own process can count its tasks and blocks.
COUNT = """
import asyncio, gc, json, ray, sys
ray.init(logging_level="error", log_to_driver=False)
names = [a["name"] for a in ray.util.list_named_actors(True) if "SERVE_REPLICA" in a["name"]]
actors = {name.split("#")[1]: ray.get_actor(name, "serve") for name in names}
tasks = lambda _: sum(type(o) is asyncio.Task and not o.done() for o in gc.get_objects())
blocks = lambda _: sys.getallocatedblocks()
fewest = lambda actor, count: min(ray.get(actor.__ray_call__.remote(count)) for _ in range(5))
print(json.dumps([{n: fewest(a, count) for n, a in actors.items()} for count in (tasks, blocks)]))
"""


def held_by(up):
    """For each measure, its amount in each deployment's replica and in `all` of the processes."""
    memory, descriptors = Counter(), Counter()
    for process in up.descendants():
        with suppress(psutil.NoSuchProcess):
            held, files = process.memory_full_info(), process.num_fds()
            memory["all"] += held.uss / 1e6
            descriptors["all"] += files
            title = " ".join(process.cmdline())
            if title.startswith("ray::ServeReplica:"):
                name = title.split()[0].rpartition(":")[2].partition(".")[0]
                # Its private part would also grow as it writes to the pages of its fork.
                memory[name], descriptors[name] = held.rss / 1e6, files
    env = os.environ | {"RAY_ADDRESS": up.ray_address, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    tasks, blocks = json.loads(subprocess.check_output([sys.executable, "-c", COUNT], env=env))
    tasks["all"] = sum(tasks.values())
    return {"MB": memory, "blocks": blocks, "tasks": tasks, "descriptors": descriptors}
