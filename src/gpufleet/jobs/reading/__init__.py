"""From a job's log to how the job ended: blocks of lines, the events in them, and the outcome."""
