import base64

import pytest

from gpufleet.errors import UserError
from gpufleet.slurm.setup.munge_key_choice import fingerprint, holder_of_key

VAULT_KEY = base64.b64encode(b"k" * 32).decode()
VAULT = fingerprint(b"k" * 32)


def surveys(members, **keys):
    return {host: {"munge_key": key, "member": host in members.split()} for host, key in keys.items()}


@pytest.mark.parametrize(
    ("found", "given", "holder"),
    [
        (surveys("", ctl=None, a1=None), "", None),
        (surveys("", ctl="from the package", a1="another"), "", "ctl"),
        (surveys("", ctl="from the package"), VAULT_KEY, None),
        (surveys("ctl a1 a2", ctl="rotated", a1="old", a2="old"), "", "ctl"),
        (surveys("a1 a2 a3", ctl="from the package", a1="stale", a2="in use", a3="in use"), "", "a2"),
        (surveys("ctl", ctl=VAULT), VAULT_KEY, "ctl"),
    ],
)
def test_a_key_in_use_is_adopted(found, given, holder):
    assert holder_of_key(found, "ctl", given) == holder


@pytest.mark.parametrize(
    ("found", "given", "message"),
    [
        (surveys("ctl", ctl="in use"), VAULT_KEY, "rotate-munge-key.yml"),
        (surveys("a1 a2", ctl=None, a1="one", a2="other"), "", "disagree"),
        (surveys("", ctl=None), "c2hvcnQ=", "32 to 1024 bytes"),
        (surveys("", ctl=None), "not base64, é" * 9, "32 to 1024 bytes"),
    ],
)
def test_doubt_about_the_key_stops_the_run_without_showing_it(found, given, message):
    with pytest.raises(UserError, match=message) as raised:
        holder_of_key(found, "ctl", given)
    assert not given or given not in str(raised.value)
