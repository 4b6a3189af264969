---
# Fabric Manager's log, its lines in the journal, and `systemctl status nvidia-fabricmanager`, for `gpufleet explain`.
# A pattern may match anywhere in a line, and the first rule that matches decides. The summary may use
# its named groups. `status` is fail unless a rule says otherwise, and `ok` ends the faults before it.
- pattern: 'Successfully configured all the available'
  summary: Fabric Manager has started
  status: ok
  action: none
- pattern: 'interface version (?P<own>[\d.]*\d) do(?:es)?n.t match with driver version (?P<driver>[\d.]*\d)'
  summary: Fabric Manager {own} does not match driver {driver}; install the same version of both, and reboot
  action: fix-config
- pattern: NV_WARN_NOTHING_TO_DO
  summary: Fabric Manager finds no NVSwitch; if this server has none, disable the service
  status: warn
  action: fix-config
- pattern: 'number of NVSwitches do(?:es)?n.t match'
  summary: Fabric Manager does not find all of the NVSwitches
  action: reboot
- pattern: 'detected NVSwitch fatal error (?P<code>\d+)'
  summary: Fabric Manager saw fatal NVSwitch error {code}
  action: reboot
- pattern: 'detected NVSwitch non-fatal error (?P<code>\d+)'
  summary: Fabric Manager saw non-fatal NVSwitch error {code}
  status: warn
  action: none
- pattern: 'failed to find the GPU handle \d+ in the multicast team'
  summary: Fabric Manager cannot set up NVLink multicast, as happens when it is restarted without a reset of the GPUs
  action: reboot
- pattern: 'Active: (?:failed|activating \(auto)|Failed to start .{0,40}(?i:fabric ?manager)|manager\S* (?i:failed)'
  summary: Fabric Manager has failed; its journal says why
  status: warn # a server without NVSwitches does not need it
  action: fix-config
- pattern: 'Active: inactive|Stopped .{0,40}(?i:fabric manager)'
  summary: Fabric Manager is not running, which a server with NVSwitches needs
  status: warn
  action: fix-config
- pattern: '\[(?:ERROR|FATAL)\]|fabricmanager[\w.-]*\[\d+\]: .*(?:failed|[Ee]rror)'
  summary: Fabric Manager logged an error that no rule knows
  status: warn
  action: none
