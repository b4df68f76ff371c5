"""Inspecting, checking and diffing. Everything here returns records and prints nothing."""
