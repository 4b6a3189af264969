---
# DCGM's error ids, up to release 4.6. A finding reads "DCGM's memory test on GPU 3 failed: <summary>".
# `status` is fail unless an entry says warn or unknown. An id that is not listed is judged by DCGM's severity.
#
# Tables, and the JSON of older releases, have no ids. There `pattern` finds the error in the message; spaces and
# letter case do not count. `vague` marks an error that quotes its cause: another entry's pattern then comes first.

# The GPU's memory, or its arithmetic.
4:
  action: reset-gpu
  summary: an uncorrectable memory error
  pattern: 'volatile double-bit ECC|uncorrectable ECC error'
5: {status: warn, summary: many corrected memory errors, pattern: 'single-bit ECC error'}
6:
  action: reset-gpu
  summary: a memory page waits to be retired
  pattern: 'pending retired page|pending page retirement'
7: {action: repair, summary: too many memory pages are retired, pattern: 'or more retired pages'}
8: {action: repair, summary: memory pages keep being retired, pattern: 'retired pages due to DBEs'}
9: {action: repair, summary: the InfoROM is corrupt, pattern: 'corrupt InfoROM'}
52: {action: repair, summary: wrong results, pattern: 'faulty memory elements'}
57: {action: reset-gpu, summary: an uncorrectable memory error, pattern: 'indicated that a double-bit'}
58: {action: repair, summary: memory returned wrong data, pattern: 'memory mismatch'}
79: {action: repair, summary: the L1 cache returned wrong data, pattern: 'miscompare'}
80: {action: repair, summary: a row remap has failed, pattern: 'row remapping failed'}
81: {action: reset-gpu, summary: an uncontained memory error, pattern: 'uncontained error'}
83: {action: reset-gpu, summary: a memory page waits to be retired}
84: {action: reset-gpu, summary: a row remap is pending after an uncorrectable error, pattern: 'rows were remapped'}
85: {action: reset-gpu, summary: a row remap is pending, pattern: 'remappings are pending'}
102: {status: warn, summary: corrected memory errors, pattern: 'Detected \d+ ecc_sbe'}
103: {action: reset-gpu, summary: an uncorrectable memory error, pattern: 'Detected \d+ ecc_dbe'}
105: {status: warn, summary: many corrected memory errors}
106: {action: reset-gpu, summary: uncorrectable memory errors}
111: {action: repair, summary: results that are NaN, pattern: 'NaN-value'}
118: {action: repair, summary: too many SRAM errors, pattern: 'SRAM Threshold Count exceeded'}
131:
  status: warn
  action: fix-job
  summary: "a contained memory error, so the job must be restarted"
  pattern: 'had a contained error'
132: {action: repair, summary: too many rows are remapped, pattern: 'row remap limit'}

# The GPU's state.
101: {action: reset-gpu, summary: an Xid during the test, pattern: 'Detected XID \d'}
120: {action: reboot, summary: the GPU is off the bus, pattern: 'fallen off the bus|GPU is lost'}
125: {action: reset-gpu, summary: the driver asks for a reset, pattern: 'requires (?:a )?reset'}
126: {action: reboot, summary: the driver asks for a reboot, pattern: 'NODE_REBOOT'}
127: {action: reset-gpu, summary: the driver asks for peer traffic to stop, pattern: 'DRAIN_P2P'}
128: {action: reset-gpu, summary: the driver asks for a drain and a reset, pattern: 'reduced capacity due to a fault'}
129: {action: reset-gpu, summary: NCCL failed, pattern: 'Detected NCCL error'}
95: {action: repair, summary: the extended diagnostic found a fault}

# PCIe.
3: {action: repair, summary: too many PCIe replays, pattern: 'PCIe replays per minute'}
30: {action: repair, summary: too little bandwidth, pattern: 'minimum required bandwidth'}
31: {action: repair, summary: too much latency, pattern: 'maximum allowed latency'}
45: {status: warn, summary: the PCIe link is slower than the test wants, pattern: 'running at PCI link generation'}
46: {status: warn, summary: the PCIe link is narrower than the test wants, pattern: 'running at PCI link width'}
86: {action: repair, summary: a copy between GPUs went wrong, pattern: 'unsuccessfully written to'}
87: {action: repair, summary: a copy between GPUs went wrong, pattern: 'unsuccessfully wrote data'}
98: {action: repair, summary: PCIe replays on the host's side, pattern: 'host-side PCIe replay'}
104: {action: repair, summary: PCIe replays, pattern: 'Detected \d+ pcie_replay'}
107: {action: repair, summary: too many PCIe replays}
113: {action: repair, summary: a copy between GPUs over PCIe went wrong}
114: {action: repair, summary: a copy between GPUs over PCIe went wrong}

# NVLink and its switches.
13: {action: reset-gpu, summary: too many NVLink errors, pattern: 'NVLink which exceeds threshold'}
14: {action: reset-gpu, summary: an NVLink is down, pattern: 'NvLink link \d+ is currently down'}
15: {action: reboot, summary: a fatal NVSwitch error, pattern: 'Detected fatal errors on NvSwitch'}
16: {status: warn, summary: a non-fatal NVSwitch error, pattern: 'nonfatal errors on NvSwitch'}
17: {status: warn, summary: a port of an NVSwitch is down, pattern: 'NvLink port \d+ is currently down'}
70: {action: repair, summary: too many CRC errors on NVLink, pattern: 'NvLink errors found'}
71: {action: reset-gpu, summary: an NVLink had to recover, pattern: 'NVLink \(should be 0'}
88: {action: reboot, summary: a link of an NVSwitch is down, pattern: 'NvLink \d+ is down'}
99: {action: reset-gpu, summary: too few NVLinks are up, pattern: 'NvLinks are up out of'}
100: {action: reboot, summary: too few links of an NVSwitch are up, pattern: 'NvSwitch \d+ - Only'}
108:
  action: fix-config
  summary: Fabric Manager has not set up the GPUs
  pattern: 'system not yet initialized|SYSTEM_NOT_READY'
109: {action: reboot, summary: a fatal NVSwitch error, pattern: 'fatal NvSwitch SXID'}
112: {action: fix-config, summary: Fabric Manager has not trained the links, pattern: 'Fabric Manager \(Cluster UUID'}
115: {action: repair, summary: a copy between GPUs over NVLink went wrong}
116: {action: repair, summary: a copy between GPUs over NVLink went wrong}
119: {action: repair, summary: too many bit errors on NVLink, pattern: 'Detected effective BER'}
121: {action: repair, summary: too many symbol errors on NVLink, pattern: 'Detected symbol BER'}
122:
  status: warn
  action: fix-config
  summary: "IMEX is not ready, which only NVLink between nodes needs"
  pattern: 'IMEX \w{1,20} status is'
123: {action: fix-config, summary: the GPU has not joined the NVLink fabric, pattern: 'Fabric State is'}

# Heat, power and speed.
10: {status: warn, summary: heat lowered the clocks, pattern: 'due to thermal violation'}
11: {status: warn, summary: the power draw cannot be read, pattern: 'read the power usage'}
12: {status: warn, summary: the power limit lowered the clocks, pattern: 'due to power violation'}
40: {status: warn, summary: heat lowered the clocks, pattern: 'thermal violations totaling'}
41: {status: warn, summary: heat lowered the clocks}
42: {action: repair, summary: the GPU got too hot, pattern: 'maximum allowed temperature'}
43: {action: repair, summary: the GPU was slowed down under load, pattern: 'because of clocks? (?:event|throttling)'}
50: {action: repair, summary: the GPU is too slow, pattern: 'desired stress level'}
62: {action: repair, summary: the GPU's memory is too slow, pattern: 'only achieved a memory bandwidth'}
63: {status: warn, summary: the GPU did not reach its power target, pattern: 'desired power minimum'}
110: {action: repair, summary: the GPU is slower than its peers, pattern: 'which is below the threshold'}

# A counter that the message names.
33: {action: repair, vague: true, summary: a counter of errors rose}
34: {status: warn, vague: true, summary: a counter passed its limit}
35: {action: repair, vague: true, summary: a counter of errors rose}
36: {action: repair, vague: true, summary: a counter passed its limit}
38: {action: repair, summary: a counter rose too fast, pattern: 'met or exceeded the threshold'}
39: {action: repair, summary: a counter rose too fast}

# Settings that stop jobs.
20:
  action: fix-config
  summary: the driver and /dev disagree on the number of GPUs
  pattern: 'number of devices NVML returns'
22: {action: fix-config, summary: a library is missing, pattern: 'Cannot open library'}
23:
  action: fix-config
  summary: a driver that conflicts with NVIDIA's is loaded
  pattern: 'on the denylist|blacklisted driver'
24:
  action: fix-config
  summary: NVIDIA's management library is damaged or of another version
  pattern: 'Cannot get pointer to'

# Settings that only disturb the test, or that a site or a job may have chosen.
18: {status: warn, action: fix-config, summary: DCGM may not open a file, pattern: 'could not be accessed directly'}
25: {status: warn, action: fix-config, summary: a graphics program uses the GPU, pattern: 'graphics contexts open'}
28:
  status: warn
  action: fix-config
  summary: a variable in DCGM's environment slows CUDA down
  pattern: 'performance-limiting environment'
29: {status: warn, action: fix-config, summary: persistence mode is off, pattern: 'Persistence mode (?:for|is)'}
48: {status: warn, action: fix-config, summary: the test is switched off, pattern: 'test is skipped'}
55: {status: warn, action: fix-config, summary: ECC is off, pattern: 'ECC is not enabled'}
60: {status: warn, summary: "the GPU has no ECC, or it is off", pattern: 'not turned on or is unsupported'}
61:
  status: warn
  action: reboot
  summary: a change of the ECC mode waits for a reboot
  pattern: 'is in a pending state'
68: {status: warn, summary: the test needs two GPUs, pattern: 'without 2 or more gpus'}
72:
  status: warn
  action: fix-config
  summary: the power limit is too low for the test
  pattern: 'Enforced power limit'
74:
  status: warn
  action: fix-config
  summary: the GPU's operation mode does not allow the test
  pattern: 'GPU Operating Mode'
75: {status: warn, summary: the GPU lacks the memory clock that the test wants, pattern: 'No memory clocks'}
76: {status: warn, summary: the GPU lacks the graphics clock that the test wants, pattern: 'No graphics clocks'}
77: {status: warn, summary: DCGM had to restore the GPU's settings, pattern: 'Had to restore GPU state'}
78: {status: warn, summary: the GPU does not support the test, pattern: 'does not support the L1'}
117: {status: warn, summary: the test was skipped, pattern: 'Test \w{1,30} was skipped'}

# CUDA failed under the test's own load.
51: {action: reset-gpu, vague: true, summary: a CUDA call failed, pattern: 'Error using CUDA API'}
54: {action: reset-gpu, summary: the test lost its CUDA context, pattern: 'no longer bound'}
66: {action: reset-gpu, vague: true, summary: CUDA did not start, pattern: 'failed to create a CUDA context'}

# The test did not run properly, so it says nothing about the GPU.
1: {status: unknown, vague: true, summary: an error that DCGM does not know}
2: {status: unknown, vague: true, summary: an error that DCGM does not know}
19: {status: unknown, vague: true, summary: an NVML call failed, pattern: 'Error calling NVML API'}
21: {status: unknown, summary: DCGM passed a bad parameter, pattern: 'Bad parameter to function'}
26:
  status: unknown
  action: fix-config
  summary: DCGM's host engine does not answer
  pattern: 'connect to the host engine'
27: {status: unknown, vague: true, summary: a field cannot be read, pattern: 'Could not query field'}
32: {status: unknown, summary: a field is not known, pattern: 'get field information'}
37: {status: unknown, summary: a field has the wrong type, pattern: 'neither an int64'}
44: {status: unknown, vague: true, summary: an error inside DCGM, pattern: 'internal error during the test'}
47: {status: unknown, summary: the test was interrupted, pattern: 'aborted early'}
49: {status: unknown, summary: a statistic could not be collected, pattern: 'collect stat'}
53: {status: unknown, summary: DCGM cannot watch its fields, pattern: 'add field watches'}
56: {status: unknown, summary: too little of the GPU's memory was free, pattern: 'allocate at least'}
59:
  status: unknown
  action: fix-config
  vague: true
  summary: CUDA does not see the GPU
  pattern: 'corresponding CUDA device'
64: {status: unknown, vague: true, summary: a call failed, pattern: 'API call \w{1,60} failed'}
65: {status: unknown, vague: true, summary: a call failed}
67: {status: unknown, vague: true, summary: a DCGM call failed, pattern: 'Error using DCGM API'}
69: {status: unknown, summary: there were more errors than DCGM can list, pattern: 'up to four errors'}
73: {status: unknown, summary: too little of the host's memory was free, pattern: 'bytes on the host'}
82: {status: unknown, action: fix-config, summary: the test was given no GPU, pattern: 'No valid GPUs'}
89: {status: unknown, action: fix-config, summary: the extended diagnostic has the wrong permissions}
90: {status: unknown, action: fix-config, summary: the extended diagnostic needs root}
91: {status: unknown, summary: the extended diagnostic did not start}
92: {status: unknown, summary: the extended diagnostic ran out of time}
93: {status: unknown, summary: the extended diagnostic did not end}
94: {status: unknown, summary: the extended diagnostic ended with an error}
96:
  status: unknown
  action: fix-config
  summary: DCGM may not write into its folder
  pattern: 'permissions to create a file'
97: {status: unknown, summary: DCGM could not pause itself for the test}
124: {status: unknown, action: fix-config, summary: the test's program has the wrong permissions}
130: {status: unknown, summary: the test asks to be run again}
