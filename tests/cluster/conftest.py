"""A real Slurm and a real S3 server, both on loopback."""

import json
import os
import socket
import subprocess
from contextlib import suppress

import pytest
import s3fs

from tests.running import Processes, wait_until

S3_PORT = 18333
SECRET = "dummy-secret-for-the-tests"


@pytest.fixture(scope="package", autouse=True)
def servers(tmp_path_factory):
    assert os.environ.get("HSIM_TEST_NAMESPACE"), "run these tests with `make test-cluster`"
    started = Processes(tmp_path_factory.mktemp("servers"))
    yield started
    started.end_all()


@pytest.fixture(scope="package")
def slurm(servers, tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().split(".")[0]
    (folder / "munge.key").write_bytes(os.urandom(64))
    (folder / "munge.key").chmod(0o600)
    munge_files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
    flags = [f"--{flag}={folder}/munge.{ending}" for flag, ending in munge_files.items()]
    servers.start("munged", "--foreground", "--force", *flags)
    wait_until((folder / "munge.socket").exists)
    settings = {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge.socket",
        "CommunicationParameters": "NoInAddrAny,NoCtldInAddrAny",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000",
        "PartitionName": "compute Nodes=ALL Default=YES State=UP",
    }
    (folder / "slurm.conf").write_text(
        "".join(f"{key}={value}\n" for key, value in settings.items())
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        servers.start("slurmctld", "-D", "-c")
        servers.start("slurmd", "-D")
        wait_until(
            lambda: "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout
        )
        yield
        subprocess.run(["scancel", "--user=root"], check=True)


@pytest.fixture(scope="package")
def s3(servers, tmp_path_factory):
    """The file system, with an empty bucket named `bucket`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{S3_PORT}")
        folder = tmp_path_factory.mktemp("weed")
        identity = {"accessKey": "dummy", "secretKey": SECRET}
        admin = {"name": "admin", "credentials": [identity], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [admin]}))
        servers.start(
            *("weed", "server", f"-dir={folder}", f"-s3.config={folder}/s3.json"),
            *(
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-master.telemetry=false",
                "-master.peers=none",
            ),
            *("-master.volumeSizeLimitMB=64", "-volume.max=30"),
            *("-s3", f"-s3.port={S3_PORT}", "-s3.port.iceberg=0"),
        )

        def is_listening():
            with suppress(OSError), socket.create_connection(("127.0.0.1", S3_PORT)):
                return True

        wait_until(is_listening)
        filesystem = s3fs.S3FileSystem(use_listings_cache=False)
        filesystem.mkdir("bucket")
        yield filesystem
