---
# By OS family: Debian stands for Ubuntu too, and RedHat for Rocky, where Lmod comes from EPEL.
_module_tool_choices:
  Debian:
    environment-modules: {package: environment-modules, init: /usr/share/modules/init/bash, rival: lmod}
    lmod: {package: lmod, init: /usr/share/lmod/lmod/init/profile, rival: environment-modules}
  RedHat:
    environment-modules: {package: environment-modules, init: /usr/share/Modules/init/bash, rival: lmod}
    lmod: {package: Lmod, init: /usr/share/lmod/lmod/init/profile, rival: environment-modules}
_module_tool_chosen: "{{ _module_tool_choices[ansible_facts.os_family][module_tool_name] }}"
_module_tool_rival: "{{ _module_tool_choices[ansible_facts.os_family][_module_tool_chosen.rival] }}"

# The last in /etc/profile.d, so that it follows the tool's own script.
_module_tool_profile: /etc/profile.d/zz-gpufleet-modules.sh
_module_tool_bash_env: /etc/gpufleet-modules.bash
