"""Close the loop: nodes report their health, and one service on the controller drains and resumes them."""
