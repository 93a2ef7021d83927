"""The facts that statistics and checks share, each computed once."""
