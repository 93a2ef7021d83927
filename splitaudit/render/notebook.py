"""A whole page inside a notebook's cell."""

from html import escape


def framed(page: str) -> str:
    """In a sandbox, so that its styles and scripts and the notebook's never meet."""
    return (
        f'<iframe srcdoc="{escape(page)}" sandbox="allow-scripts allow-downloads" '
        'title="splitaudit" style="width: 100%; height: 720px; border: 0"></iframe>'
    )
