"""From each file's way of writing times to the ticks of one clock."""
