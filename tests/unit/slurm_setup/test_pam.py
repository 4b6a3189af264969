import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.common.process import Output
from gpufleet.errors import UserError
from gpufleet.slurm.setup import pam_adopt

FILES = {
    "common-session": (
        "# pam_systemd.so is below\nsession [default=1] pam_permit.so\nsession requisite pam_deny.so\n"
        "session\toptional\tpam_systemd.so \nsession optional pam_mkhomedir.so \\\n umask=077\n"
    ),
    "password-auth": (
        "auth sufficient pam_unix.so\n-session optional pam_systemd_home.so\n-session optional pam_systemd.so\n"
    ),
    "postlogin": "session optional pam_umask.so\n",
    "site": "session include common-session\n",
    "circle": "@include circle\n",
}
ACCOUNT = "account required pam_unix.so\n"


def adopted(text, admins=(), groups=()):
    return pam_adopt.with_adoption(text, admins, groups, lambda name: FILES.get(name, ""))


def rules(text):
    return [" ".join(line.split()) for line in text.splitlines() if not line.startswith("#")]


@pytest.mark.parametrize("account", ["account required pam_nologin.so", "@include common-account"])
def test_admins_jump_exactly_past_pam_slurm_adopt(account):
    original = f"auth include password-auth\n# account required pam_access.so\n{account}\nsession required pam_env.so\n"
    assert rules(adopted(original, ["deploy"], ["sudo", "wheel"]))[1:-1] == [
        "account [success=4 default=ignore] pam_succeed_if.so quiet user in deploy:root",
        "account [success=3 default=ignore] pam_succeed_if.so quiet user ingroup sudo",
        "account [success=2 default=ignore] pam_succeed_if.so quiet user ingroup wheel",
        'account [success=1 default=ignore] pam_exec.so quiet /bin/sh -c [exec sudo -n -l -U "$PAM_USER" /bin/sh]',
        "account required pam_slurm_adopt.so",
        account,
    ]


def test_one_admins_run_does_not_lock_out_another():
    assert " user in ann:bob:root\n" in adopted(adopted(ACCOUNT, ["ann"]), ["bob"])


@pytest.mark.parametrize("line", ["@include common-session", "session include site"])
def test_debians_session_keeps_every_module_but_pam_systemd(line):
    assert rules(adopted(f"{ACCOUNT}{line}\n"))[4:] == [
        "session [default=1] pam_permit.so",
        "session requisite pam_deny.so",
        "session optional pam_permit.so",
        "session optional pam_mkhomedir.so umask=077",
    ]


def test_rockys_session_does_too():
    assert rules(adopted(f"{ACCOUNT}session include password-auth\nsession include postlogin\n"))[4:] == [
        "-session optional pam_systemd_home.so",
        "session optional pam_permit.so",
        "session include postlogin",
    ]


LINES = [f"{verb} {name}\n" for verb in ("@include", "session include", "auth include") for name in FILES]


@given(st.lists(st.sampled_from([*LINES, "-session optional pam_systemd.so\n", "# note\n", "\n"]), max_size=6))
def test_a_second_run_changes_nothing_and_turning_it_off_gives_the_file_back(lines):
    original = "".join([ACCOUNT, *lines])
    text = adopted(original, ["deploy"], ["sudo"])
    assert not any("pam_systemd.so" in rule for rule in rules(text))
    assert adopted(text, ["deploy"], ["sudo"]) == text
    assert pam_adopt.without_adoption(text) == original


def test_a_name_that_would_break_the_pam_stack_is_refused():
    with pytest.raises(UserError, match="cannot take 'domain admins'"):
        adopted(ACCOUNT, [], ["domain admins"])


@pytest.fixture
def guard(monkeypatch, tmp_path):
    (tmp_path / "sshd").write_text(ACCOUNT)
    monkeypatch.setattr(pam_adopt, "_PAM_FOLDER", tmp_path)

    def run(sshd_says="usepam yes\n", **request):
        monkeypatch.setattr(pam_adopt, "attempt", lambda *_: Output(0, sshd_says, ""))
        pam_adopt.guard_ssh({"check": False, "adopt": True, "admin_groups": [], "login_user": "", **request})
        return (tmp_path / "sshd").read_text()

    return run


def test_ansibles_user_is_named_also_if_it_became_root_without_sudo(guard):
    assert "deploy" in guard(login_user="deploy")
    assert guard(adopt=False) == ACCOUNT


def test_an_sshd_that_would_ignore_the_guard_is_refused(guard):
    with pytest.raises(UserError, match="UsePAM yes"):
        guard("port 22\nusepam no\n")


def test_a_sites_own_adoption_is_told_from_ours():
    files = {"common-account": "-account required pam_slurm_adopt.so action_no_jobs=deny\n"}
    for text in (files["common-account"], "@include common-account\n", "account substack common-account\n"):
        assert pam_adopt.has_own_adoption(text, lambda name: files.get(name, ""))
    for text in (adopted(ACCOUNT), "# account required pam_slurm_adopt.so\n", "@include circle\n"):
        assert not pam_adopt.has_own_adoption(text, lambda name: FILES.get(name, ""))
