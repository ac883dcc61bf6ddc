"""Super-resolution methods for capsule endoscopy frames."""
