"""update-modulefile.yml on its bad days, in scratch folders, under both module tools."""

import hashlib
import os
import re
import shlex
import uuid
import zipfile

import pytest

from labctl.state import REPOSITORY

HOSTS = ("gpu1", "gpu5")  # Environment Modules and Lmod
REAL = {"cudnn": "/usr/local/cudnn/8.9.7", "nccl": "/usr/local/nccl/2.22.3"}
HAND_WRITTEN = "#%Module\nsetenv MINE 1\n"


class Scratch:
    def __init__(self, lab, node, root):
        self._lab, self._node, self.root = lab, node, root
        self.libraries, self.modulefiles = f"{root}/local", f"{root}/modulefiles"

    def sh(self, script, hosts=HOSTS):
        """The script finds the two folders in $L and $M."""
        places = f"L={shlex.quote(self.libraries)} M={shlex.quote(self.modulefiles)}"
        command = f"{places} bash -ec {shlex.quote(script)}"
        return [self._node(name).check_output(command) for name in hosts]

    def add(self, library, version, hosts=HOSTS):
        """A tree of links to the real library, so that single files can be replaced."""
        self.sh(f'mkdir -p "$L/{library}"; cp -rs {REAL[library]} "$L/{library}/{version}"', hosts)

    def hand_write(self, module):
        self.sh(f'mkdir -p "$(dirname "$M/{module}")"; echo -n {shlex.quote(HAND_WRITTEN)} > "$M/{module}"')

    def after(self, commands, expression, hosts=HOSTS):
        """What the expression gives in a shell that has run the module commands, on which the hosts must agree."""
        script = f'set +e; . /etc/profile; export MODULEPATH="$M"; {commands}; echo "{expression}"'
        (value,) = set(self.sh(script, hosts))
        return value

    def play(self, *arguments, status=0, limit="gpu1,gpu5", **settings):
        variables = {f"modulefiles_{name}": value for name, value in settings.items()}
        variables |= {"modulefiles_library_dir": self.libraries, "gpufleet_modulefiles_dir": self.modulefiles}
        done = self._lab.play("update-modulefile.yml", f"--limit={limit}", *arguments, variables=variables)
        print(done.stdout)  # shown whole when a test fails
        assert done.returncode == status
        assert "Traceback" not in done.stdout
        return re.sub(" +", " ", done.stdout)


@pytest.fixture
def scratch(lab, node, real_libraries):
    root = f"/var/tmp/modulefiles-{uuid.uuid4().hex[:8]}"
    yield Scratch(lab, node, root)
    for name in HOSTS:
        node(name).run(f"umount {root}/modulefiles; rm -rf {root} /home/shared{root.removeprefix('/var/tmp')}")


def test_check_tags_limit_and_one_ssh_command_a_host(scratch):
    scratch.add("cudnn", "8.9.7")
    scratch.add("nccl", "2.22.3")
    output = scratch.play("--check", "--diff")
    assert f'+setenv NCCL_ROOT "{scratch.libraries}/nccl/2.22.3"' in output
    assert "cudnn/8.9.7 would be written, verified gpu[1,5]" in output
    scratch.sh('test ! -e "$M"')

    scratch.play("--tags", "nccl", limit="gpu5")
    assert scratch.sh('ls "$M" || true') == ["", "nccl"]

    assert len(re.findall("SSH: EXEC", scratch.play("-vvv"))) == len(HOSTS)
    assert scratch.play("--timeout=120").count("changed=0") == len(HOSTS)


def test_a_file_that_fails_never_replaces_the_old_one(scratch):
    for version in ("8.9.7", "8.9.7-text", "8.9.7-half", "8.9.8", "9.2.0"):
        scratch.add("cudnn", version, ["gpu1"] if version == "9.2.0" else HOSTS)
    scratch.hand_write("cudnn/8.9.8")
    scratch.sh(
        """cd "$L/cudnn"; ln -s 8.9.7 latest; mkdir 9.9.9
        sed -i 's/PATCHLEVEL 7/PATCHLEVEL 8/' 8.9.8/include/cudnn_version*.h
        rm 8.9.7-text/lib/libcudnn.so.8; seq 100 > 8.9.7-text/lib/libcudnn.so.8
        rm 8.9.7-half/lib/libcudnn_ops_infer.so.8
        head -c 1M 8.9.7/lib/libcudnn_ops_infer.so.8 > 8.9.7-half/lib/libcudnn_ops_infer.so.8"""
    )
    output = scratch.play(status=2)
    assert "cudnn/8.9.7 written, verified gpu[1,5]" in output
    assert re.search(r"cudnn/8.9.8 on gpu\[1,5\]: .* reports version 8907, but its header says 8.9.8", output)
    assert re.search(r"cudnn/8.9.7-text on gpu\[1,5\]: .* cannot be opened", output)
    assert "libcudnn_ops_infer.so.8 is cut off" in output
    assert f"cudnn/9.2.0 on gpu1: {scratch.libraries}/cudnn/9.2.0 holds cuDNN 8.9.7." in output
    assert "cudnn/9.9.9 is incomplete" in output
    assert (
        scratch.sh('ls -A "$M/cudnn"; cat "$M/cudnn/8.9.8"') == [f".version\n8.9.7\n8.9.8\n{HAND_WRITTEN.strip()}"] * 2
    )


def test_both_tools_refuse_what_users_cannot_use_and_keep_the_default(scratch):
    scratch.add("nccl", "2.22.3")
    scratch.play()
    for version in ("2.22.3.1", "2.22.3.2", "2.22.3-cuda11", "nccl_2.22.3-1+cuda12.5_x86_64"):
        scratch.add("nccl", version)
    scratch.sh('chmod 750 "$L/nccl/2.22.3.1"; chown user1 "$L/nccl/2.22.3.2/lib"')
    output = scratch.play(status=2)
    assert f"Run: chmod -R a+rX {scratch.libraries}/nccl/2.22.3.1" in output
    assert "nccl/2.22.3.2 on gpu[1,5]: user1 can change" in output
    assert "is built for CUDA 12, not 11" in output
    assert "nccl/2.22.3-1-cuda12.5 written, verified gpu[1,5] CUDA 12" in output
    assert "nccl/default 2.22.3, up to date gpu[1,5]" in output
    assert scratch.after("module load nccl", "$LOADEDMODULES") == "nccl/2.22.3"

    scratch.sh('rm -r "$L"/nccl/2.22.3{,.1,.2,-cuda11}')
    assert scratch.after("module load nccl", "$? $LOADEDMODULES.") == "1 ."
    assert "in place of 2.22.3" in scratch.play()
    assert scratch.after("module load nccl", "$LOADEDMODULES") == "nccl/2.22.3-1-cuda12.5"


def test_a_version_retires_and_stays_while_a_job_uses_it(scratch, lab, eventually):
    def play(state, status=0):
        retire = {"nccl/2.22.3": {"date": "2027-03-31", "successor": "2.22.3a", "state": state}}
        return scratch.play(status=status, retire=retire, requires={"nccl": ["cuda/12"]})

    scratch.add("nccl", "2.22.3")
    scratch.add("nccl", "2.22.3a")
    scratch.hand_write("cuda/12")
    play("hidden")
    assert scratch.after(":", "$(module -t avail 2>&1 | grep -c nccl/2)") == "1"
    use = f"module unuse /usr/local/modulefiles; module use {scratch.modulefiles}"
    script = f"#!/bin/bash\n{use}; module load nccl/2.22.3; echo $LOADEDMODULES; sleep 100"
    sbatch = "sbatch --parsable --time=2 --gres=gpu:1 --nodelist=gpu5 -o retiring.log"
    job = lab.as_user("user2", f"echo {shlex.quote(script)} | {sbatch}").stdout.strip()
    try:
        eventually(lambda: "cuda/12:nccl/2.22.3" in lab.as_user("user2", "cat retiring.log").stdout)
        assert "removed on 2027-03-31. Use nccl/2.22.3a" in lab.as_user("user2", "cat retiring.log").stdout
        output = play("removed", status=2)
        assert f"nccl/2.22.3 is in use by job {job} of user2 on gpu5." in output
        assert re.search(r"nccl/2.22.3 was loaded in the last 30 days by .*user2 \(20", output)
        scratch.sh('test -e "$M/nccl/2.22.3"')
    finally:
        lab.as_user("user2", f"scancel {job}; rm retiring.log")
    eventually(lambda: not lab.as_user("user2", f"squeue --noheader --job={job}").stdout)
    assert "nccl/2.22.3 removed gpu[1,5]" in play("removed")
    scratch.sh('test ! -e "$M/nccl/2.22.3"; test -d "$L/nccl/2.22.3"')


def test_lmods_system_cache_is_refreshed(scratch):
    cache = f"{scratch.root}/cache"
    rc = f'scDescriptT = {{{{dir = "{cache}", timestamp = "{cache}/timestamp"}}}}'
    scratch.sh(f"mkdir -p {cache}; touch {cache}/spiderT.lua; echo '{rc}' > {cache}/rc.lua", ["gpu5"])
    scratch.sh(f"echo 'export LMOD_RC={cache}/rc.lua' > /etc/profile.d/cache-test.sh", ["gpu5"])
    try:
        scratch.add("nccl", "2.22.3")
        scratch.play(limit="gpu5")
    finally:
        scratch.sh("rm /etc/profile.d/cache-test.sh", ["gpu5"])
    scratch.sh(f'grep -q "$M/nccl/2.22.3" {cache}/spiderT.lua', ["gpu5"])


@pytest.mark.thorough
def test_a_real_cudnn_9_serves_a_job_and_needs_each_of_its_libraries(scratch, published_modules, build_job):
    [wheel] = (REPOSITORY / ".venv-libraries").glob("nvidia_cudnn_cu12-9.2.1.*.whl")
    with wheel.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    install = [{"library": "cudnn", "version": "9.2.1", "source": str(wheel), "sha256": sha256}]
    assert "cudnn/9.2.1 written, verified gpu1 CUDA 12" in scratch.play(install=install, limit="gpu1")
    assert build_job(f"module use {scratch.modulefiles}; module load cudnn/9.2.1 nccl") == ["90201 90201 22203"] * 2

    files = scratch.sh('cd "$L/cudnn/9.2.1/lib"; ls *.so.9', ["gpu1"])[0].split()
    assert len(files) == 8
    for index, file in enumerate(files):
        scratch.sh(
            f"""cd "$L/cudnn"; for harm in lost cut; do
                cp -al 9.2.1 9.2.1-${{harm}}{index}; rm 9.2.1-${{harm}}{index}/lib/{file}
            done; head -c 100000 9.2.1/lib/{file} > 9.2.1-cut{index}/lib/{file}""",
            ["gpu1"],
        )
    output = scratch.play(status=2, limit="gpu1")
    for index, file in enumerate(files):
        assert f"9.2.1-lost{index} is incomplete: {file.removesuffix('.9')} is missing" in output
        assert f"9.2.1-cut{index} is incomplete: {file} is cut off" in output


def test_odd_paths_lib64_defaults_conflicts_and_backups(scratch):
    scratch.libraries = f"{scratch.root}/my [libs] $HOME {{x}}"
    scratch.add("nccl", "2.22.3.9")
    scratch.add("nccl", "2.22.3.10")
    scratch.sh('mv "$L/nccl/2.22.3.10/lib" "$L/nccl/2.22.3.10/lib64"')
    scratch.play()
    scratch.hand_write("nccl/2.22.3.9")
    assert re.search(r"2.22.3.9 on gpu1: .* would be lost: setenv MINE 1", scratch.play(status=2))
    scratch.play(replace_hand_written=True)
    assert scratch.after("module load nccl", "$LD_LIBRARY_PATH") == f"{scratch.libraries}/nccl/2.22.3.10/lib64"
    both = "module load nccl/2.22.3.9; module load nccl/2.22.3.10"
    assert scratch.after(both, "$LOADEDMODULES", ["gpu1"]) == "nccl/2.22.3.9"  # refuses the second
    assert scratch.after(both, "$LOADEDMODULES", ["gpu5"]) == "nccl/2.22.3.10"  # swaps them
    assert scratch.sh('cat "$M"/.gpufleet/backups/nccl/*') == [HAND_WRITTEN.strip()] * 2
    assert scratch.after(":", "$(module -t avail 2>&1 | grep -c nccl/2)") == "2"
    assert scratch.after(":", "$({ module avail --all; module --show_hidden avail; } 2>&1 | grep -c backups)") == "0"

    scratch.play(defaults={"nccl": "2.22.3.9"}, set_moduleshome=True)
    assert scratch.after("module load nccl", "$MODULESHOME") == f"{scratch.libraries}/nccl/2.22.3.9"


def test_verified_means_that_it_loads_from_its_real_place(scratch):
    """Some releases of Lmod cannot read a folder with a space in its path."""
    scratch.modulefiles = f"{scratch.root}/my modules"
    scratch.add("nccl", "2.22.3")
    scratch.hand_write("control/1")
    lmod_can = scratch.after("module load control", "$MINE", ["gpu5"]) == "1"
    scratch.play(status=0 if lmod_can else 2)
    assert scratch.after("module load nccl", "$NCCL_VERSION", HOSTS if lmod_can else ["gpu1"]) == "2.22.3"


def test_a_full_disk_loses_nothing(scratch):
    scratch.add("nccl", "2.22.3")
    scratch.sh('mkdir "$M"; mount -t tmpfs -o size=64k full "$M"')
    scratch.hand_write("nccl/2.22.3")
    scratch.sh('cat /dev/zero > "$M/filler" || true', ["gpu1"])
    output = scratch.play(status=2, replace_hand_written=True)
    assert "nccl/2.22.3 on gpu1: No space left on device" in output
    assert "nccl/2.22.3 written, verified gpu5" in output
    assert scratch.sh('cd "$M/nccl"; ls -A; cat 2.22.3', ["gpu1"]) == [f"2.22.3\n{HAND_WRITTEN.strip()}"]


def test_an_unreachable_host_and_one_with_no_tool(scratch, tmp_path):
    scratch.add("nccl", "2.22.3")
    extra = tmp_path / "hosts.ini"
    extra.write_text("[odd]\ngpu1 ansible_port=9\ngpu5 modulefiles_tool=none\n")
    sources = [*os.environ["ANSIBLE_INVENTORY"].split(","), extra]
    output = scratch.play(*(f"--inventory={source}" for source in sources), status=4)
    assert "nccl/2.22.3 written, unverified: no module tool gpu5" in output
    assert re.search("No result on gpu1: .*Connection refused", output)
    assert "nccl/2.22.3 written, verified gpu[1,5]" in scratch.play()


def test_a_shared_folder_is_pruned_only_when_no_host_has_the_library(scratch):
    scratch.modulefiles = f"/home/shared{scratch.root.removeprefix('/var/tmp')}"
    scratch.add("nccl", "2.22.3")
    scratch.add("nccl", "2.22.3.1")
    scratch.play()
    scratch.sh('rm -r "$L/nccl/2.22.3.1"', ["gpu1"])
    output = scratch.play(prune=True)
    assert "shared with gpu5, where it is installed" in output
    assert "Drift: nccl/2.22.3.1 is on gpu5 but not on gpu1." in output

    scratch.sh('rm -r "$L/nccl/2.22.3.1"', ["gpu5"])
    assert "Prune when every host answers" in scratch.play(prune=True)
    assert scratch.sh('ls "$M/nccl"', ["gpu1"]) == ["2.22.3\n2.22.3.1"]
    assert "nccl/2.22.3.1 removed ctl,gpu[1-5],login" in scratch.play(prune=True, limit="all")
    assert scratch.after("module load nccl", "$LOADEDMODULES") == "nccl/2.22.3"


def test_installing_nvidias_wheel_from_the_host(scratch, node):
    sha256, wheel = node("gpu1").check_output("sha256sum /srv/lab/wheels/nvidia_nccl_cu12-2.22.3-*").split()
    install = [{"library": "nccl", "version": "2.22.3-cuda12", "source": wheel, "sha256": sha256}]
    assert "nccl/2.22.3-cuda12 written, verified gpu1" in scratch.play(install=install, limit="gpu1")
    assert scratch.sh('readlink "$L"/nccl/*/lib/libnccl.so', ["gpu1"]) == ["libnccl.so.2"]


def test_another_library_is_sent_from_the_admins_machine(scratch, node, tmp_path):
    (tmp_path / "zlib.yml").write_text(
        "{title: zlib, description: compression, library: libz.so, prepend: {LD_LIBRARY_PATH: '@lib@'}}"
    )
    wheel = tmp_path / "zlib.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("zlib/lib/libz.so.1", node("gpu1").file("/usr/lib/x86_64-linux-gnu/libz.so.1").content)
    sha256 = hashlib.sha256(wheel.read_bytes()).hexdigest()
    good = {"library": "zlib", "version": "1", "source": str(wheel), "sha256": sha256}
    install = [good, {**good, "version": "2", "sha256": "0" * 64}]
    output = scratch.play("--tags=zlib", status=2, catalogue=str(tmp_path), install=install)
    assert "zlib/1 written, verified gpu[1,5]" in output
    assert f"zlib/2 on gpu[1,5]: {wheel} has the SHA-256 {sha256}" in output
    assert scratch.sh(f'ls -A "$L/zlib"; find /var/tmp -name {sha256}') == ["1"] * 2

    (tmp_path / "zlib.yml").write_text("{title: zlib, description: compression, library: libz.so}")
    assert "another libz.so.1 is opened instead" in scratch.play(status=2, catalogue=str(tmp_path))


def test_a_version_without_quotes_keeps_its_last_zero(scratch, tmp_path):
    (tmp_path / "site.yml").write_text("modulefiles_versions: {cudnn: [9.10]}\n")
    assert "cudnn/9.10 on" in scratch.play("-e", f"@{tmp_path}/site.yml", status=2)
