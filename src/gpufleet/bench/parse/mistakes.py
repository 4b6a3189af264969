"""Recognise messages that show a mistake in how a test was launched. Such a run says nothing about a node."""

from __future__ import annotations

import re

from gpufleet.bench.runs import Mistake

_CUDA = r"(?:CUDA|Cuda) failure [^']{0,80}'"
_BAD_OPTION = ": (?:unrecognized|invalid|Error: unknown) option"


class Mistakes:
    def __init__(self, by_message: dict[str, Mistake]) -> None:
        self._by_message = by_message
        self._any = re.compile("|".join(by_message))

    def in_line(self, line: str) -> Mistake | None:
        if not self._any.search(line):
            return None
        return next(mistake for message, mistake in self._by_message.items() if re.search(message, line))


REFUSED_FLAGS = Mistake("nccl-tests refused its flags", "Check them against its --help")

# Every line is searched for these. To keep that fast, begin each alternative with a plain letter.
BEFORE_THE_HEADER = Mistakes(
    {
        r"not enough slots available|All nodes which are allocated for this job are already filled"
        r"|more processes than the ppr|binding more\s*$|More processors requested than permitted": Mistake(
            "more tasks were asked for than the nodes have slots", "Check -np, the host file and the allocation"
        ),
        r"Unable to allocate resources|Unable to create (?:job )?step|Invalid generic resource"
        r"|Batch job submission failed": Mistake(
            "Slurm refused the request", "Check the partition, the account, and the numbers of nodes, tasks and GPUs"
        ),
        r"appears to have been direct launched|not built with SLURM's PMI|PMI2?_Init failed"
        r"|Invalid MPI (?:type|plugin)|annot (?:create context for mpi|load PMIx library|find mpi plugin)"
        r"|Couldn't find the specified plugin name for mpi": Mistake(
            "MPI and Slurm share no process manager", "Choose one from `srun --mpi=list`, or use mpirun"
        ),
        r"detected an attempt to run as root": Mistake(
            "mpirun refuses to run as root", "Run it as a user, or add --allow-run-as-root"
        ),
        r"was unable to (?:launch|find) the specified (?:application|executable)|execvp error on file"
        r"|symbol lookup error: |version `\w{1,20}_[\d.]+' not found": Mistake(
            "the program or one of its libraries is missing or of another version", "Check its path and modules"
        ),
        rf"srun{_BAD_OPTION}|mpirun{_BAD_OPTION}|mpiexec{_BAD_OPTION}|prterun{_BAD_OPTION}"
        r"|unable to open the hostfile|requested component was not found"
        r"|No components were able to be opened in the pml": Mistake(
            "the launcher refused its options", "Check its flags, its host file and its MCA settings"
        ),
        r"Host key verification failed|Permission denied \(publickey|ssh: Could not resolve hostname": Mistake(
            "mpirun could not log in to a node", "Check the host names and ssh keys, or use srun"
        ),
        r"invalid sizes? (?:specified )?for '|Option -\w \([\w ]+\) requires NCCL|requires enabling symmetric memory"
        r"|device_cta_count \(-V\) must": REFUSED_FLAGS,
        r"An error occurred in MPI_Init|Fatal error in (?:PMPI|MPI|internal)_Init"
        r"|unable to reliably start one or more daemons": Mistake(
            "MPI did not start", "Check that every node has the same MPI, and try a small MPI program", may_be_node=True
        ),
    }
)

DURING_A_TEST = Mistakes(
    {
        rf"{_CUDA}invalid device ordinal|Invalid number of GPUs": Mistake(
            "it asked for more GPUs than it could see",
            "Tasks on a node times -g must not exceed its GPUs, and --gpus-per-task hides the others. "
            "If the numbers are right, run `gpufleet check` there",
            may_be_node=True,
        ),
        rf"{_CUDA}no CUDA-capable device": Mistake(
            "it could see no GPU",
            "Ask for GPUs with --gpus-per-node. If the job did, run `gpufleet check` there",
            may_be_node=True,
        ),
        rf"{_CUDA}(?:CUDA driver version is insufficient|CUDA driver is a stub|forward compatibility was attempted"
        r"|system has unsupported display driver|the provided PTX was compiled)": Mistake(
            "its CUDA does not fit the driver",
            "Build nccl-tests and NCCL for the CUDA version that nvidia-smi shows",
            may_be_node=True,
        ),
        rf"{_CUDA}(?:no kernel image is available|invalid device function|named symbol not found)": Mistake(
            "it was not built for these GPUs", "Build nccl-tests and NCCL with their NVCC_GENCODE"
        ),
        rf"{_CUDA}(?:out of memory|(?:all )?CUDA-capable device(?:s|\(s\)) (?:is/)?are busy)": Mistake(
            "a GPU was full or in use", "Lower -e, and look for other processes with nvidia-smi"
        ),
        r"Duplicate GPU detected|Multiple Ranks are using the same GPU": Mistake(
            "two ranks were given the same GPU", "Start one task for each GPU, with -g 1"
        ),
        r"Incompatible NCCL versions|Mismatched NCCL version": Mistake(
            "versions of NCCL were mixed", "Load the same NCCL everywhere, and build nccl-tests with it"
        ),
        r"Error while (?:creating|attaching to) shared memory segment|failed to extend /dev/shm"
        r"|posix_fallocate failed : No space": Mistake(
            "/dev/shm is too small or full", "Clear it, or give the container more with --shm-size"
        ),
        r"ibv_(?:reg_mr|create_cq|create_qp)\w* failed with error Cannot allocate memory": Mistake(
            "it is not allowed to lock enough memory", "Make `ulimit -l` unlimited inside jobs", may_be_node=True
        ),
        r"no socket interface found|Error: network \S+ not found": Mistake(
            "the network that its variables name was not found",
            "Check NCCL_SOCKET_IFNAME and NCCL_NET",
            may_be_node=True,
        ),
        r"NCCL failure \S+ 'invalid (?:usage|argument)|Unrecognized (?:element|prefix) token"
        r"|[Nn]o algorithm/protocol available|This test requires \w+ support|is not supported by this test"
        r"|and 2 requires CUDA P2P|Invalid alltoallv traffic matrix": Mistake(
            "NCCL refused its settings",
            "Check the flags and the NCCL variables. NCCL_DEBUG=WARN shows which",
            may_be_node=True,
        ),
    }
)

# These errors count as faults, even if other ranks report a launch mistake.
HARDWARE_ERROR = re.compile(rf"{_CUDA}(?:uncorrectable|unspecified launch failure|unknown error|hardware stack error)")

_FIO_OPTIONS = Mistake("fio refused its options", "Check the command line and the job file")
_FIO_ENGINE = Mistake("this fio or this kernel lacks the I/O engine", "Choose one from `fio --enghelp`")
_FIO_INVALID = Mistake("its options do not fit the file system", "Check size, bs and direct")
_FIO_PATH = Mistake("its file or directory cannot be used", "Check that the path exists and that the user may write")
_FIO_ROOM = Mistake("there is no room for its files", "Lower size or numjobs, or free some space")
_FIO_LIMIT = Mistake("it reached a limit on memory or open files", "Lower numjobs and iodepth, or raise the ulimit")

_OF_FIO = Mistakes(
    {
        r"fio: (?:engine \S+ not loadable|failed to load engine)": _FIO_ENGINE,
        r"fio: (?:\S+ is not a directory|failed to create dir|file creation disallowed)": _FIO_PATH,
        r"fio: (?:failed parsing|unrecognized option|job \S+ dropped|unable to open '.*' job file|size too small"
        r"|option (?:<.*> outside of|\S+ requires an argument)|job <.*> has write|blocksize is larger"
        r"|bad terse version|invalid output format|.* are (?:mutually exclusive|not compatible))"
        r"|Bad option <|No jobs?(?:\(s\))? defined$|: you need to specify (?:size|valid offset)=": _FIO_OPTIONS,
    }
)

# Linux's error numbers. Others, like EIO, EROFS, ESTALE and fio's EILSEQ for wrong data, may be storage faults.
OF_FIO_ERRNO = {
    **dict.fromkeys((1, 2, 13, 20, 21), _FIO_PATH),
    **dict.fromkeys((12, 24), _FIO_LIMIT),
    **dict.fromkeys((22, 95), _FIO_INVALID),
    **dict.fromkeys((27, 28, 122), _FIO_ROOM),
    38: _FIO_ENGINE,
}


def of_fio(line: str) -> Mistake | None:
    """This runs for every line of every log. Each message in _OF_FIO has one of these words, which are fast to find."""
    if "fio: " in line or "Bad option" in line or "No job" in line or "you need" in line:
        return _OF_FIO.in_line(line)
    return None
