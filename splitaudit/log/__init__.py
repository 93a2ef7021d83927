"""The log as shards of whole users, and the passes and summaries over them."""
