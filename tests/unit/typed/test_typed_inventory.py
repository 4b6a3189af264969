"""Values without quotes, through the real Ansible. No host is contacted."""

import base64
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

CLUSTER = "[slurm_controller]\nhead\n[monitoring]\nhead\n[compute]\nnode1 gpufleet_profile=cpu\n"
PROFILE = "gpufleet_profiles: {cpu: {sockets: 01, cores_per_socket: 010, memory_mb: 64_000}}\n"
SHOW = """
- import_playbook: FIRST
- hosts: all
  gather_facts: false
  vars: PLAY_VARIABLES
  tasks:
    - debug:
        msg: "SHOWN{{ dict(names | zip(query('vars', *names))) | to_json | b64encode }}SHOWN"
      run_once: true
"""


class Site:
    """Its ansible.cfg knows nothing of gpufleet, but where the collection is."""

    def __init__(self, folder, repository):
        self.folder, self.repository = folder, repository
        self.write("ansible.cfg", f"[defaults]\ninventory=inventory\ncollections_path={repository}/collections\n")
        self.write("inventory/hosts.ini", "node1\n")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def run(self, program, *arguments):
        argv = [Path(sys.executable).with_name(program), *arguments]
        environment = {**os.environ, "ANSIBLE_CONFIG": str(self.folder / "ansible.cfg")}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(argv, cwd=self.folder, env=environment, **options)

    def play(self, playbook, *arguments):
        return self.run("ansible-playbook", self.repository / playbook, "--connection=local", *arguments)

    def values(self, names, *arguments, play_variables="{}"):
        first = str(self.repository / "playbooks/require-hosts.yml")
        self.write("show.yml", SHOW.replace("FIRST", first).replace("PLAY_VARIABLES", play_variables))
        done = self.play(self.folder / "show.yml", "-e", json.dumps({"names": list(names)}), *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(base64.b64decode(done.stdout.split("SHOWN")[1]))


@pytest.fixture
def site(tmp_path, repository):
    return Site(tmp_path, repository)


def test_slurm_and_prometheus_get_what_was_typed(site):
    site.write("inventory/hosts.ini", CLUSTER)
    site.write(
        "inventory/group_vars/all.yml",
        PROFILE + "long: 72:00:00\n"
        "slurm_settings: {MaxJobCount: 100_000, PreemptMode: off, DisableRootJobs: on, KillWait: 45}\n"
        "slurm_node_settings: {Features: [no, 9.10, 2024-01-01]}\n"
        "slurm_gres: [{AutoDetect: off, Name: nic, Type: 0100, Count: 2}]\n"
        "slurm_partitions:\n"
        "  010: {groups: [compute], default: yes, settings: {MaxTime: 12:00:00, DefaultTime: 30:00, Hidden: no}}\n"
        "  no: {groups: [compute], settings: {MaxTime: '{{ long }}', AllowGroups: off}}\n"
        "prometheus_exporters:\n"
        "  - name: 007\n    hosts: compute\n    port: 09400\n"
        "    settings: {honor_labels: yes, sample_limit: 1_000, params: {module: [no], v: [1]}}\n",
    )
    done = site.play("playbooks/render.yml", "-e", f"render_folder={site.folder}/out")
    assert done.returncode == 0, done.stdout + done.stderr
    assert set((site.folder / "out/slurm/slurm.conf").read_text().split()) >= {
        *("PartitionName=010", "MaxTime=12:00:00", "DefaultTime=30:00", "Hidden=NO", "Default=YES"),
        *("PartitionName=no", "MaxTime=72:00:00", "AllowGroups=off", "Features=no,9.10,2024-01-01"),
        *("MaxJobCount=100000", "PreemptMode=off", "DisableRootJobs=YES", "KillWait=45", "CoresPerSocket=10"),
    }
    assert "AutoDetect=off Name=nic Type=0100 Count=2" in (site.folder / "out/slurm/gres.conf").read_text()
    jobs = yaml.safe_load((site.folder / "out/prometheus/prometheus.yml").read_text())["scrape_configs"]
    job = next(job for job in jobs if job["job_name"] == "007")
    assert (job["honor_labels"], job["sample_limit"], job["params"]) == (True, 1000, {"module": ["no"], "v": ["1"]})


def test_render_shows_and_checks_the_flags_of_prometheus(site):
    def render(flags):
        site.write("inventory/group_vars/all.yml", f"{PROFILE}prometheus_retention_time: 5d\nprometheus_flags: {flags}")
        return site.play("playbooks/render.yml", "--diff", "-e", f"render_folder={site.folder}/out")

    site.write("inventory/hosts.ini", CLUSTER)
    done = render("{query.timeout: 5m, web.user-assets: null}")
    assert done.returncode == 0, done.stdout + done.stderr
    text = (site.folder / "out/prometheus/flags").read_text()
    assert "--storage.tsdb.retention.time=5d --query.timeout=5m" in text
    assert "--web.user-assets" not in text
    assert f"+{text.splitlines()[-1]}" in done.stdout

    done = render("{config.file: /etc/other.yml}")
    assert (done.returncode, "prometheus_flags: --config.file comes from the role" in done.stdout) == (2, True)
    assert (site.folder / "out/prometheus/flags").read_text() == text


def test_every_source_of_variables_is_read_as_typed_and_other_variables_are_left_alone(site):
    site.write(
        "inventory/hosts.ini",
        'node1 health_driver_version="535.10" slurm_switch=1e3 their_version=9.10\n'
        "[all:vars]\nslurm_power_password = 12#34\nmodulefiles_versions={'cudnn': [9.10, 9.1]}\nslurm_uid=0100\n",
    )
    site.write("inventory/more.yml", "all:\n  hosts:\n    node1: {slurm_power_user: 0x10}\n")
    site.write(
        "inventory/group_vars/all.yml",
        "their_mode: 0755\ncuda: 12.10\nbenchmark_nccl_tests_path: /opt/cuda-{{ cuda }}/bin\n"
        "ours: &ours {uid: 0100, groups: [no, 010]}\nbase_users: [{<<: *ours, name: 007}]\n"
        "base_shared_folders: [{path: /a, mode: 0755}, {path: /b, mode: 1777}]\n"
        "slurm_database_password: '{{ secret }}'\nmunge_key: !unsafe '{{ 010 }}'\n"
        "slurm_packages: {b: '{{ 12 }}'}\nbase_address: '{{ missing }}'\n"
        "base_firewall_zone: '{{ base_address | default(cuda) }}'\n"
        "slurm_power_idle_seconds: 30:00\nbenchmark_tolerance: 0.10\nhealth_service_drain: on\n"
        "grafana_repository_key_checksum: \"{{ '{{ cuda }}' }}\"\n",
    )
    site.write("inventory/host_vars/node1/plain.yml", "slurm_backup_schedule: 3:30\n")
    site.write("inventory/host_vars/node1/vault.yml", "secret: 0123456\n")
    site.write("password", "a password\n")
    vault = "--vault-password-file=password"
    site.run("ansible-vault", "encrypt", vault, "inventory/host_vars/node1/vault.yml").check_returncode()
    site.write("extra.yml", "maintenance_name: 2027-01-05\n")
    expected = {
        "health_driver_version": "535.10",
        "slurm_switch": "1e3",
        "slurm_power_password": "12#34",
        "modulefiles_versions": {"cudnn": ["9.10", "9.1"]},
        "slurm_uid": 100,
        "slurm_power_user": "0x10",
        "benchmark_nccl_tests_path": "/opt/cuda-12.10/bin",
        "base_users": [{"name": "007", "uid": 100, "groups": ["no", "010"]}],
        "base_shared_folders": [{"path": "/a", "mode": "0755"}, {"path": "/b", "mode": "1777"}],
        "slurm_database_password": "0123456",
        "munge_key": "{{ 010 }}",
        "grafana_repository_key_checksum": "{{ cuda }}",
        "slurm_packages": {"b": "12"},
        "base_firewall_zone": "12.10",
        "slurm_power_idle_seconds": 1800,
        "benchmark_tolerance": 0.1,
        "health_service_drain": True,
        "slurm_backup_schedule": "3:30",
        "maintenance_name": "2027-01-05",
        "grafana_version": "12.10",
        "benchmark_partition": "010",
        "modulefiles_defaults": {"nccl": "2.20"},
        "their_version": 9.1,
        "their_mode": 0o755,
        "ours": {"uid": 64, "groups": [False, 8]},
    }
    options = [vault, "-e@extra.yml", "-e{grafana_version: 12.10}", "-ebenchmark_partition=010"]
    assert site.values(expected, *options, play_variables="{modulefiles_defaults: {nccl: 2.20}}") == expected


def test_a_variable_keeps_its_spelling_however_a_longer_text_picks_it(site):
    site.write(
        "inventory/group_vars/all.yml",
        "times: {short: 1:30:00}\nversions: [12.10]\nlong: 36:00:00\nslurm_settings:\n"
        "  A: \"2-{{ times['short'] }}\"\n"
        "  B: /opt/{{ versions[0] }}/{{ missing | default(long) }}/{{ 1 + 1 }}\n"
        "  C: '{% if long %}{{ long }}{% else %}1:00{% endif %}'\n"
        "  D: '{% raw %}{{ long }}{% endraw %}'\n",
    )
    [found] = site.values(["slurm_settings"]).values()
    assert found == {"A": "2-1:30:00", "B": "/opt/12.10/36:00:00/2", "C": "36:00:00", "D": "{{ long }}"}


def test_a_filter_for_text_gets_the_spelling_and_a_calculation_gets_the_number(site):
    site.write(
        "inventory/group_vars/all.yml",
        "long: 36:00:00\nversion: 12.10\nslurm_settings:\n"
        '  A: "{{ long | string }}"\n'
        "  B: /opt/{{ version|replace('.', '-') }}/{{ long | default(0) | trim }}\n"
        "  C: \"{{ 'a | string' }}\"\n"
        '  D: "{{ (long // 60) | string }}"\n',
    )
    [found] = site.values(["slurm_settings"]).values()
    assert found == {"A": "36:00:00", "B": "/opt/12-10/36:00:00", "C": "a | string", "D": "2160"}


def test_mappings_that_ansible_merges_keep_their_words(site, monkeypatch):
    monkeypatch.setenv("ANSIBLE_HASH_BEHAVIOUR", "merge")
    site.write("inventory/group_vars/all.yml", "slurm_settings: {A: 12:00:00, PreemptMode: off, B: no}\n")
    site.write("inventory/host_vars/node1.yml", "slurm_settings:\n  C: 010\n  QOS: no\n")
    [merged] = site.values(["slurm_settings"]).values()
    assert merged == {"A": "12:00:00", "PreemptMode": "off", "B": False, "C": "010", "QOS": "no"}


def lookalike(rng):
    """Text that YAML or Python takes for something else."""
    number = rng.randrange(1, 1000)
    return rng.choice(
        [
            f"{number}:{rng.randrange(60):02}",
            f"{number}:{rng.randrange(60):02}:{rng.randrange(60):02}",
            f"0{number:o}",
            f"{number}.{rng.randrange(10)}0",
            f"{number}_{rng.randrange(100)}",
            f"{number}e{rng.randrange(9)}",
            f"{number}.0e+{rng.randrange(9)}",
            f"+{number}",
            hex(number),
            bin(number),
            f"20{rng.randrange(10, 99)}-0{rng.randrange(1, 10)}-1{rng.randrange(10)}",
            rng.choice([str.lower, str.upper, str.title])(rng.choice(["yes", "no", "on", "off", "true", "false"])),
        ]
    )


@pytest.mark.parametrize("seed", [1, 2])
def test_any_text_arrives_as_a_value_an_item_and_a_key(site, seed):
    rng = random.Random(seed)
    texts = [lookalike(rng) for _ in range(150)]
    entries = "".join(
        rng.choice(
            ["  k{0}: {{{1}: [{1}, a, {1}]}} # é\n", "  k{0}:\n    {1}:\n    - {1}\n    - a\n    -   {1}\n"]
        ).format(*pair)
        for pair in enumerate(texts)
    )
    values = "".join(f"  é{number}: {text}\n" for number, text in enumerate(texts))
    content = f"\ufeff---\nmodulefiles_versions:\n{entries}benchmark_env:\n{values}"
    site.write("inventory/group_vars/all.yml", content.replace("\n", "\r\n") if seed == 1 else content)
    found = site.values(["modulefiles_versions", "benchmark_env"])
    assert list(found["modulefiles_versions"].values()) == [{text: [text, "a", text]} for text in texts]
    assert list(map(str, found["benchmark_env"].values())) == texts


def test_what_cannot_be_known_is_refused_with_its_line_even_outside_the_limit(site):
    site.write("inventory/hosts.ini", CLUSTER + "node2 gpufleet_profile=cpu slurm_switch=False\n")
    site.write(
        "inventory/group_vars/all.yml",
        "theirs: {9.1: a, 9.10: b}\nslurm_cluster_name: no\nslurm_accounts_qos:\n  short: {max_hours: 1:30}\n"
        "slurm_partitions: {9.1: {}, 9.10: {}}\n",
    )
    site.write("inventory/host_vars/node2.json", '{"health_driver_version": 535.10}')
    done = site.play("playbooks/render.yml", "--limit=head", "-e", f"render_folder={site.folder}/out")
    assert done.returncode == 2
    assert not (site.folder / "out").exists()
    for message in (
        "hosts.ini, line 7: slurm_switch takes text",
        'all.yml, line 2: slurm_cluster_name takes text, but is read as a switch. Write \\"no',
        "all.yml, line 4: max_hours takes a plain number, and YAML would read 1:30 as 90",
        "all.yml, line 5: YAML takes the keys 9.1 and 9.10 of slurm_partitions for one",
        "node2.json: health_driver_version takes text, but is read as a number",
    ):
        assert message in done.stdout
    assert "keys 9.1 and 9.10 of theirs" not in done.stdout


@pytest.mark.parametrize(
    ("playbook", "name"),
    [
        ("update-modulefile.yml", "gpufleet_modulefiles_dir"),
        ("playbooks/health-check.yml", "health_driver_version"),
        ("playbooks/monitoring.yml", "grafana_package"),
    ],
)
def test_a_playbook_for_any_inventory_refuses_only_its_own_values(site, playbook, name):
    site.write("inventory/group_vars/all.yml", f"base_address: no\n{name}: off\n")
    done = site.play(playbook, "--check")
    assert done.returncode == 2
    assert f"all.yml, line 2: {name} takes text" in done.stdout
    assert "base_address takes text" not in done.stdout


@pytest.mark.parametrize(("typed", "result"), [("010", "SwitchName=010"), ("no", "slurm_switch takes text")])
def test_a_sites_own_playbook_needs_no_check_first(site, typed, result):
    site.write("inventory/hosts.ini", CLUSTER)
    site.write("inventory/group_vars/all.yml", f"{PROFILE}slurm_switch: {typed}\n")
    task = "gpufleet.cluster.render: {program: slurm, folder: out, family: Debian}"
    site.write("own.yml", f"- hosts: head\n  gather_facts: false\n  tasks:\n    - {task}\n")
    done = site.play(site.folder / "own.yml", "--diff")
    assert result in done.stdout
    assert (done.returncode == 0) == (typed == "010")
