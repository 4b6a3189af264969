"""Find out from a job's log how the job ended.

`scanner` searches each `line_block` for the rules and signs, and collects `events`. `causes` separates the causes
from their consequences, `first_failure` finds who failed first, and `outcome` turns the result into findings.
"""
