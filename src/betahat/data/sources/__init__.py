"""Where rows come from: memory, a stream or a cluster."""
