"""The page of `report`, with the sections that no other page has."""
