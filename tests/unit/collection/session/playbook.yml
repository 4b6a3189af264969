---
# A step's validation is a child of the step, so it can see and disturb the session. test_session.py has the stand-ins.
- name: Run steps through a stand-in for ssh
  hosts: all
  gather_facts: false
  become: true
  vars:
    session: $(cut -d ' ' -f 4 /proc/$PPID/stat)
    probe: echo "{{ session }} $BECAME $COLOUR" >{{ folder }}/{{ inventory_hostname }}-{{ step }}
    file:
      path: "{{ folder }}/{{ inventory_hostname }}-{{ step }}.txt"
      content: text
      validate: [sh, -c, "{{ probe }}; {{ also | default('') }}"]
  ignore_errors: true # noqa: ignore-errors
  ignore_unreachable: true
  tasks:
    - name: First
      gpufleet.cluster.files: &step {owner: "", files: ["{{ file }}"]}
      vars: {step: first}
    - name: Second
      gpufleet.cluster.files: *step
      vars: {step: second}
    - name: Killed step
      gpufleet.cluster.files: *step
      vars: {step: killed, also: kill -9 $PPID}
    - name: Third
      gpufleet.cluster.files: *step
      vars: {step: third}
    - name: Other user
      gpufleet.cluster.files: *step
      become: true
      become_user: other
      vars: {step: user}
    - name: Other environment
      gpufleet.cluster.files: *step
      environment: {COLOUR: red}
      vars: {step: environment}
    - name: Too slow
      gpufleet.cluster.files: *step
      timeout: 60 # the step itself rings this alarm, so that it has surely begun
      vars: {step: slow, also: "kill -ALRM {{ lookup('pipe', 'echo $PPID') }}; sleep 0.5; exit 1"}
    - name: After too slow
      gpufleet.cluster.files: *step
      vars: {step: after-slow}
    - name: Lost in the middle
      gpufleet.cluster.files: *step
      vars: {step: lost, also: "echo ran >>{{ folder }}/{{ inventory_hostname }}-runs; kill -9 {{ session }} $PPID"}
    - name: After lost
      gpufleet.cluster.files: *step
      vars: {step: after-lost}
    - name: End the session between two steps # noqa: no-changed-when
      ansible.builtin.raw: kill -9 $(cut -d ' ' -f 1 {{ folder }}/{{ inventory_hostname }}-after-lost)
    - name: Last
      gpufleet.cluster.files: *step
      vars: {step: last}
    - name: List the sessions' folders # noqa: no-changed-when
      ansible.builtin.raw: ls -d {{ folder }}/local/*/gpufleet-sessions/*/* >{{ folder }}/{{ inventory_hostname }}-folders
