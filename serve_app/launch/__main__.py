"""Downloads a model, and the embedding model, ahead of time: python -m serve_app.launch MODEL"""

import sys

from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.launch.preflight import download

try:
    download(Config.checked({"model": sys.argv[1]}))
except SetupError as error:
    sys.exit(str(error))
