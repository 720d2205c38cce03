"""Loading, inspecting and editing HLO modules."""
