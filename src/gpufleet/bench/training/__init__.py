"""The training benchmark: one Keras regression, trained the same way on different devices.

It compares ways to train, not nodes, so nothing here gives a node a verdict or reaches the drain policy.
"""
