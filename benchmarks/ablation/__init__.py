"""What each heuristic and each tuned constant earns."""
