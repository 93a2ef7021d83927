"""How far each choice of preparation moves the metrics."""
