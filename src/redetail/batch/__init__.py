"""Files and folders in, files out, with nothing lost: plan, read, choose a model, restore, encode, commit."""
