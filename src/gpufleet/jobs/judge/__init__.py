"""These pure functions turn a job's facts into findings. If unsure they give none, as a healthy job must get none."""
