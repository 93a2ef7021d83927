"""From the files and tables that people have to streams of typed rows."""
