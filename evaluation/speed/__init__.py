"""Measures our own overhead: python -m evaluation.speed [GROUP...]"""
