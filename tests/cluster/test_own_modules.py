"""A site's own Lmod, and both packaged tools on one host. gpu5 has the Lmod package, and gpu1 Environment Modules."""

import shlex

import pytest

pytestmark = pytest.mark.thorough

ROLE = ("playbooks/base.yml", "--tags=module_tool", "--limit=gpu5")
CHANGED_FILES = "/etc/profile.d /etc/environment /etc/gpufleet-modules.bash"

# As if gpufleet had never been there. The package's files are only put aside, so that no package needs to be installed.
MOVE_LMOD = """
mkdir -p /opt/apps/lmod /opt/apps/modulefiles/site
cp -aL /usr/share/lmod/lmod /opt/apps/lmod/lmod
grep -rlI /usr/share/lmod /opt/apps/lmod | xargs sed -i s,/usr/share/lmod,/opt/apps/lmod,g
mv /usr/share/lmod /usr/share/lmod.aside
rm /etc/profile.d/lmod.sh /etc/profile.d/zz-gpufleet-modules.sh /etc/gpufleet-modules.bash
sed -i /^BASH_ENV=/d /etc/environment
echo 'setenv("SITE", "from " .. "Lua")' >/opt/apps/modulefiles/site/1.lua
printf '%s\\n' 'export MODULEPATH=/opt/apps/modulefiles BASH_ENV=/opt/apps/lmod/lmod/init/bash' '. $BASH_ENV' \\
    >/etc/profile.d/z00_lmod.sh
"""
# Debian's two packages conflict, so the second is only unpacked. Its script in /etc/profile.d comes after Lmod's.
ADD_MODULES = """
dpkg --fsys-tarfile /srv/lab/packages/environment-modules_*.deb | tar -C / -xv --skip-old-files >/var/tmp/unpacked
"""
RESTORE = """
[ ! -e /var/tmp/unpacked ] || grep '^[.]/.*[^/]$' /var/tmp/unpacked | while read -r file; do
    dpkg --search "${file#.}" >/dev/null 2>&1 || rm -f "/$file"
done
[ ! -e /usr/share/lmod.aside ] || mv /usr/share/lmod.aside /usr/share/lmod
rm -rf /opt/apps /etc/profile.d/z00_lmod.sh /var/tmp/unpacked
tar -C / -xf /var/tmp/before.tar && rm /var/tmp/before.tar
"""


@pytest.fixture
def gpu5(node):
    host = node("gpu5")
    host.check_output(f"tar -cf /var/tmp/before.tar {CHANGED_FILES}")
    yield host
    host.check_output("sh -ec %s", RESTORE)


def as_user(host, script):
    """With a home of its own for Lmod's collections and caches, which goes with /opt/apps."""
    host.check_output("install -d -o user1 /opt/apps/home")
    return host.check_output("runuser -u user1 -- env -i HOME=/opt/apps/home USER=user1 bash -lc %s", script)


def test_a_sites_own_lmod_stays_in_charge_and_loads_our_modules(lab, gpu5, published_modules, assert_unchanged):
    gpu5.check_output("sh -ec %s", MOVE_LMOD)
    as_user(gpu5, "module load site && module save mine")
    for playbook in (ROLE, ("update-modulefile.yml", "--limit=gpu5")):
        done = lab.play(*playbook, variables={"modulefiles_reverify": True})
        assert done.returncode == 0, done.stdout
        assert "unverified" not in done.stdout
    assert not gpu5.package("environment-modules").is_installed
    assert as_user(gpu5, "module restore mine && echo $SITE $BASH_ENV") == "from Lua /opt/apps/lmod/lmod/init/bash"
    assert_unchanged(lab.play(*ROLE), ["gpu5"])

    job = shlex.quote("module load site nccl/2.22.3 && echo $SITE $NCCL_VERSION")
    done = lab.as_user("user1", f"srun --time=1 --gres=gpu:1 --nodelist=gpu5 env -i HOME=$HOME /bin/bash -lc {job}")
    assert done.stdout == "from Lua 2.22.3\n", done.stderr


def test_a_host_with_both_packages_keeps_the_tool_that_its_users_have(lab, gpu5):
    gpu5.check_output("sh -ec %s", ADD_MODULES)
    done = lab.play(*ROLE, variables={"module_tool_name": "environment-modules"})
    assert done.returncode == 0, done.stdout
    assert "Modules Release" in as_user(gpu5, "bash -c 'module --version' 2>&1")

    gpu5.check_output("rm /etc/profile.d/modules.sh")
    done = lab.play(*ROLE)
    assert done.returncode == 0, done.stdout
    assert "Modules based on Lua" in as_user(gpu5, "bash -c 'module --version' 2>&1")
