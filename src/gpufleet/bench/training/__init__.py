"""Train one Keras regression model in the same way on different devices.

This compares ways to train, not nodes. It gives no node a verdict, and drains none.
"""
