"""Results as people and other programs read them. Nothing here sees an event."""
