---
# A sign is a kind of line in a job's log that shows training, or shows a problem. Unlike the rules of job-log.yml,
# signs give no advice. A log is ok only if it shows training, and has no error that still counts.
#
# summary   What the entry is for.
# kind      progress   Training continues. Earlier matches with `until: progress` no longer count.
#           loss       A loss that is a number. Earlier matches with `until: loss` no longer count.
#           activity   The job has trained, but earlier matches still count.
#           error      A process's own error.
#           death      A process has failed. The groups `how`, `rank`, `task`, `host`, `pid` and `time` give details.
#           echo       A process timed out waiting for another, or lost its connection to it.
#           stop       A process was told to stop.
#           complaint  Any other line that mentions an error. It is shown if there is no better line.
#           harmless   A line that only looks like an error or a complaint.
#           vague      A general error, which is probably a consequence of an error that a rule knows.
# patterns, unless, context and until are as in job-log.yml.

training:
  summary: A loss next to a step's number
  kind: progress
  patterns: &loss
    - 'loss(?:[_/]\w{1,12})?(?<!scale)(?<!coeff)(?<!weight)(?: is)?[ \t:=''"|(\[]{1,8}(?:tensor\()?-?\d'
    - 'Loss(?:[_/]\w{1,12})?[ \t:=''"|(\[]{1,8}(?:tensor\()?-?\d'
    - 'LOSS[ \t:=|]{1,8}-?\d'
  context: &step "(?i)(?:(?<![a-z])(?:epoch(?: num)?|episode|round|steps?|it|iter|iteration|batch|update)\\W{0,12}\\d|\
    (?:iters|iterations|epochs)\\W{1,3}\\d+ ?[/|]|s/step|s/it|it/s|\\[ *\\d+(?:[/,] *\\d|\\]\\s)).*(?:\\n.*)?\\Z"
  # A progress bar is drawn once more after a crash. A program may then print a summary, or save a checkpoint.
  unless: '%\||wandb: |(?i:\b(?:saving|saved|best|last|final)\b.{0,60}loss)'
steps:
  summary: Steps without a loss
  kind: progress
  patterns:
    - 'iteration +\d+/ *\d+ \| consumed samples' # Megatron
    - 'step=\d+, skipped=\d+, lr=' # DeepSpeed
    - 'RunningAvgSamplesPerSec=\d'
    - 'completed step: \d+, seconds' # MaxText
    - 's/step - \w+: \d' # Keras
    - 'tep(?<=[Ss]tep)\W{1,3}\d+\b.{0,200}?\b(?:lr|acc|accuracy|ppl|reward|tps|mfu|grad_norm)\W{1,4}\d'
    - 'poch\W{1,3}\d+\b.{0,200}?(?<![a-zA-Z])(?:lr|[Aa]cc|[Aa]ccuracy|ppl|reward)\W{1,4}\d'
  unless: '%\||wandb: |Namespace\(|--\w'
moving-bar:
  summary: Two lines of one tqdm bar, with different counts
  kind: progress
  patterns: ['\| *(\d+)/(\d+) \[.{0,400}\n+.{0,200}?\| *(?!\1/)\d+/\2 \[']
  unless: &not-training '(?i)(?:load|fetch|map|tokeniz|resolving|generating|extract|filter|captur|install)[^|]{0,80}\|'
bar:
  summary: A tqdm bar, or Lightning's
  kind: activity
  patterns: ['\| *[1-9]\d*/\d+ \[\d+:\d\d', 'Epoch \d+: +[1-9]\d*it \[', 'Epoch \d+/\d+ +━']
  unless: *not-training
loss:
  summary: A loss that is a number
  kind: loss
  patterns: *loss
  context: *step
  unless: '(?i)wandb: |\bbest\b'

exception:
  summary: An exception of Python, Java or Julia, or a program that cannot start
  patterns:
    - 'Error(?<=\wError)(?:\(\w+\))?(?::(?!:)(?! *-?\d*\.\d+%?(?:$|[,|])).*)?$'
    - 'Exception(?::(?!:).*)?$'
    - 'KeyboardInterrupt$'
    - 'StopIteration$'
    - 'SystemExit: (?!0$).*'
    - 'python[\d.]*: can.t open file .*'
    - 'error while loading shared libraries: .*'
    - 'symbol lookup error: .*'
  unless: '(?:^|[\s:])(?:except|raise|class|import|return) [\w., (]*(?:Error|Exception)\)?:?$|Original exception'
  until: progress
other-exception:
  summary: An exception with another kind of name, below its traceback
  patterns: ['\.[A-Z][a-z]\w{1,60}(?:: .*)?$']
  context: 'File "[^"\n]+", line \d+, in .*\n(?:.*\n){1,2}(?:.*[:)] ?)?(?:\w+\.)+[A-Z]\w+(?:: .*)?\Z'
  until: progress
fatal:
  summary: An error that ends a program in another language
  patterns:
    - 'what\(\): .*' # C++
    - 'Assertion .{1,300} failed\.$'
    - 'Check failed: .*' # glog and Abseil
    - 'F(?<!\wF)\d{4} \d\d:\d\d:\d\d\.\d+ .*'
    - ': F [\w/.-]+:\d+\] .*'
    - 'LLVM ERROR: .*'
    - 'panicked at .*' # Rust
    - 'panic: (?:runtime error|[a-z]).*\n+(?:.*\n+){0,3}.*goroutine \d' # Go
    - 'ERROR: (?:LoadError|[A-Z]\w+Error)\b.*\n(?:.*\n){0,5}.*Stacktrace:' # Julia
    - 'forrtl: (?:severe|error) \((?!78|69)\d+\).*' # Fortran
    - 'Fortran runtime error: .*'
    - 'ERROR STOP\b.*'
    - 'Execution halted$' # R
    - 'double free or corruption.*' # glibc
    - 'free\(\): (?:invalid|double free) .*'
    - 'alloc\(\): (?:invalid|corrupted|unaligned|memory corruption).*'
    - 'munmap_chunk\(\): invalid pointer'
    - 'corrupted size vs\. prev_size'
    - '\*\*\* stack smashing detected'
    - 'Memory access fault by GPU.*'
    - 'MPICH ERROR \[Rank (?P<rank>(?P<task>\d+))\] .{0,99}\[(?P<host>[\w.-]+)\] - Abort.*Fatal error in .*' # Cray's
    - 'terminated with exception: .*' # PyTorch's watchdog, which then aborts

srun:
  summary: srun's report of a task
  kind: death
  patterns:
    - 'srun: error: (?P<host>\S+): tasks? (?P<task>[\d,-]+): (?:Exited with exit code )?(?P<how>\w+)'
torchrun-first:
  summary: The first failure that one node's torchrun saw
  kind: death
  patterns: &exit-code ['exitcode +: (?P<how>-?\d+) \(pid: (?P<pid>\d+)\)']
  context: "(?:Root Cause.*\\n.*\\n|\\A).*time +: (?P<time>\\S+) *\\n.*host +: (?P<host>\\S+) *\\n\
    .*rank +: (?P<rank>\\d+) \\(local_rank: (?P<local>\\d+).*\\n.*\\Z"
torchrun-signal:
  summary: Another rank in torchrun's report that a signal ended
  kind: death
  patterns: ['exitcode +: (?P<how>-(?:4|7|8|9|11)) \(pid: (?P<pid>\d+)\)']
  context: &entry
    'time +: (?P<time>\S+)\s*\n.*host +: (?P<host>\S+)\s*\n.*rank +: (?P<rank>\d+) \(local_rank: (?P<local>\d+).*\n.*\Z'
torchrun-other:
  summary: The other ranks in torchrun's report, which show each rank's host
  kind: stop
  patterns: *exit-code
  context: *entry
mpi:
  summary: The reports of Open MPI, MPICH and Horovod
  kind: death
  patterns:
    - 'noticed that process rank (?P<rank>\d+) with PID \w+ on node (?P<host>\S+) exited on\s+(?P<how>signal \d+)'
    - 'has exited due to process rank (?P<rank>\d+) with PID \w+ on\s+node (?P<host>\S+) exiting'
    - 'Process name: (?:\[\[\d+,\d+\],|\[\S+@\d+,)?(?P<rank>\d+)\]?\s+Exit code: +(?P<how>\d+)'
    - 'MPI_ABORT was invoked on rank (?P<rank>\d+) in communicator MPI_COMM_WORLD'
    - 'application called MPI_Abort\(MPI_COMM_WORLD, -?\d+\) - process (?P<rank>\d+)'
    - 'Abort\([1-9]\d*\) on node (?P<rank>\d+) \(rank \d+ in comm'
    - 'RTE has lost communication with a remote daemon(?:[\s\S]{0,300}?Remote daemon *: \S+ on node (?P<host>\S+))?'
pals:
  summary: The reports of Cray's mpiexec
  kind: death
  patterns:
    - ': rank (?P<rank>\d+) died from (?P<how>signal \d+)'
    - ': rank (?P<rank>\d+) exited with code (?P<how>[1-9]\d*)'
  context: '(?<![\w.-])(?P<host>[\w.-]+): rank \d+ .*\Z'
hydra:
  summary: The reports of Hydra, which starts MPICH and Intel MPI
  kind: death
  patterns:
    - '= +(?:RANK (?P<rank>\d+) )?PID \d+ RUNNING AT (?P<host>\S+)\n.*(?:CODE:|STATUS:|BY) (?P<how>(?:SIGNAL: )?\d+)'
launcher:
  summary: Other launchers' reports, which name no rank
  kind: death
  patterns:
    - 'failed \(exitcode: (?P<how>-?\d+)\) local_rank: \d+'
    - 'exits with return code = (?P<how>-?[1-9]\d*)' # DeepSpeed
    - 'process \d+ terminated with (?:signal|exit code) (?P<how>\w+)' # torch.multiprocessing
    - 'Child process with PID \d+ terminated with code (?P<how>-?\d+)' # Lightning
    - 'command terminated with exit code (?P<how>\d+)' # kubectl
    - 'Reason: +OOM(?P<how>Killed)'
    - 'ChildFailedError\b(?!\()'
    - 'ProcessRaisedException:'
    - 'BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES'
    - 'detected that one or more processes exited with non-zero status'
    - 'Primary job +terminated normally, but \d+ process'
    - 'A worker died or was killed while executing a task' # Ray
    - 'The actor died unexpectedly before finishing'
    - 'PBS: job killed: '
    - 'TERM_[A-Z_]+: job killed' # LSF
    - 'State: (?:FAILED|TIMEOUT|OUT_OF_MEMORY|NODE_FAIL) \(exit code' # seff, which many sites' epilogs run
    - 'Waiting for W&B process to finish\.\.\. \(failed (?P<how>\d+)\)'
signal:
  summary: A signal, as the shell or the program's signal handler reports it
  kind: death
  patterns:
    - '(?P<how>Segmentation) fault(?: +\(core dumped\).*| {2,}\S.*| \(11\))? *$'
    - '(?P<how>Bus) error(?: +\(core dumped\).*| {2,}\S.*| \(7\))? *$'
    - '(?P<how>Illegal) instruction(?: +\(core dumped\).*| {2,}\S.*| \(4\))? *$'
    - '(?P<how>Floating) point exception(?: ?\(core dumped\).*| {2,}\S.*| \(8\))? *$'
    - 'Signal: (?P<how>Aborted) \(6\)'
    - 'Caught (?P<how>signal \d+) \('
    - 'Program received signal (?P<how>SIG[A-Z]+)'
    - '\*\*\* (?P<how>SIG[A-Z]+) (?:\(@|received)'
    - '\] (?P<how>signal \d+) \(-?\d+\): ' # Julia
    - 'Fatal Python error: (?P<how>\w+)'
    - 'terminate called (?:after throwing|without an active|recursively)'
    - '\(core dumped\)'
    - '\*\*\* Process received signal \*\*\*'
    - ': line \d+: +\d+ (?P<how>[A-Z]\w+)' # bash, for any signal
    - 'slurm_script ?: \w{1,10} \d+ ?: +\d+ (?P<how>[^\W\d]+)' # the same, in another language
    - 'zsh: (?:killed|abort|terminated|bus error) '
    - 'CPU time limit exceeded'
    - 'File size limit exceeded'
    - 'Trace/breakpoint trap'
    - '段错误' # a segmentation fault and a kill, in a Chinese locale
    - '已杀死'
shell:
  summary: A signal that the shell reports with a single word
  kind: death
  patterns:
    - '(?P<how>Killed)(?: {2,}\S.*| python.*|: 9)? *$'
    - '(?P<how>Aborted)(?: {2,}\S.*|!)? *$'
    - '(?P<how>Terminated)(?: {2,}\S.*)? *$'
    - '(?P<how>Hangup)(?: {2,}\S.*)? *$'
    - '(?P<how>Quit)(?<!\wQuit)(?: {2,}\S.*)? *$'
    - '\^C$'
  unless: '[A-Za-z:] (?<!\d: )(?<!\]: )(?:Killed|Aborted|Terminated|Hangup|Quit|\^C)'
child:
  summary: A program reports that its child process failed. The program itself may continue
  kind: death
  patterns:
    - 'CalledProcessError: .*(?:exit status |Signals\.)(?P<how>\w+)'
    - 'ssh exited with exit code (?P<how>\d+)' # pdsh
    - 'DataLoader worker \(pid\(s\) [\d, ]+\) exited unexpectedly'
    - 'DataLoader worker \(pid \d+\) is killed by signal: (?P<how>\w+)'
  until: progress

stopped:
  summary: Slurm or a launcher stops the job's processes
  kind: stop
  patterns:
    - '\*\*\* STEP \S+ ON \S+ (?:CANCELLED|FAILED)'
    - 'srun: (?:Job step aborted|Terminating |[Ff]orce Terminated|forcing job termination)'
    - 'Sending process \d+ closing signal'
    - 'Received (?:\d+|Signals\.\w+) death signal'
    - 'SignalException: Process \d+ got signal'
    - 'Killing subprocess \d+'
    - 'forrtl: error \((?:78|69)\)'
    - 'Detected KeyboardInterrupt, attempting graceful shutdown' # Lightning
aborted:
  summary: NCCL or PyTorch stops because of an error somewhere else
  kind: echo
  patterns:
    - 'NCCL communicator was aborted'
    - 'NCCL [Ee]rror.{0,200}(?:unhandled system error|remote process exited|internal error)'
    - 'remote process exited or there was a network error'
    - 'nccl(?:System|Remote|Internal)Error: '
    - 'failed: unhandled system error'
    - 'Some NCCL operations have failed or timed out'
    - 'we are taking the entire process down'
    - 'Observed flight recorder dump signal'
    - 'detected by watchdog at work'
    - 'Terminating the process after attempting to dump debug info'
    - 'Horovod has been shut down'
    - 'JAX distributed service detected fatal errors'
    - 'Rendezvous(?:Connection|Closed|Timeout|State)Error'
    - 'Dist(?:Network|Store)Error: '
    - 'MPICH ERROR \[Rank (?P<rank>(?P<task>\d+))\] .{0,99}\[(?P<host>[\w.-]+)\] - .* in (?!\w*Init)\w+: Other MPI'
cut-off:
  summary: The other end of a pipe or socket has ended
  kind: echo
  patterns:
    - 'EOFError(?:: Ran out of input)?$'
    - 'BrokenPipeError: '
    - 'ConnectionResetError: '
    - 'Error: (?:Broken pipe|Connection reset by peer|Socket Timeout)'
    - '_queue\.Empty$'
  until: progress
orphan:
  summary: A worker that starts on Windows finds that its parent has ended
  kind: echo
  patterns: ['Error: \[WinError (?:5|6|87)\]']
  context: '_winapi\.(?:DuplicateHandle|OpenProcess)'
  until: progress

traceback:
  summary: A traceback whose error is cut off
  kind: complaint
  patterns: ['Traceback \(most recent call last\)']
  until: progress
complaint:
  summary: A line with the log level of an error, or with words that errors use
  kind: complaint
  patterns:
    - 'ERROR(?<![\w=]ERROR)\b(?![=''"]).*'
    - 'FATAL(?<![\w=]FATAL)\b(?![=''"]).*'
    - 'CRITICAL(?<![\w=]CRITICAL)\b(?![=''"]).*'
    - 'E(?<!\wE)\d{3,4} \d\d:\d\d:\d\d.*'
    - '\[E \w+\.\w+:\d+\].*'
    - ': E [\w/.-]+:\d+\] .*'
    - 'level"?[=:] ?"?(?:error|fatal|critical)\b.*'
    - '\[error *\].*'
    - 'NCCL WARN .*'
    - 'CUDA (?:[Rr]untime )?[Ee]rror\b.*'
    - 'uda (?:[Rr]untime )?(?:[Ee]rror|failure)\b.*'
    - 'NCCL (?:[Ee]rror|failure)\b.*'
    - 'illegal memory access.*'
    - 'unspecified launch failure.*'
    - 'rror(?<=\b[Ee]rror)(?: ?\(?-?\d+\)?)? ?[:!] *[^\d\s.-].*'
    - 'Error(?<!\wError)(?<![A-Za-z] Error)[.!]?$'
    - 'Error(?<!\wError) (?:in|at|while|when|executing|occurred|during|from|code) .*'
    - 'Error(?:\(["'']| \[CUDA\]: |(?<=\] Error) [1-9]).*' # an exception's repr, Triton and make
    - 'error (?:occurred|has occurred|was raised|was encountered)\b.*'
    - 'nhandled [Ee]xception.*'
    - 'std::bad_alloc.*'
    - 'socket\.timeout: .*'
    - 'Timeout \(\d+:\d\d:\d\d\)!' # faulthandler
    - 'atal(?<=\b[Ff]atal)(?::| [Ee]rror| exception).*'
    - 'xception(?<=\b[Ee]xception) (?:in thread|occurred|raised(?! from)|caught).*'
    - 'ailed(?<=\b[Ff]ailed)(?: (?:to|with|at|on|in|after|because|due)\b|[:.!] *[^\d\s]|[.!]?$).*'
    - 'FAILED(?<!\wFAILED)\b.*'
    - 'rashed(?<=\b[Cc]rashed)\b.*'
    - 'borting(?<=\b[Aa]borting)\b.*'
    - 'signal:? (?:\d+|SIG[A-Z]+\d?)\b.*'
    - 'SIG(?:SEGV|ABRT|BUS|KILL|TERM|ILL|FPE)\b.*'
    - 'xit(?:ed|ing)?(?: with)?(?: exit)?[ _](?:[Cc]ode|status)[ :=]+-?[1-9].*'
    - 'xited with (?:non-zero status )?-?[1-9].*'
    - 'eturn ?code[ :=]+-?[1-9].*'
    - 'nterrupted by .*'
    - 'egmentation fault.*'
    - 'ut of memory.*'
    - ': (?:command not found|No such file or directory|Permission denied|Input/output error)$'
    - ': Stale file handle$'
    - ': Broken pipe$'
    - 'closed by remote host.*'
  unless: '\braise \w' # source code that a warning or an ignored exception quotes
  until: progress

warnings:
  summary: A line with a lower log level, or an error that the program says it has handled
  kind: harmless
  patterns:
    - 'WARNING(?!.*hed(?<=rashed))(?!.*ved(?<=eceived) (?:signal|SIG))(?!.*ght signal)(?!.*CUDA error: )'
    - 'Warning\b'
    - 'warning(?:\]|:|s\.warn)'
    - 'WARN(?<!NCCL WARN)(?<![\w=]WARN)\b'
    - 'INFO(?<![\w=]INFO)\b(?!.*(?:Error[:(]|(?i:signal|crash|abort|fail)))'
    - 'NCCL INFO'
    - 'DEBUG(?<![\w=]DEBUG)\b'
    - 'W(?<!\wW)(?:\d{3,4} \d\d:| [\w/.-]+:\d+\])' # glog
    - 'I(?<!\wI)(?:\d{3,4} \d\d:| [\w/.-]+:\d+\])'
    - '\[NeMo [IW] '
    - '[Rr]etrying'
    - '[Ww]ill retry'
    - '[Ss]kipping'
    - '[Ff]alling back'
    - 'hint:'
    - '\b0 (?:failed|errors)\b'
  unless: '\A\s*(?:[\[(\d]\S{0,30}[:)] ?){0,2}[\w.]{1,80}(?:Error|Exception): ' # its message may say anything
noise:
  summary: Lines that healthy jobs write
  kind: harmless
  patterns:
    - 'Unable to register cu\w+ factory'
    - 'computation placer already registered'
    - '_timer\.cc:\d+\]' # XLA
    - 'slow_operation_alarm\.cc'
    - 'Exception ignored '
    - '(?:\bl?ld(?:\.\w+)?|collect2): (?:error|cannot find)' # DeepSpeed tests which libraries it can link
    - 'ld\.so: object .{1,300} cannot be preloaded'
    - 'df: \S+/\.triton/autotune: No such file' # DeepSpeed's first start
    - 'andlers? (?:installed |registered )?for (?:signal|SIG)'
    - 'NCCL WARN NET/IB.{0,40} async (?:error )?event ?: (?:client rereg|port active|GID table|SM change|LID change)'
    - 'NCCL WARN NET/IB.{0,40} GID table changed'
    - 'NCCL WARN NET/OFI (?:Only EFA provider|aws-ofi-nccl initialization failed)'
    - 'error: (?:couldn.t chdir|Unable to create TMPDIR|Setting TMPDIR|_is_a_lwp|task_p_post_term|_cgroup_procs_check)'
    - '(?:[Tt]est|[Tt]rain|[Tt]raining|[Vv]al|[Vv]alidation|[Ss]quared|[Aa]bsolute|[Ss]tandard|[Tt]op-?\d) [Ee]rror'

vague:
  summary: The last error of a program whose GPU, library, worker or file has failed
  kind: vague
  patterns:
    - '(?i)cuda|nccl|cudnn|cublas|\bDNN\b|\bGPUs?\b|worker|subprocess|engine|graph execution|convolution algorithm'
    - 'Check failed|ResourceExhausted|RayTaskError|InternalError|CheckpointException|ImportError|ModuleNotFound'
    - 'unexpected pos \d|PytorchStreamWriter|process group|Unexpected result|MPICH ERROR'
