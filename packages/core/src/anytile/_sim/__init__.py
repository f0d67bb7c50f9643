"""Runs simulated kernels where they cannot take Python down, and explains how they ended."""

from anytile._sim.depths import Resizing, legal_depths
from anytile._sim.session import Session
from anytile._sim.simulate import check_schedule_seed, simulate
from anytile._sim.worker import Worker, prestarted

__all__ = ["Resizing", "Session", "Worker", "check_schedule_seed", "legal_depths", "prestarted", "simulate"]
