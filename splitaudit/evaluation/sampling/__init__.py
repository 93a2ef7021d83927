"""Whether sampled negatives can be trusted, after Pereira, Said and Santos (RecSys 2025)."""
