"""What a running server holds: memory, asyncio tasks and file descriptors."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import psutil

# A driver, since only a replica's own process can count its tasks.
COUNT_TASKS = """
import asyncio, gc, json, ray
ray.init(logging_level="error", log_to_driver=False)
names = [a["name"] for a in ray.util.list_named_actors(True) if "SERVE_REPLICA" in a["name"]]
count = lambda actor: sum(type(o) is asyncio.Task and not o.done() for o in gc.get_objects())
fewest = lambda actor: min(ray.get(actor.__ray_call__.remote(count)) for _ in range(5))
print(json.dumps({name.split("#")[1]: fewest(ray.get_actor(name, "serve")) for name in names}))
"""


def held_by(up):
    """For each measure, its amount in each deployment's replica and in `all` of the processes."""
    memory, descriptors = Counter(), Counter()
    for process in up.descendants():
        with suppress(psutil.NoSuchProcess):
            megabytes, files = process.memory_full_info().uss / 1e6, process.num_fds()
            memory["all"] += megabytes
            descriptors["all"] += files
            title = " ".join(process.cmdline())
            if title.startswith("ray::ServeReplica:"):
                name = title.split()[0].rpartition(":")[2].partition(".")[0]
                memory[name], descriptors[name] = megabytes, files
    env = os.environ | {"RAY_ADDRESS": up.ray_address, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    tasks = json.loads(subprocess.check_output([sys.executable, "-c", COUNT_TASKS], env=env))
    return {"MB": memory, "tasks": tasks | {"all": sum(tasks.values())}, "descriptors": descriptors}
