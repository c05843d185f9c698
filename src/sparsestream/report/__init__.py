"""Figures and one self-contained page, from the forecast log.

`content` holds what a job hands over, and `findings` what the page says of it. The other files
import matplotlib, which is slow to load, so import them where they are used.
"""
