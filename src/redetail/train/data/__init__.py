"""From files to batches: sources, decoded images, generated pictures, samples, and the pool that steps draw from."""
