"""The servers of scripts/dev/services.sh: where they are, and how one is killed and restarted."""

import os
import signal
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

SERVICES = Path(__file__).resolve().parents[2] / "scripts/dev/services.sh"
PROCESSES = {
    "kafka": ["broker"],
    "mysql": ["mysqld"],
    "redis": ["redis"],
    "hbase": ["master", "rest"],
    "hdfs": ["namenode", "datanode"],
    "s3": ["minio"],
}
# One at a time, since two cores cannot start several JVMs within the jobs' patience.
RESTARTING = threading.Lock()


def port_of(server):
    name = "S3_ENDPOINT" if server == "s3" else server.upper()
    return urlsplit(os.environ[f"RTDW_TEST_{name}"]).port


def services(*arguments):
    return subprocess.run([SERVICES, *arguments], check=True, capture_output=True, text=True).stdout


def kill_and_restart(server, process):
    """Sends SIGKILL to a process that services.sh started, and returns when the server answers."""
    with RESTARTING:
        os.kill(int(services("pid", server, process)), signal.SIGKILL)
        services("up", server)
