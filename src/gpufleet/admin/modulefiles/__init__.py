"""Tell the hosts which modulefiles to publish, and combine their answers."""
