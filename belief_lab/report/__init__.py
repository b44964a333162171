"""What every report is made of: findings, tables, the figure of claims, and the page."""
