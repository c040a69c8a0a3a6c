"""Files and folders in, files out, with nothing lost."""
