"""Speed and calibration measurements."""
