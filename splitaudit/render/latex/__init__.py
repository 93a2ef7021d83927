"""LaTeX for a paper, which needs only booktabs: escaping, tables, and those of audits."""
