"""Submit the installed job scripts as a user."""

import re
import shlex
from contextlib import contextmanager
from pathlib import PurePosixPath

SCRIPTS = "/usr/local/share/gpufleet/jobs"


class UserSession:
    """user1 in a folder of their own."""

    def __init__(self, lab):
        self._lab, self.jobs = lab, []
        self.folder = PurePosixPath(lab.as_user("user1", "mktemp -d -p ~").stdout.strip())

    def run(self, command):
        return self._lab.as_user("user1", f"cd {self.folder} && PATH={self.folder}:$PATH && {command}")

    def write(self, name, program):
        assert self.run(f"printf %s {shlex.quote(program)} >{name} && chmod +x {name}").rc == 0

    def submit(self, options, script, command):
        submitted = self.run(f"sbatch --parsable --time=5 {options} {SCRIPTS}/{script}.sbatch {command}")
        assert submitted.rc == 0, submitted.stderr
        self.jobs.append(submitted.stdout.strip())
        return self.jobs[-1]

    def log(self, pattern):
        return self.run(f"cat slurm-{pattern}.out").stdout

    def ending(self, job):
        """Like FAILED 3:0, or None while the job lasts."""
        ended = re.search(
            r"JobState=(COMPLETED|FAILED) .*ExitCode=(\S+)", self.run(f"scontrol -o show job {job}").stdout
        )
        return ended and " ".join(ended.groups())


@contextmanager
def session(lab, eventually):
    """Afterwards its jobs and its folder are gone."""
    user = UserSession(lab)
    try:
        yield user
    finally:
        if user.jobs:
            user.run(f"scancel {' '.join(user.jobs)}")
            eventually(lambda: not user.run(f"squeue --noheader --jobs={','.join(user.jobs)}").stdout)
        user.run(f"rm -r {user.folder}")
