"""Models: their names, prices and credentials, and one metered way to call them.

nox imports this file and `providers` with nothing installed, so both use the standard library only.
"""
