---
# NVIDIA's Xid errors, up to driver 595. A finding reads "Xid 79: GPU 0000:91:00 <summary>".
# The action sets the status: reset-gpu, reboot and repair fail the node; none, fix-job and fix-config warn.
# With `drains: false`, an Xid fails a saved log but only warns on a live node. An Xid that is not listed here warns.
#
# `cases` are tried in order on the text after the process's name. The first whose `pattern` is found
# overrides the summary and the action, or with `recovered: true` ends this Xid's findings for the GPU.
# A case's summary may use its pattern's named groups.

# Usually caused by the job.
8: {action: fix-job, summary: stopped processing a job}
11: {action: fix-job, summary: was given a bad push buffer}
13: {action: fix-job, summary: hit a graphics engine exception}
25: {action: fix-job, summary: was given an illegal push buffer}
31: {action: fix-job, summary: hit a page fault}
32: {action: fix-job, summary: was given a bad push buffer}
39: {action: fix-job, summary: hit a copy engine exception}
40: {action: fix-job, summary: hit a copy engine exception}
41: {action: fix-job, summary: hit a copy engine exception}
43: {action: fix-job, summary: stopped a job's channel}
60: {action: fix-job, summary: hit an exception in its SEC2 engine}
68: {action: fix-job, summary: hit a video decoder exception}
69: {action: fix-job, summary: hit a graphics class error}
70: {action: fix-job, summary: hit a copy engine exception}
71: {action: fix-job, summary: hit a copy engine exception}
72: {action: fix-job, summary: hit a copy engine exception}
75: {action: fix-job, summary: hit a copy engine exception}
76: {action: fix-job, summary: hit a copy engine exception}
77: {action: fix-job, summary: hit a copy engine exception}
80: {action: fix-job, summary: was sent data with a wrong checksum}
82: {action: fix-job, summary: hit a JPEG decoder exception}
83: {action: fix-job, summary: hit a video decoder exception}
84: {action: fix-job, summary: hit a video decoder exception}
85: {action: fix-job, summary: hit a copy engine exception}
86: {action: fix-job, summary: hit an optical flow engine exception}
88: {action: fix-job, summary: hit a video decoder exception}
89: {action: fix-job, summary: hit a video decoder exception}
96: {action: fix-job, summary: hit a video decoder exception}
97: {action: fix-job, summary: hit a video decoder exception}
98: {action: fix-job, summary: hit a video decoder exception}
99: {action: fix-job, summary: hit a JPEG decoder exception}
100: {action: fix-job, summary: hit a JPEG decoder exception}
101: {action: fix-job, summary: hit a JPEG decoder exception}
102: {action: fix-job, summary: hit a JPEG decoder exception}
103: {action: fix-job, summary: hit a JPEG decoder exception}
104: {action: fix-job, summary: hit a JPEG decoder exception}
105: {action: fix-job, summary: hit a JPEG decoder exception}
126: {action: fix-job, summary: hit a copy engine exception}
127: {action: fix-job, summary: hit a copy engine exception}
128: {action: fix-job, summary: hit a copy engine exception}
129: {action: fix-job, summary: hit a copy engine exception}
130: {action: fix-job, summary: hit a copy engine exception}
131: {action: fix-job, summary: hit a copy engine exception}
132: {action: fix-job, summary: hit a copy engine exception}
133: {action: fix-job, summary: hit a copy engine exception}
134: {action: fix-job, summary: hit a copy engine exception}
135: {action: fix-job, summary: hit a copy engine exception}
137: {action: fix-job, summary: hit an NVLink privilege error}
139: {action: fix-job, summary: hit an optical flow engine exception}
94:
  action: fix-job
  summary: contained a memory error, so the job must be restarted
  cases:
    - {pattern: '\bRST: Yes', action: reset-gpu, summary: "contained a memory error, and needs a reset"} # or D-RST

# These need no action now.
37: {action: none, summary: was sent a method that its firmware lacks}
38: {action: none, summary: triggered its firmware's watchdog}
44: {action: none, summary: had a graphics fault in a context switch}
63: {action: none, summary: will remap a memory row at its next reset}
66: {action: none, summary: refused a register access of the driver}
67: {action: none, summary: refused an access of the driver}
92: {action: none, summary: has many single-bit memory errors}
93: {action: none, summary: has reached its InfoROM's wear limit}
106: {action: none, summary: logged a test message for the BMC}
107: {action: none, summary: logged a test message for the BMC}
121: {action: none, summary: corrected a chip-to-chip link error}
141: {action: none, summary: had an error in CUDA's fast path}
142: {action: none, summary: hit a video encoder exception}
152: {action: none, summary: had a page fault in its deep learning accelerator}
153: {action: none, summary: timed out in its deep learning accelerator}
157: {action: none, summary: "could not retire a faulty unit; tell the vendor"}
159: {action: none, summary: "had an error on its link to the CPU; reset it if jobs use unified memory"}
160: {action: none, summary: will retire a memory channel at its next reset}
161: {action: none, summary: "could not retire a memory channel; tell the vendor"}
162: {action: none, summary: has turned power smoothing on again}
163: {action: none, summary: has turned power smoothing off}
164: {action: none, summary: has nearly worn out its power smoothing}
165: {action: none, summary: has worn out its power smoothing}
166: {action: none, summary: saw NVLink traffic before encryption was set up}
168: {action: none, summary: has less memory after errors in a protected region}
170: {action: none, summary: had an NVLink error in confidential mode}
174: {action: none, summary: stopped a channel and killed its process}
176: {action: none, summary: has many corrected PCIe errors}
45:
  action: none
  # Restarting Fabric Manager without a reset can break NVLink's multicast.
  summary:
    closed a channel, as when a job is killed. If jobs fail and no other Xid explains it, reboot;
    or stop Fabric Manager, reset the GPUs and start it again
  cases:
    - {pattern: 'caused by previous Xid (?P<cause>\d{1,9})', summary: "closed a channel because of Xid {cause}"}

78: {action: fix-config, summary: could not start a vGPU; update the driver and the firmware}

46: {action: reset-gpu, summary: stopped processing}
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
156: {action: reset-gpu, summary: must retire a faulty unit}
158: {action: reset-gpu, summary: had a fatal timeout}
171: {action: reset-gpu, summary: had an uncorrectable error in its DRAM}
172: {action: reset-gpu, summary: had an uncorrectable error in its SRAM}
175: {action: reset-gpu, summary: had an error in its memory subsystem}

# These may be harmless. If the GPU needs a reset, Xid 154 follows. 151 concerns a confidential VM, and 155 is also
# logged when a link is taken down on purpose or goes to sleep. For the others NVIDIA names no action.
151: {action: reboot, summary: failed to rotate its encryption keys, drains: false}
155: {action: reset-gpu, summary: had an NVLink error that its software raised, drains: false}
167: {action: reset-gpu, summary: had a fatal PCIe timeout, drains: false}
169: {action: reset-gpu, summary: halted its SEC2 microcontroller, drains: false}
173: {action: reset-gpu, summary: had a fatal error on its chip-to-chip link, drains: false}

79: {action: reboot, summary: has fallen off the bus}

54: {action: repair, summary: has no auxiliary power; check its cables}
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

# NVIDIA lists these as unused since Ampere. Older GPUs may log them.
1: {action: none, summary: had an error in its command queue}
2: {action: none, summary: had an error in its command queue}
3: {action: none, summary: had an error in its command queue}
4: {action: none, summary: had an error in its command queue}
5: {action: none, summary: had an error in its command queue}
6: {action: none, summary: had an error in its command queue}
7: {action: none, summary: had an error in its command queue}
9: {action: none, summary: had a graphics engine error}
10: {action: none, summary: had a graphics engine error}
12: {action: none, summary: had a graphics engine error}
14: {action: none, summary: logged a test error}
15: {action: none, summary: had a display error}
16: {action: none, summary: had a display error}
17: {action: none, summary: was given a wrong parameter}
18: {action: none, summary: timed out on the bus}
19: {action: none, summary: had a display error}
20: {action: none, summary: had a video engine error}
21: {action: none, summary: had a video engine error}
22: {action: none, summary: had a video engine error}
23: {action: none, summary: has turned error logging on}
24: {action: none, summary: had a graphics engine error}
26: {action: none, summary: had an error in its command queue}
27: {action: none, summary: had a video engine error}
28: {action: none, summary: had a video engine error}
29: {action: none, summary: had a video engine error}
30: {action: none, summary: accessed a bad address}
33: {action: none, summary: had an error in its security engine}
34: {action: none, summary: had a video engine error}
35: {action: none, summary: had a video engine error}
36: {action: none, summary: had a video engine error}
42: {action: none, summary: had a video engine error}
47: {action: none, summary: hit a video encoder exception}
49: {action: none, summary: has changed its clocks to protect itself}
50: {action: none, summary: has changed its clocks to protect itself}
51: {action: none, summary: failed its own stress test}
52: {action: none, summary: has changed its clocks to protect itself}
53: {action: none, summary: has changed its clocks to protect itself}
55: {action: none, summary: could not read its temperature}
56: {action: none, summary: had a display error}
57: {action: none, summary: failed to train its memory}
58: {action: none, summary: had a memory error}
59: {action: none, summary: had an error in its power management unit}
65: {action: none, summary: hit a video encoder exception}
73: {action: none, summary: hit a video encoder exception}
81: {action: none, summary: had a display error}
87: {action: none, summary: logged a telemetry report}
90: {action: none, summary: had an error in its L2 cache}
91: {action: none, summary: logged a reserved code}
108: {action: none, summary: could not translate an address across NVLink}
111: {action: none, summary: had a graphics bundle error}
112: {action: none, summary: had a display error}
113: {action: none, summary: had a display error}
114: {action: none, summary: had a display error}
115: {action: none, summary: had a display error}
116: {action: none, summary: had a display error}
117: {action: none, summary: had a display error}
118: {action: none, summary: had a display error}
122: {action: none, summary: failed to read its SPI flash}
124: {action: none, summary: failed to erase its SPI flash}
125: {action: none, summary: has a damaged InfoROM}
138: {action: none, summary: had an error in its deep learning accelerator}
