"""The sections of the HTML report of an audit."""
