"""`impact`: how far each choice of preparation moves the metrics."""
