"""What the defaults add to the equations. `learning/additions.py` chooses among them."""
