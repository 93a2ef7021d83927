"""The commands that build on an audit, a folder to each."""
