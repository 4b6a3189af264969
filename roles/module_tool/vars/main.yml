---
# By OS family: Debian stands for Ubuntu too, and RedHat for Rocky, where Lmod comes from EPEL.
_module_tool_choices:
  Debian:
    environment-modules: {package: environment-modules, init: /usr/share/modules/init/bash}
    lmod: {package: lmod, init: /usr/share/lmod/lmod/init/profile}
  RedHat:
    environment-modules: {package: environment-modules, init: /usr/share/Modules/init/bash}
    lmod: {package: Lmod, init: /usr/share/lmod/lmod/init/profile}
_module_tool_chosen: "{{ _module_tool_choices[ansible_facts.os_family][module_tool_found.name] }}"
_module_tool_init: "{{ module_tool_found.own_init or _module_tool_chosen.init }}"

# The last in /etc/profile.d, so that it follows the tool's own script.
_module_tool_profile: /etc/profile.d/zz-gpufleet-modules.sh
_module_tool_bash_env: /etc/gpufleet-modules.bash
