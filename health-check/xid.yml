---
# NVIDIA's Xid errors. A finding reads "Xid 79: GPU 0000:91:00 <summary>".
# The action sets the status: reset-gpu, reboot and repair fail the node; none, fix-job and fix-config warn.
# An Xid that is not listed here warns.
#
# `cases` are tried in order on the text after the process's name. The first whose `pattern` is found
# overrides the summary and the action, or with `recovered: true` withdraws this Xid's findings for the GPU.

# Caused by the job, as a rule.
13: {action: fix-job, summary: hit a graphics engine exception}
31: {action: fix-job, summary: hit a page fault}
32: {action: fix-job, summary: was given a bad push buffer}
43: {action: fix-job, summary: stopped a job's channel}
68: {action: fix-job, summary: hit a video decoder exception}
69: {action: fix-job, summary: hit a graphics class error}
94: {action: fix-job, summary: "contained a memory error, so the job must be restarted"}
137: {action: fix-job, summary: hit an NVLink privilege error}

# Worth knowing, with nothing to do.
45: {action: none, summary: "tore down a channel; if no other Xid explains it, restart Fabric Manager"}
63: {action: none, summary: will remap a memory row at its next reset}
92: {action: none, summary: has many single-bit memory errors}
93: {action: none, summary: has reached its InfoROM's wear limit}
121: {action: none, summary: corrected a chip-to-chip link error}

48: {action: reset-gpu, summary: had a double-bit memory error}
62: {action: reset-gpu, summary: halted its microcontroller}
74: {action: reset-gpu, summary: had an NVLink error}
95: {action: reset-gpu, summary: had an uncontained memory error}
109: {action: reset-gpu, summary: timed out in a context switch}
110: {action: reset-gpu, summary: had a security fault}
119: {action: reset-gpu, summary: timed out waiting for its GSP firmware}
120: {action: reset-gpu, summary: had an error in its GSP firmware}
136: {action: reset-gpu, summary: failed to train a link}
140: {action: reset-gpu, summary: had an unrecovered ECC error}
143: {action: reset-gpu, summary: failed to initialise}

79: {action: reboot, summary: has fallen off the bus}

61: {action: repair, summary: hit a PMU breakpoint}
64: {action: repair, summary: failed to remap a memory row}
123: {action: repair, summary: failed to write to its SPI flash}

# NVLink 5, one Xid for each unit: SAW, RLW, TLW, TREX, NVLPW, NETIR and MSE.
144: &nvlink5
  action: none
  summary: had a non-fatal NVLink error
  cases:
    - {pattern: '\bFatal\b', action: reset-gpu, summary: had a fatal NVLink error}
145: *nvlink5
146: *nvlink5
147: *nvlink5
148: *nvlink5
149: *nvlink5
150: *nvlink5

# The driver says what the GPU needs from now on.
154:
  action: reset-gpu
  summary: needs a reset
  cases:
    - {pattern: 'to 0x\w+ \(None\)', recovered: true}
    - {pattern: 'to 0x\w+ \(Node Reboot Required\)', action: reboot, summary: needs a reboot of the node}
    - {pattern: 'to 0x\w+ \(Recover IMEX Domain\)', summary: needs its IMEX domain recovered}
