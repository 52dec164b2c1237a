"""What every layer uses: errors, limits, names, sparse algebra, presentation and the runtime."""
