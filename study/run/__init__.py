"""Making a study's fits, locally or on a cluster, and resuming them."""
