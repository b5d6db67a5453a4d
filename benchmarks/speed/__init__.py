"""The time that dokimi adds around its model calls, beside its peers and a bare SDK script."""
