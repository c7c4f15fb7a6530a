"""A server of the S3 API on loopback. It keeps objects in memory, so a restart empties it."""

import importlib.util
import os
import sys
import urllib.request

from services.server import HOST, Server, unavailable

# Otherwise AWS clients ask the cloud's metadata address for a region and keys.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


class S3(Server):
    default_port = 9000
    bucket = "lake"

    @property
    def endpoint(self):
        return f"http://{HOST}:{self.port}"

    @property
    def options(self):
        """For pyarrow's S3FileSystem, and for the sink's `filesystem`."""
        keys = {"access_key": "testing", "secret_key": "not-a-real-secret"}
        return {"endpoint_override": self.endpoint, "region": "us-east-1", **keys}

    def prepare(self):
        if not importlib.util.find_spec("moto"):
            unavailable("needs: pip install 'moto[s3]' flask flask-cors")

    def command(self):
        return [sys.executable, "-m", "moto.server", "--host", HOST, "--port", self.port]

    def start(self):
        super().start()
        request = urllib.request.Request(f"{self.endpoint}/{self.bucket}", method="PUT")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
