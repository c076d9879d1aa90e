"""What was spent over many sessions: each one's `ledger`, the `report` that sums them, and the `largest` parts."""
