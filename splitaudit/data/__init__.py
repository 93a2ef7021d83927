"""Below all else: columns, events, shards, logs, splits and mergeable summaries."""
