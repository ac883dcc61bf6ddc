"""The Review dock: play a recording, mark and measure findings, and report them."""
