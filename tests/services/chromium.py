"""The browser that the console's tests drive."""

import os

import packages


def is_installed() -> bool:
    return "CHROMIUM" in os.environ or not packages.missing({"chromium": "chromium"})


def install() -> None:
    packages.install(["chromium"])
