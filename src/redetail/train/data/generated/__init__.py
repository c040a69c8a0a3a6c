"""Made-up pictures of what collections of photos lack."""
