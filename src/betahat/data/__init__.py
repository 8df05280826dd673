"""Files and frames in, columns out: whole or in batches."""
