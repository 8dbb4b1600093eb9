"""The results directory of one assignment: its storage, grades, reports and export."""
