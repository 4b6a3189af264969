"""The simulated hardware of a lab node. Every figure that it gives is made up."""
