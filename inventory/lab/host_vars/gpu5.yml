---
# The other nodes have Environment Modules, so that both tools are tested.
module_tool_name: lmod
