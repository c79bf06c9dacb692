"""Makes LanceDB and pyarrow, which each have an S3 client, read the AWS variables alike."""

import os


def complete_aws_variables(data: str) -> None:
    """Call it before either is loaded."""
    if not data.startswith("s3://"):
        return
    variables = os.environ
    if endpoint := variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL"):
        variables.setdefault("AWS_ENDPOINT", endpoint)
        if endpoint.startswith("http://"):
            variables.setdefault("AWS_ALLOW_HTTP", "true")
    # Even with keys, both would ask the metadata address for a region.
    if variables.get("AWS_ACCESS_KEY_ID"):
        variables.setdefault("AWS_EC2_METADATA_DISABLED", "true")
