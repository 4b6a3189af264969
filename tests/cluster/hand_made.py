"""A cluster as a site sets it up by hand after Slurm's quick start, on the bare lab."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

SLURM_CONF = """\
# slurm.conf, from the configurator
ClusterName=Handmade
SlurmctldHost=ctl
MpiDefault=none
ProctrackType=proctrack/cgroup
ReturnToService=2
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmdSpoolDir=/var/spool/slurmd
SlurmUser={user}
StateSaveLocation=/var/spool/slurmctld
SwitchType=switch/none
TaskPlugin=task/affinity,task/cgroup
Prolog=/etc/slurm/prolog
KillWait=30
selecttype = select/cons_tres
SelectTypeParameters=CR_Core
SlurmctldLogFile=/var/log/slurmctld.log
SlurmdLogFile=/var/log/slurmd.log
SlurmdParameters=config_overrides
GresTypes=gpu
{more}
Include nodes.conf
PartitionName=DEFAULT MaxTime=INFINITE State=UP
PartitionName=debug Nodes=ALL Default=YES
PartitionName=short Nodes=gpu2 MaxTime=30 \\
    PriorityTier=2
"""
NODES_CONF = (
    "NodeName=DEFAULT CPUs=8 Gres=gpu:4 State=UNKNOWN\nNodeName=gpu1 RealMemory=4000\nNodeName=gpu2 Feature=old\n"
)
PROLOG = '#!/bin/sh\necho "$SLURM_JOB_ID" >>/var/tmp/prolog-ran\n'
UNIT = "[Service]\n{settings}\nExecStart={command}\nDelegate=yes\n[Install]\nWantedBy=multi-user.target\n"

_LEFTOVERS = (
    "/etc/slurm/* /run/slurm /var/spool/slurm* /var/lib/gpufleet /etc/gpufleet /var/tmp/prolog-ran /var/log/slurm*.log "
    "/etc/systemd/system/slurm*.service /etc/systemd/system/slurm*.service.d /etc/systemd/system/gpufleet-*"
)
# These change by themselves, or with any new text of slurm.conf.
_MOMENTARY = {"BOOT_TIME", "HASH_VAL", "CPULoad", "FreeMem", "LastBusyTime", "SlurmdStartTime", "BootTime"}


class HandMade:
    def __init__(self, lab, node):
        self.lab, self.node, self.ctl, self.folder = lab, node, node("ctl"), "/etc/slurm"
        self.daemons = {"ctl": "slurmctld", **dict.fromkeys(lab.gpu_nodes, "slurmd")}

    def on_all(self, command):
        """In a login shell, where the site's users have Slurm's commands."""

        def run(name):
            return self.node(name).check_output("bash -lc %s", command.replace("DAEMON", self.daemons.get(name, "")))

        with ThreadPoolExecutor() as pool:
            return dict(zip(self.lab.nodes, pool.map(run, self.lab.nodes)))

    def slurm(self, command):
        return self.ctl.check_output("bash -lc %s", command)

    def put(self, names, path, text):
        for name in names:
            self.node(name).check_output(f"printf %s {shlex.quote(text)} >{path}")

    def install_packages(self):
        hosts = "\n".join(f"{address} {name}" for name, address in self.lab.addresses.items())
        self.on_all(f"echo '{hosts}' >>/etc/hosts; useradd --uid 2001 --home-dir /tmp user1")
        self.on_all("apt-get update && apt-get install --yes --no-install-recommends munge slurm-client DAEMON")
        key = self.ctl.check_output("base64 -w0 /etc/munge/munge.key")
        self.on_all(f"echo {key} | base64 -d >/etc/munge/munge.key && systemctl restart munge")

    def move_under_opt(self):
        """As `./configure --prefix=/opt/slurm` would have put it."""
        self.folder = "/opt/slurm/etc"
        self.on_all(
            "mkdir -p /opt/slurm/{bin,sbin,etc} && mv $(dpkg -L slurm-client | grep ^/usr/bin/s) /opt/slurm/bin && "
            "{ [ -z 'DAEMON' ] || mv /usr/sbin/DAEMON /opt/slurm/sbin; }"
        )
        profile = f"export PATH=/opt/slurm/bin:$PATH SLURM_CONF={self.folder}/slurm.conf\n"
        self.put(self.lab.nodes, "/etc/profile.d/slurm.sh", profile)

    def start(self, configless=False, user="slurm"):
        self.on_all(f"systemctl stop 'slurm*' 'gpufleet-*'; rm -rf {_LEFTOVERS}; systemctl reset-failed")
        have_files = ["ctl", "login"] if configless else self.lab.nodes
        more = "SlurmctldParameters=enable_configless" if configless else ""
        self.put(have_files, f"{self.folder}/slurm.conf", SLURM_CONF.format(user=user, more=more))
        self.put(have_files, f"{self.folder}/nodes.conf", NODES_CONF)
        self.put(have_files, f"{self.folder}/gres.conf", "Name=gpu File=/dev/nvidia[0-3]\n")
        self.put(have_files, f"{self.folder}/cgroup.conf", "ConstrainDevices=yes\n")
        self.put(self.lab.nodes, "/etc/slurm/prolog", PROLOG)
        self.on_all("chmod +x /etc/slurm/prolog")
        self.ctl.check_output(
            f"install -d -o {user} /var/spool/slurmctld; install -o {user} /dev/null /var/log/slurmctld.log"
        )
        is_own = self.folder != "/etc/slurm"
        for name, daemon in self.daemons.items():
            options = " --conf-server ctl" if configless and daemon == "slurmd" else ""
            command = f"{'/opt/slurm' if is_own else '/usr'}/sbin/{daemon} -D{options}"
            settings = f"Environment=SLURM_CONF={self.folder}/slurm.conf" if is_own else ""
            self.put([name], f"/etc/systemd/system/{daemon}.service", UNIT.format(settings=settings, command=command))
            self.node(name).check_output(f"systemctl daemon-reload && systemctl enable --now {daemon}")
        self.slurm("timeout 60 sh -c 'until [ \"$(sinfo -h -p debug -o %T)\" = idle ]; do sleep 0.5; done'")

    def copy_files(self, folder):
        names = ("slurm.conf", "nodes.conf", "gres.conf", "cgroup.conf")
        for name in names:
            (folder / name).write_text(self.ctl.file(f"{self.folder}/{name}").content_string)
        return [folder / name for name in names if name != "nodes.conf"]

    def starts(self):
        return self.on_all("systemctl show --property=InvocationID munge slurmctld slurmd")

    def shown(self):
        """What `scontrol show` says, by (node or partition, key)."""
        found = {
            ("", key): value for key, value in re.findall(r"^(\w+) += (.*)", self.slurm("scontrol show config"), re.M)
        }
        for line in self.slurm("scontrol -o show nodes; scontrol -o show partitions").splitlines():
            (_, name), *pairs = re.findall(r"(\w+)=(\S*)", line)
            found |= {(name, key): value for key, value in pairs}
        return {place: value for place, value in found.items() if place[1] not in _MOMENTARY}

    @contextmanager
    def running_job(self):
        """It has a step that runs throughout, and afterwards starts one on each node."""
        script = "srun sh -c 'until [ -e /home/end ]; do sleep 0.2; done' && srun nproc"
        submit = f"sbatch --parsable --no-requeue -N2 --gres=gpu:2 -o /dev/null --wrap {shlex.quote(script)}"
        job = self.lab.as_user("user1", submit).stdout.strip()
        try:
            self._await(f"squeue -h -s -j {job} | grep -q {job}.0")
            yield
            self.ctl.check_output("touch /home/end")
            self._await(f"scontrol show job {job} | grep -q JobState=COMPLETED")
        finally:
            print(self.slurm(f"scontrol show job {job}; scancel {job}; rm -f /home/end"))
            self._await('[ -z "$(squeue -h)" ]')

    def _await(self, condition):
        self.slurm(f"timeout 60 sh -c 'until {condition}; do sleep 0.2; done'")
