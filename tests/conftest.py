import os
import sys
from pathlib import Path

# Tests and the programs that they start reach loopback only, and find this environment's command.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
