"""Accounts, backups and restores, on the real MariaDB and slurmdbd."""

import re
import time

import pytest

BACKUPS, COPIES = "/var/backups/gpufleet", "/home/.gpufleet-backups/lab"
ACCOUNTS = ("playbooks/slurm.yml", "--tags", "accounts", "--limit", "ctl")


@pytest.fixture
def ctl(node):
    return node("ctl")


@pytest.fixture
def submit(lab, ctl, eventually):
    """Start a job of user1 with two GPUs, and return its id once the database shows it."""
    jobs = []

    def start(script):
        # Slurm 22.05 records no GPUs for a job that starts before its node has registered with a new slurmctld.
        eventually(lambda: "SlurmdStartTime=None" not in ctl.check_output("scontrol show nodes"))
        done = lab.as_user("user1", f"sbatch --parsable --gres=gpu:2 --output=/dev/null --wrap '{script}'")
        assert done.rc == 0, done.stderr
        jobs.append(done.stdout.strip())
        eventually(lambda: "gres/gpu=2" in record(ctl, jobs[-1]))
        return jobs[-1]

    yield start
    ctl.run(f"scancel {' '.join(jobs)}")


def record(ctl, job):
    return ctl.check_output(f"sacct -nPX -j {job} -o State,Account,AllocTRES")


def restore(lab, backup, *arguments, **switches):
    variables = {f"restore_{name}": value for name, value in {"from": backup, **switches}.items()}
    return lab.play("playbooks/restore.yml", *arguments, variables=variables)


def test_a_job_is_charged_to_its_account_and_its_script_is_stored(ctl, submit, eventually):
    job = submit("echo the-script")
    assert "|research|" in record(ctl, job)
    eventually(lambda: "echo the-script" in ctl.check_output(f"sacct --batch-script -j {job}"))
    assert ctl.check_output("sshare -nP -A research,students -o Account,RawShares").split()[0] == "research|3"


def test_a_user_sees_only_their_own_command_lines(lab, submit, eventually):
    sacct = "sacct -aP -E now+1hour -o SubmitLine"
    submit("echo my-token")
    eventually(lambda: "my-token" in lab.as_user("user1", sacct).stdout)  # a moment later than by the job's number
    other = lab.as_user("user2", sacct)
    assert (other.rc, "my-token" in other.stdout) == (0, False)


def test_the_database_is_private(ctl):
    conf = ctl.file("/etc/slurm/slurmdbd.conf")
    assert (conf.user, conf.mode) == ("slurm", 0o600)
    assert re.findall(r"\S+:3306", ctl.check_output("ss -Hltn")) == ["127.0.0.1:3306"]
    assert ctl.run("runuser -u user1 -- mariadb -u slurm slurm_acct_db -e 'SELECT 1'").rc != 0


def test_accounts_are_previewed_set_once_and_deleted_only_on_request(lab, ctl, assert_unchanged):
    guests = {"slurm_accounts_tree": {"guests": {"parent": "research", "max_gpus": 2, "users": ["user2"]}}}

    def accounts():
        return ctl.check_output("sacctmgr -nP show associations format=Account,User,GrpTRES").split()

    before = accounts()
    try:
        preview = lab.play(*ACCOUNTS, "--check", "--diff", variables=guests)
        assert "sacctmgr add account name=guests" in preview.stdout
        assert accounts() == before
        assert lab.play(*ACCOUNTS, variables=guests).returncode == 0
        assert set(accounts()) == {*before, "guests||gres/gpu=2", "guests|user2|"}
        assert_unchanged(lab.play(*ACCOUNTS, variables=guests))
    finally:
        pruned = lab.play(*ACCOUNTS, variables={"slurm_accounts_prune": True})
    assert accounts() == before, pruned.stdout


def test_history_comes_back_into_an_empty_database_while_a_job_runs(lab, ctl, submit, eventually):
    finished, running = submit("true"), submit("sleep 600")
    eventually(lambda: record(ctl, finished).startswith("COMPLETED"))
    assert ctl.service("gpufleet-backup.timer").is_enabled
    ctl.check_output("systemctl start gpufleet-backup.service")
    backup = ctl.check_output(f"ls -d {BACKUPS}/*Z | tail -n 1")
    assert ctl.check_output(f"find {backup} -perm /077") == ""

    assert "is not empty" in restore(lab, backup).stdout
    assert "would kill or forget" in restore(lab, backup, overwrite=True, state=True).stdout

    ctl.check_output("systemctl stop slurmdbd && mariadb -e 'DROP DATABASE slurm_acct_db'")
    restored = restore(lab, backup)
    assert restored.returncode == 0, restored.stdout
    assert re.match(r"COMPLETED\|research\|.*gres/gpu=2", record(ctl, finished))
    assert ctl.check_output(f"squeue -h -j {running} -o %T") == "RUNNING"
    ctl.check_output(f"scancel {running}")
    eventually(lambda: re.match(r"CANCELLED.*gres/gpu=2", record(ctl, running)))
    submit("true")


def test_a_killed_backup_shows_in_the_metrics_and_the_next_one_reaches_the_share(ctl, node, lab, eventually):
    def failed():
        return ctl.check_output("sed -n 's/^gpufleet_backup_failed //p' /var/lib/gpufleet/metrics/backup.prom")

    assert failed() == "0"
    ctl.check_output(
        "systemctl start --no-block gpufleet-backup && timeout 20 sh -c %s",
        "until systemctl kill --kill-who=main --signal=KILL gpufleet-backup; do :; done",
    )
    eventually(lambda: failed() == "1" and ctl.run("systemctl is-failed gpufleet-backup").rc == 0)
    ctl.check_output("systemctl start gpufleet-backup")
    assert failed() == "0"
    copy = f"{COPIES}/{ctl.check_output(f'ls {BACKUPS} | grep Z$ | tail -n 1')}"
    assert f"ok    {copy}" in ctl.check_output("gpufleet backup --list")
    assert node("login").file(f"{copy}/database.sql.gz").exists
    assert "Permission denied" in lab.as_user("user1", f"ls {copy}").stderr


@pytest.mark.thorough
def test_the_old_queue_comes_back_held_and_no_job_runs_twice(lab, node, ctl, eventually):
    runs = "/home/user1/restored-runs"

    def sbatch(options, script="true"):
        done = lab.as_user("user1", f"sbatch --parsable --output=/dev/null -w gpu1 {options} --wrap '{script}'")
        assert done.rc == 0, done.stderr
        return done.stdout.strip()

    eventually(lambda: not ctl.check_output("squeue -h"))
    try:
        running = sbatch("", f"echo running >> {runs}; until test -e {runs}.end; do sleep 0.2; done")
        waiting = sbatch(f"--dependency=afterany:{running} --array=1-2", f"echo waiting >> {runs}")
        held, survivor = sbatch("--hold", "echo held"), sbatch("-w gpu3", "sleep 600")
        eventually(lambda: ctl.file(runs).exists and record(ctl, survivor).startswith("RUNNING"))
        ctl.check_output("systemctl restart slurmctld")  # so that it has saved its state
        backup = ctl.check_output("gpufleet backup")
        missed_at = time.monotonic() + 22  # until then, Slurm takes a job that its node lacks for one that is starting
        ctl.check_output(f"scancel {held} && touch {runs}.end")
        newer = sbatch("")
        eventually(lambda: ctl.check_output("squeue -h -o %i") == survivor and time.monotonic() > missed_at)
        ctl.check_output("scontrol update NodeName=gpu2 State=DRAIN Reason='a newer drain'")
        conf = ctl.file("/etc/slurm/slurm.conf").content

        restored = restore(lab, backup, overwrite=True, state=True, discard_jobs=True)
        assert restored.returncode == 0, restored.stdout
        assert f"scancel {running},{waiting}" in restored.stdout
        assert f"scontrol release {survivor}" in restored.stdout
        assert ctl.file("/etc/slurm/slurm.conf").content == conf
        assert ctl.check_output("sinfo -h -n gpu2 -o %E") == "a newer drain"
        assert "echo held" in ctl.check_output(f"scontrol write batch_script {held} -")

        def is_requeued():
            """Slurm misses the job only when its node registers, and not in slurmctld's first 20 seconds."""
            node("gpu1").check_output("systemctl restart slurmd")
            return ctl.check_output(f"squeue -h -j {running} -o %T") == "PENDING"

        eventually(is_requeued, interval_s=5)
        expected = {f"{survivor} RUNNING 0", *(f"{job} PENDING 0" for job in (running, waiting, held))}
        assert set(ctl.check_output("squeue -h -o '%F %T %Q'").splitlines()) == expected
        newest = sbatch("")
        assert int(newest) > int(newer)
        eventually(lambda: record(ctl, newest).startswith("COMPLETED"))
        assert ctl.file(runs).content_string.split() == ["running", "waiting", "waiting"]
    finally:
        ctl.run(f"scancel --user=user1; scontrol update NodeName=gpu2 State=RESUME; rm -f {runs} {runs}.end")


@pytest.mark.thorough
def test_gpufleets_own_records_come_back_without_slurm_noticing(lab, ctl, eventually):
    samples, note = "/var/lib/gpufleet/controller/jobs.sqlite", "/var/lib/gpufleet/benchmark/note"
    first_span = (
        "import sqlite3, sys; print(sqlite3.connect(sys.argv[1]).execute('SELECT min(since) FROM spans').fetchone())"
    )

    def facts():
        daemons = ctl.check_output("systemctl show --property=MainPID slurmctld slurmdbd")
        return daemons, ctl.check_output("python3 -c %s %s", first_span, samples), ctl.check_output(f"cat {note}")

    ctl.check_output(f"install -d -m 700 $(dirname {note}) && echo kept > {note}")
    try:
        eventually(lambda: ctl.file(samples).exists and "None" not in facts()[1], timeout_s=90)
        before, backup = facts(), ctl.check_output("gpufleet backup")
        ctl.check_output(f"systemctl stop gpufleet-controller && rm {note} {samples}*")
        restored = restore(lab, backup, database=False, health=True, benchmarks=True)
        assert restored.returncode == 0, restored.stdout
        assert facts() == before
        eventually(lambda: '"problem": null' in ctl.run("gpufleet status --json").stdout)
    finally:
        ctl.run(f"rm -f {note}; systemctl start gpufleet-controller")


def test_sreport_shows_gpu_hours(ctl, submit, eventually):
    """Usage is summed for past hours only, so the job's record is moved to three hours of yesterday."""
    job = submit("true")
    eventually(lambda: record(ctl, job).startswith("COMPLETED"))
    start = int(ctl.check_output("date -d 'yesterday 03:00' +%s"))
    end = start + 3 * 3600
    first, last = (ctl.check_output(f"date -d @{time} +%FT%T") for time in (start, end))
    backdate = f"""
        UPDATE lab_job_table SET time_submit={start}, time_eligible={start}, time_start={start}, time_end={end}
        WHERE id_job={job};
        INSERT INTO lab_event_table (time_start, time_end, cluster_nodes, reason, tres)
        SELECT {start}, {end}, cluster_nodes, reason, tres FROM lab_event_table WHERE node_name='' LIMIT 1"""
    tidy = f"DELETE FROM lab_job_table WHERE id_job={job}; DELETE FROM lab_event_table WHERE time_start={start}"
    try:
        ctl.check_output("mariadb slurm_acct_db -e %s", backdate)
        ctl.check_output(f"sacctmgr -i rollup {first} {last}")
        report = f"sreport -nP -t hours -T gres/gpu cluster UserUtilizationByAccount start={first} end={last}"
        assert ctl.check_output(f"{report} format=Login,Account,Used") == "user1|research|6"
    finally:
        ctl.run("mariadb slurm_acct_db -e %s", tidy)


@pytest.fixture
def playbook(tmp_path):
    """The database's role alone."""
    path = tmp_path / "database.yml"
    planned = "{slurm_host: {family: Debian}, slurm_plan: {settings: {slurmuser: slurm}}}"
    path.write_text(f"[{{hosts: ctl, become: true, vars: {planned}, roles: [gpufleet.cluster.slurm_database]}}]")
    return path


def test_a_broken_override_leaves_slurmdbd_on_its_old_configuration(lab, ctl, playbook):
    before = ctl.file("/etc/slurm/slurmdbd.conf").content_string
    run = lab.play(playbook, variables={"slurm_database_settings": {"NoSuchKey": 1}})
    assert run.returncode != 0
    assert re.search(r"(error|fatal): .*NoSuchKey", run.stdout), run.stdout
    assert ctl.file("/etc/slurm/slurmdbd.conf").content_string == before
    assert ctl.check_output("sacctmgr -nP show clusters format=Cluster") == "lab"


def test_a_foreign_configuration_is_adopted_only_on_request_and_no_password_shows(lab, ctl, playbook):
    conf = "/etc/slurm/slurmdbd.conf"
    ours = ctl.file(conf).content_string
    password = re.search(r"StoragePass=(.+)", ours)[1]
    try:
        ctl.check_output(f"sed -i 1d {conf}")
        refused = lab.play(playbook, "-vvv", "--diff")
        assert "was not written by gpufleet" in refused.stdout
        assert ctl.file(conf).content_string != ours
    finally:
        adopted = lab.play(playbook, "-vvv", "--diff", variables={"slurm_database_adopt": True})
        copy = ctl.run(f"cat {conf}.before-gpufleet* && rm {conf}.before-gpufleet*").stdout
    assert (ctl.file(conf).content_string, copy) == (ours, ours.partition("\n")[2])
    assert password not in refused.stdout + adopted.stdout
    assert ctl.check_output("sacctmgr -nP show clusters format=Cluster") == "lab"
