"""The sections of the HTML report, each made from an `Audit`."""
