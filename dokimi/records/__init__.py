"""Plain typed records. They do no I/O, and the files in `schemas/` are generated from them."""
