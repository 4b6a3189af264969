"""With the real ssh-keygen and `ssh -G`. No host is contacted."""

import shutil
import subprocess

import pytest

from gpufleet.admin import host_keys
from gpufleet.errors import UserError

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH's client")

OLD = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"
NEW = "n1 ssh-ed25519 new"
OTHERS = [f"n2 {OLD}", "# a remark", f"n* {OLD}", f"@cert-authority n* {OLD}", f"[n1]:2222 {OLD}"]


@pytest.fixture
def known(tmp_path):
    return tmp_path / "known_hosts"


@pytest.fixture
def renew(known, monkeypatch):
    monkeypatch.setattr(host_keys, "_offered_key", lambda ssh: (NEW, "SHA256:new", "ED25519"))

    def run(*options, expected=("SHA256:new",)):
        host_keys.renew(["ssh", "-Fnone", f"-oUserKnownHostsFile={known}", *options, "n1"], expected)
        return known.read_text().splitlines()

    return run


def test_only_this_hosts_keys_go(known, renew):
    before = "\n".join([f"n1 {OLD}", *OTHERS, f"n1,n3 {OLD}"])
    known.write_text(before)
    assert renew(expected=["SHA256:other", "SHA256:new"]) == [*OTHERS, f"n3 {OLD}", NEW]
    assert known.with_suffix(".old").read_text() == before


def test_hashed_names_and_other_ports_are_found(known, renew):
    known.write_text(f"[n1]:2222 {OLD}\nn1 {OLD}\n")
    subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    on_port_22 = known.read_text().splitlines()[1]
    assert renew("-oPort=2222") == [on_port_22, NEW]


def test_a_key_that_hosts_may_share_by_an_alias_stays(known, renew):
    known.write_text(f"n1 {OLD}\n")
    assert renew("-oHostKeyAlias=n1") == [f"n1 {OLD}", NEW]


@pytest.mark.parametrize("expected", [[], ["SHA256:other"]])
def test_a_key_that_the_admin_has_not_named_changes_nothing(known, renew, expected):
    known.write_text(f"n1 {OLD}\n")
    with pytest.raises(UserError, match="SHA256:new, which is not in replace_fingerprints"):
        renew(expected=expected)
    assert known.read_text() == f"n1 {OLD}\n"


def test_a_host_that_is_not_trusted_yet_gets_neither_the_agent_nor_a_tunnel(monkeypatch):
    """It may well let anybody in, without a login."""
    settings, run = [], host_keys._run

    def show_settings(ssh, *arguments):
        settings.extend(run(ssh, "-G", *arguments).stdout.splitlines())
        return run("true")

    monkeypatch.setattr(host_keys, "_run", show_settings)
    with pytest.raises(UserError, match="got no host key"):
        host_keys.renew(["ssh", "-Fnone", "-A", "-X", "-R9:localhost:9", "n1"], ["SHA256:new"])
    assert {"forwardagent no", "forwardx11 no", "clearallforwardings yes"} <= set(settings)
