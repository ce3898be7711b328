"""A real Slurm controller on loopback, with made-up nodes."""

import getpass
import re
import subprocess

import pytest

from support.clusters import NODES


@pytest.fixture
def slurm(program, service, port, tmp_path, monkeypatch):
    """Start the controller, and return a function that runs one of Slurm's commands."""
    nodes = "".join(
        f"NodeName={name} NodeAddr=127.0.0.1 NodeHostname={name} Port={port} Features={features} "
        f"State=CLOUD{'' if gres == '(null)' else ' Gres=' + gres.partition('(')[0]}\n"
        for name, gres, features in NODES
    )
    (tmp_path / "slurm.conf").write_text(
        f"ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort={port}\n"
        f"SlurmUser={getpass.getuser()}\nAuthType=auth/none\nCredType=cred/none\n"
        f"StateSaveLocation={tmp_path}\nSlurmctldPidFile={tmp_path}/pid\n"
        "CommunicationParameters=NoCtldInAddrAny\nPrivateData=cloud\nMailProg=/bin/true\n"
        "SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=600\n"
        f"GresTypes=gpu\nSelectType=select/cons_tres\n{nodes}"
        "PartitionName=gpu Nodes=ALL Default=YES\nPartitionName=long Nodes=ALL\n"
    )
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    service(program("slurmctld", "/usr/sbin/slurmctld"), "-D", port=port)

    def run(name, *arguments):
        return subprocess.run(
            [program(name), *arguments], capture_output=True, text=True, check=False
        )

    return run


@pytest.mark.parametrize(
    "listing", [["sinfo", "-h", "-N", "-o", "%N|%P|%G|%f"], ["scontrol", "show", "nodes"]]
)
def test_sbatch_takes_the_options_and_picks_a_node_that_fits(cli, slurm, tmp_path, listing):
    (tmp_path / "nodes.txt").write_text(slurm(*listing).stdout)

    def picked(archs, *more):
        options = cli(
            "check", "--archs", archs, "--fleet", "nodes.txt", "--for", "slurm"
        ).out.split()
        ran = slurm("sbatch", "--test-only", "--gres=gpu:1", *options, *more, "--wrap=true")
        return "".join(re.findall(r"on nodes (\S+)", ran.stderr))

    assert picked("7.0") in ("v1", "v2")
    assert picked("9.0") == "h1"
    assert picked("8.0;9.0") in ("a1", "r1", "h1")
    assert picked("8.0;9.0", "--nodelist=v1") == picked("3.5") == ""
    # Without features, nodes are excluded by name.
    text = (tmp_path / "nodes.txt").read_text()
    (tmp_path / "nodes.txt").write_text(re.sub("volta|skylake", "rome", text))
    assert picked("7.0") in ("v1", "v2")
