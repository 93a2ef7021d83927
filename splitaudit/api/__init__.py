"""The Python interface, and the only place where the layers are put together."""
