"""What all HTML pages share: the frame, the opening, tables, charts and the recipe."""
