"""Draws the cells that a plan calls for, in the order that the gate asks for them."""
