"""What a comparison says: its best level, its typical trees, and the choices that matter."""
