"""Unattended runs: systemd units, a cron line, and the hook on a changed verdict."""
