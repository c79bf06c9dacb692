import subprocess
import sys

IMPORT_EVERYTHING = """
import importlib, pkgutil, sys, serve_app
names = [m.name for m in pkgutil.walk_packages(serve_app.__path__, "serve_app.")]
for name in names:
    if not name.endswith("__main__"):
        importlib.import_module(name)
print(len(names), *{name.split(".")[0] for name in sys.modules})
"""


def test_serve_app_imports_neither_ray_nor_the_deployments():
    count, *loaded = subprocess.check_output([sys.executable, "-c", IMPORT_EVERYTHING]).split()
    assert int(count) > 20
    assert not {b"ray", b"deployments"} & set(loaded)
