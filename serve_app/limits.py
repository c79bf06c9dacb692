"""What the gateway accepts. The client knows these too, to refuse before it sends."""

MAX_REQUEST_BYTES = 16 * 2**20
MAX_UPLOAD_BYTES = 100 * 2**20
MAX_CORE_FILE_BYTES = 4 * 2**30
MAX_JSON_DEPTH = 64
MAX_STREAMS_PER_SOCKET = 1000
