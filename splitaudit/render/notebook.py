"""A whole page inside a notebook's cell."""

from html import escape


def framed(page: str) -> str:
    """In a sandbox, so that its styles and scripts and the notebook's never meet."""
    # Without a base of its own, a link to a section would load the notebook into the frame.
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
    return (
        f'<iframe srcdoc="{escape(page)}" sandbox="allow-scripts allow-downloads" '
        'title="splitaudit" style="width: 100%; height: 720px; border: 0"></iframe>'
    )
