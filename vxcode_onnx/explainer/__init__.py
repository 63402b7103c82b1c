"""Put a detector, a method and the metrics together."""
